import { getWidth, splitIntoRows } from './layout.js';

/** Rows that fit the terminal's width, and the cursor position within them. */
export interface Frame {
  rows: string[];
  caret: { row: number; column: number };
}

// tmux copies the screen to its scrollback when it is erased from the first cell.
const ERASE_BELOW = '\r\x1b[2K\x1b[C\x1b[J\r';
// Synchronized output: the terminal applies the update atomically.
const synchronizeUpdate = (text: string): string => `\x1b[?2026h${text}\x1b[?2026l`;
// Prevents wrapping if the window has just shrunk, or if the terminal computes a different width for an emoji.
const disableAutoWrap = (text: string): string => `\x1b[?7l${text}\x1b[?7h`;
const moveCursorUp = (rows: number): string => (rows > 0 ? `\x1b[${rows}A` : '');

const { TERM, TERM_PROGRAM, XTERM_VERSION, TMUX } = process.env;
/** True if the terminal reflows its rows when its width decreases. */
const REWRAPS = Boolean(TMUX) || !(XTERM_VERSION || TERM === 'linux');
const REWRAPS_CURSOR_ROW = TERM_PROGRAM !== 'vscode';

const EMPTY_FRAME: Frame = { rows: [''], caret: { row: 0, column: 0 } };

/** The bottom rows of the terminal, which are redrawn in place. Permanent output is printed above them. */
export class LiveRegion {
  #drawnFrame = EMPTY_FRAME;
  #columns = 0;

  constructor(private readonly stream: NodeJS.WriteStream) {}

  get columns(): number {
    return this.stream.columns || 80;
  }

  /** The cursor cannot move to a row that has scrolled off the screen. */
  get height(): number {
    return Math.max(1, (this.stream.rows || 24) - 1);
  }

  /** Writes the complete lines in `printed`, then draws the last rows of `output` with `input` below them. */
  draw(printed: string, output: string[] = [], input: Frame = EMPTY_FRAME): void {
    // Use at most half of the screen, because reflow adds rows when the width decreases.
    const availableRows = Math.min(this.height - input.rows.length, Math.ceil(this.height / 2));
    const above =
      availableRows > 0
        ? output.slice(-availableRows).flatMap((line) => splitIntoRows(line, this.columns))
        : [];
    const allRows = [...above.slice(-availableRows), ...input.rows];
    const rows = allRows.slice(-this.height);
    const caret = { ...input.caret, row: Math.max(0, rows.length - input.rows.length + input.caret.row) };
    const unchangedRowCount =
      printed || this.columns !== this.#columns ? 0 : this.#countUnchangedRows(rows, caret.row);
    const erase =
      this.#drawnFrame === EMPTY_FRAME
        ? ''
        : moveCursorUp(this.#countRowsAboveCursor() - unchangedRowCount) + ERASE_BELOW;
    const isEmpty = rows.length === 1 && !rows[0];
    const toCaret = `${moveCursorUp(rows.length - 1 - caret.row)}\x1b[${caret.column + 1}G`;
    const text =
      erase + printed + (isEmpty ? '' : disableAutoWrap(rows.slice(unchangedRowCount).join('\n')) + toCaret);
    this.#drawnFrame = isEmpty ? EMPTY_FRAME : { rows, caret };
    this.#columns = this.columns;
    if (text) this.stream.write(synchronizeUpdate(text));
  }

  #countUnchangedRows(rows: string[], limit: number): number {
    const { rows: before, caret } = this.#drawnFrame;
    let count = 0;
    while (count < Math.min(limit, caret.row) && rows[count] === before[count]) count++;
    return count;
  }

  #countRowsAboveCursor(): number {
    const { columns } = this;
    const { rows, caret } = this.#drawnFrame;
    if (columns >= this.#columns || !REWRAPS) return caret.row;
    const above = rows.slice(0, caret.row).flatMap((row) => splitIntoRows(row, columns)).length;
    if (!REWRAPS_CURSOR_ROW) return above;
    let width = 0;
    const rowsBeforeCursor = splitIntoRows(rows[caret.row] ?? '', columns)
      .slice(0, -1)
      .filter((part) => {
        width += getWidth(part);
        return width <= caret.column;
      });
    return above + rowsBeforeCursor.length;
  }
}
