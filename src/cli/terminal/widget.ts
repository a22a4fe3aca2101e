import type { Key } from 'node:readline';
import type { Display } from './display.js';
import type { Frame } from './live-region.js';

/** An input component at the bottom of the terminal. */
export interface Widget {
  /** If true, a blank row is drawn above the widget. */
  readonly hasTopMargin?: boolean;
  /** If true, every other open widget takes precedence, regardless of the opening order. */
  readonly isLowPriority?: boolean;
  /** Inserts typed or pasted text. */
  insert(text: string, isPasted: boolean): void;
  /** Handles a non-printing key. Examples of `name` are `return`, `ctrl-r` and `meta-return`. */
  handleKey(name: string, key: Key): void;
  renderFrame(display: Display, columns: number, height: number): Frame;
}

export interface InputResult {
  /** Enter, Ctrl-C, Ctrl-D, or the abort signal. `text` is the input up to that point. */
  kind: 'line' | 'interrupt' | 'end' | 'withdrawn';
  text: string;
}
