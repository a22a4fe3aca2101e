/** The title and the notifications of the terminal's window. */

import { escapeInvisible } from '../../mapper/escape.js';

const MAX_TEXT_CHARS = 120;
const PUSH_TITLE = '\x1b[22;0t';
const POP_TITLE = '\x1b[23;0t';
const BELL = '\x07';

/** Without control characters, `text` cannot terminate the sequence. The prefix rules out OSC 9's numeric subcommands. */
function formatCommand(code: 2 | 9, text: string): string {
  const line = text.replace(/\s+/g, ' ').trim().slice(0, MAX_TEXT_CHARS).toWellFormed();
  return `\x1b]${code};hnx-tap: ${escapeInvisible(line)}${BELL}`;
}

/** Writes nothing unless `stream` is a terminal that is not dumb. The title is restored when the process exits. */
export class TerminalWindow {
  readonly #isEnabled: boolean;
  #title: string | undefined;

  constructor(private readonly stream: Pick<NodeJS.WriteStream, 'isTTY' | 'write'>) {
    this.#isEnabled = stream.isTTY && process.env.TERM !== 'dumb';
  }

  setTitle(title: string): void {
    if (!this.#isEnabled || title === this.#title) return;
    if (this.#title === undefined) {
      this.stream.write(PUSH_TITLE);
      process.on('exit', this.restoreTitle);
    }
    this.#title = title;
    this.stream.write(formatCommand(2, title));
  }

  /** The bell reaches terminals and multiplexers that ignore OSC 9. */
  sendNotification(text: string): void {
    if (this.#isEnabled) this.stream.write(formatCommand(9, text) + BELL);
  }

  /** A terminal without a title stack gets an empty title, for which it shows its default. */
  readonly restoreTitle = (): void => {
    if (this.#title === undefined) return;
    this.#title = undefined;
    process.off('exit', this.restoreTitle);
    this.stream.write(`\x1b]2;${BELL}${POP_TITLE}`);
  };
}
