import type { Display } from './display.js';
import { wrapText } from './layout.js';

/** Bounds the text that is rendered again for each token, which keeps the total time linear. */
export const MAX_PENDING_CHARS = 4000;

/** Renders streaming text. Final lines are passed to `print`, and the remainder is available as `liveRows`. */
export abstract class StreamRenderer {
  /** The unterminated last line. */
  protected partialLine = '';

  constructor(
    protected readonly display: Display,
    protected readonly print: (lines: string[]) => void,
    protected readonly getColumns: () => number,
  ) {}

  add(text: string): void {
    for (const [index, chunk] of text.split('\n').entries()) {
      if (index > 0) this.#endLine(this.partialLine.length);
      this.partialLine += chunk;
      while (this.partialLine.length > MAX_PENDING_CHARS) this.#endLine(findBreakIndex(this.partialLine));
    }
  }

  /** Prints the pending rows. More text may follow. */
  finalize(): void {
    if (this.partialLine) this.#endLine(this.partialLine.length);
  }

  /** The current rendering of the text that has not been printed. */
  abstract get liveRows(): string[];

  protected abstract processLine(line: string): void;

  #endLine(length: number): void {
    this.processLine(this.partialLine.slice(0, length));
    this.partialLine = this.partialLine.slice(length);
  }
}

/** Returns the index at which to split an overlong line: after a space, or else at a code point boundary. */
function findBreakIndex(line: string): number {
  const head = line.slice(0, MAX_PENDING_CHARS);
  const spaceIndex = head.lastIndexOf(' ') + 1;
  return spaceIndex > MAX_PENDING_CHARS / 2 ? spaceIndex : head.replace(/\p{Cs}$/u, '').length;
}

/** Renders reasoning as dim text, with `bar` as the prefix of each row. */
export class ThoughtRenderer extends StreamRenderer {
  constructor(
    display: Display,
    print: (lines: string[]) => void,
    getColumns: () => number,
    private readonly bar: string,
  ) {
    super(display, print, getColumns);
  }

  get liveRows(): string[] {
    return this.partialLine ? this.#renderRows(this.partialLine) : [];
  }

  protected processLine(line: string): void {
    this.print(this.#renderRows(line));
  }

  #renderRows(line: string): string[] {
    const indent = this.bar + (/^ {0,16}/.exec(line)?.[0] ?? '');
    return wrapText(line.trimStart(), this.getColumns() - indent.length).map(
      (row) => indent + this.display.applyStyle('dim', row),
    );
  }
}
