import type { SessionEvent } from '../../mapper/events.js';
import { FinalAnswerTracker } from '../../mapper/final-answer.js';
import type { Screen } from './screen.js';
import { escapeControl } from './text.js';

/**
 * Buffers text for a pipe, where it cannot be retracted. Each prompt's final answer goes to stdout, and earlier
 * messages go to stderr.
 */
export class AnswerBuffer {
  #answer = this.#createAnswer();
  #separator = '';
  #turnPhase: 'none' | 'started' | 'streaming' = 'none';

  /** If `hasSchema` is true, only the `json` argument of `flush` is written to stdout. */
  constructor(
    private readonly screen: Screen,
    private readonly hasSchema: boolean,
  ) {}

  add(event: SessionEvent): void {
    // In a history, a `user` event starts the next prompt. After a turn has produced text, it only steers that turn.
    if (event.type === 'user' && this.#turnPhase !== 'streaming') this.flush();
    else if (event.type === 'turn_start') this.#turnPhase = 'started';
    else if (event.type === 'turn_end') this.#turnPhase = 'none';
    else if (event.type === 'text' && this.#turnPhase === 'started') this.#turnPhase = 'streaming';
    this.#answer.add(event);
  }

  /** Writes the final answer, or `json` if `hasSchema` is true. */
  flush(json = ''): void {
    if (this.hasSchema && !json) this.#answer.flushMessage();
    const text = this.hasSchema ? escapeJsonControls(json) : escapeControl(this.#answer.text);
    this.#answer = this.#createAnswer();
    if (!text) return;
    const lineEnd = text.endsWith('\n') ? '' : '\n';
    this.screen.writeStdout(this.#separator + text + lineEnd);
    this.#separator = lineEnd;
  }

  #createAnswer(): FinalAnswerTracker {
    return new FinalAnswerTracker((text) => this.screen.printLines([escapeControl(text).trimEnd()]));
  }
}

/**
 * Preserves the JSON value: a carriage return can occur only between tokens, and DEL and C1 controls only in
 * strings.
 */
const escapeJsonControls = (json: string): string =>
  json
    .replaceAll('\r', '')
    .replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
