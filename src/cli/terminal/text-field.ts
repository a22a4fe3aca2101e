import { createInterface, type Key } from 'node:readline';
import { PassThrough, Writable } from 'node:stream';
import type { Display } from './display.js';
import { getWidth, splitIntoRows } from './layout.js';
import type { Frame } from './live-region.js';
import { escapeControl } from './text.js';
import type { InputResult, Widget } from './widget.js';

// Bounds the text that is laid out on each side of the cursor, regardless of the size of a paste.
const WINDOW_CHARS = 2000;
const EDITING_KEYS = /^(ctrl-[abdefhkuwy]|meta-[bdfy]|(ctrl-|meta-)?(left|right|backspace|delete)|home|end)$/;
const graphemes = new Intl.Segmenter();

/**
 * Editable text with a cursor. readline edits it, but its output is discarded, because it assumes exclusive use of
 * the terminal.
 */
export class TextField {
  readonly #editor: { line: string; cursor: number; write(data: null, key: Key): void } = createInterface({
    input: new PassThrough(),
    output: new Writable({ write: (_chunk, _encoding, done) => done() }),
    terminal: true,
    historySize: 0,
  });

  /** `getLabel` returns the text to show in place of a placeholder character. */
  constructor(private readonly getLabel?: (character: string) => string | undefined) {}

  get text(): string {
    return this.#editor.line;
  }

  get textBeforeCursor(): string {
    return this.text.slice(0, this.#editor.cursor);
  }

  get textAfterCursor(): string {
    return this.text.slice(this.#editor.cursor);
  }

  setText(before: string, after = ''): void {
    this.#editor.line = before + after;
    this.#editor.cursor = before.length;
  }

  insert(text: string): void {
    this.setText(this.textBeforeCursor + text, this.textAfterCursor);
  }

  applyEditKey(name: string, key: Key): void {
    const { textBeforeCursor: before, textAfterCursor: after, text } = this;
    // readline moves by code point, which would split an emoji or a combining accent.
    const previousIndex = graphemes.segment(before).containing(before.length - 1)?.index ?? 0;
    const nextGrapheme = graphemes.segment(after).containing(0)?.segment ?? '';
    if (name === 'backspace') this.setText(before.slice(0, previousIndex), after);
    else if (name === 'left') this.setText(before.slice(0, previousIndex), text.slice(previousIndex));
    else if (name === 'delete' || name === 'ctrl-d') this.setText(before, after.slice(nextGrapheme.length));
    else if (name === 'right') this.setText(before + nextGrapheme, after.slice(nextGrapheme.length));
    else if (EDITING_KEYS.test(name)) this.#editor.write(null, key);
  }

  /** Moves the cursor one line up or down. Returns false if there is no such line. */
  moveLine(direction: -1 | 1): boolean {
    const lines = this.text.split('\n');
    const linesBeforeCursor = this.textBeforeCursor.split('\n');
    const targetIndex = linesBeforeCursor.length - 1 + direction;
    const line = lines[targetIndex];
    if (line === undefined) return false;
    const start = [...line].slice(0, [...(linesBeforeCursor.at(-1) ?? '')].length).join('');
    const before = [...lines.slice(0, targetIndex), start].join('\n');
    this.setText(before, this.text.slice(before.length));
    return true;
  }

  /** Renders `headerLines`, then `prompt` and the text. */
  renderFrame(
    { applyStyle }: Display,
    prompt: string,
    columns: number,
    height: number,
    headerLines: string[] = [],
  ): Frame {
    // The last column is reserved for the cursor.
    const availableColumns = Math.max(4, columns - 1);
    const rows = splitIntoRows(`${applyStyle('cyan', prompt)} `, availableColumns);
    let column = getWidth(rows.at(-1) ?? '');
    const startRow = (): void => {
      rows.push('  ');
      column = 2;
    };
    const layOutText = (text: string, isLabel = false): void => {
      for (const { segment } of graphemes.segment(escapeControl(text).replaceAll('\t', '    '))) {
        const label = isLabel ? undefined : this.getLabel?.(segment);
        if (label) {
          layOutText(label, true);
          continue;
        }
        const width = getWidth(segment);
        if (segment.endsWith('\n') || column + width > availableColumns) startRow();
        if (segment.endsWith('\n')) continue;
        rows[rows.length - 1] += isLabel ? applyStyle('cyan', segment) : segment;
        column += width;
      }
    };
    layOutText(this.textBeforeCursor.slice(-WINDOW_CHARS));
    const caret = { row: rows.length - 1, column };
    layOutText(this.textAfterCursor.slice(0, WINDOW_CHARS));
    const maxRows = Math.ceil(height / 2);
    const firstRow = Math.max(0, Math.min(caret.row - (maxRows >> 1), rows.length - maxRows));
    const visibleRows = rows.slice(firstRow, firstRow + maxRows);
    const headerRows = headerLines.flatMap((line) => splitIntoRows(line, columns));
    return {
      rows: [...headerRows, ...visibleRows],
      caret: { ...caret, row: headerRows.length + caret.row - firstRow },
    };
  }
}

/** Creates a widget that reads one answer. */
export function createAnswerField(prompt: string, onDone: (result: InputResult) => void): Widget {
  const field = new TextField();
  return {
    insert: (text) => field.insert(text),
    handleKey(name, key) {
      const { text } = field;
      if (name === 'return' || name === 'enter') onDone({ kind: 'line', text });
      else if (name === 'shift-return' || name === 'meta-return') field.insert('\n');
      else if (name === 'ctrl-c') onDone({ kind: 'interrupt', text });
      else if (name === 'ctrl-d' && !text) onDone({ kind: 'end', text });
      else field.applyEditKey(name, key);
    },
    renderFrame: (display, columns, height) => field.renderFrame(display, prompt, columns, height),
  };
}

/** Creates an invisible widget that discards every key except Ctrl-C. */
export const createInputBlocker = (onInterrupt: () => void): Widget => ({
  insert() {},
  handleKey: (name) => name === 'ctrl-c' && onInterrupt(),
  renderFrame: () => ({ rows: [''], caret: { row: 0, column: 0 } }),
});
