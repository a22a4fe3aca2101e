import { abbreviateHome } from '../sessions/format.js';
import type { Display } from '../terminal/display.js';
import { wrapText } from '../terminal/layout.js';
import type { Frame } from '../terminal/live-region.js';
import type { Widget } from '../terminal/widget.js';
import { type AgentRow, formatStateCounts, toCellText } from './rows.js';
import { formatTable } from './table.js';

export type RowActionKind = 'answer' | 'attach' | 'prompt' | 'diff' | 'apply' | 'discard';

export type ListAction = { kind: RowActionKind; row: AgentRow } | { kind: 'start' | 'filter' | 'quit' };

const ROW_ACTIONS = new Map<string, RowActionKind>([
  ['o', 'attach'],
  ['p', 'prompt'],
  ['d', 'diff'],
  ['a', 'apply'],
  ['x', 'discard'],
]);

/**
 * The selectable list. The selection is a session id, and keys use the rows of the latest frame, so an update cannot
 * redirect a key. If the selected session disappears, nothing is selected.
 */
export class AgentList {
  filter = '';
  #selectedId: string | undefined;
  #renderedRows: AgentRow[] = [];
  #firstIndex = 0;
  #pageSize = 1;

  /** `onRender` receives the rows that are visible. */
  constructor(
    private readonly getRows: () => AgentRow[],
    private readonly onRender: (rows: AgentRow[]) => void,
  ) {}

  /** Selects the session `sessionId` or, if it is undefined, the first row of the next frame. */
  selectSession(sessionId: string | undefined): void {
    this.#selectedId = sessionId;
  }

  createWidget(onDone: (action: ListAction) => void): Widget {
    const handleKey = (name: string): void => {
      const action = this.#resolveKey(name);
      if (action) onDone(action);
    };
    return {
      hasTopMargin: true,
      insert: (text, isPasted) => !isPasted && text.length === 1 && handleKey(text),
      handleKey,
      renderFrame: (display, columns, height) => this.#renderFrame(display, columns, height),
    };
  }

  get #selectedIndex(): number {
    return this.#renderedRows.findIndex(({ sessionId }) => sessionId === this.#selectedId);
  }

  #resolveKey(name: string): ListAction | undefined {
    if (/^(q|ctrl-[cd])$/.test(name)) return { kind: 'quit' };
    if (name === 'n') return { kind: 'start' };
    if (name === '/') return { kind: 'filter' };
    if (name === 'escape') this.filter = '';
    this.#moveSelection(name);
    const row = this.#renderedRows[this.#selectedIndex];
    const returnKind = row?.state === 'waiting' ? 'answer' : 'attach';
    const kind = name === 'return' ? returnKind : ROW_ACTIONS.get(name);
    return row && kind && { kind, row };
  }

  #moveSelection(name: string): void {
    const rowCount = this.#renderedRows.length;
    const offsetsByKey = {
      up: -1,
      down: 1,
      pageup: -this.#pageSize,
      pagedown: this.#pageSize,
      home: -rowCount,
      end: rowCount,
    };
    const offset = new Map(Object.entries(offsetsByKey)).get(name);
    if (!offset) return;
    const index =
      this.#selectedIndex < 0 && Math.abs(offset) === 1 ? this.#firstIndex : this.#selectedIndex + offset;
    this.#selectedId = this.#renderedRows[Math.max(0, Math.min(index, rowCount - 1))]?.sessionId;
  }

  #formatHint(): string {
    const row = this.#renderedRows[this.#selectedIndex];
    return [
      '↑ ↓ select',
      ...(row ? [row.state === 'waiting' ? 'Enter answer · o attach' : 'Enter attach', 'p prompt'] : []),
      ...(row?.task ? ['d diff · a apply · x discard'] : []),
      'n new · / filter · q quit',
    ].join(' · ');
  }

  #renderFrame(display: Display, columns: number, height: number): Frame {
    const { applyStyle, truncateLine } = display;
    const allRows = this.getRows();
    const query = this.filter.toLowerCase();
    const rows = allRows.filter(({ sessionId, state, name, task, cwd }) =>
      [sessionId, state, name, task?.branch ?? '', cwd].some((text) => text.toLowerCase().includes(query)),
    );
    this.#renderedRows = rows;
    this.#selectedId ??= rows[0]?.sessionId;
    const selectedIndex = this.#selectedIndex;
    const hintLines = wrapText(this.#formatHint(), columns - 1, true);
    // A third of the screen stays free for the output of actions, and for reflow when the width decreases.
    this.#pageSize = Math.max(1, Math.ceil((height * 2) / 3) - hintLines.length - 3);
    if (selectedIndex >= 0)
      this.#firstIndex = Math.min(
        Math.max(this.#firstIndex, selectedIndex - this.#pageSize + 1),
        selectedIndex,
      );
    this.#firstIndex = Math.max(0, Math.min(this.#firstIndex, rows.length - this.#pageSize));
    const page = rows.slice(this.#firstIndex, this.#firstIndex + this.#pageSize);
    this.onRender(page);
    const summary = [
      formatStateCounts(allRows),
      this.filter && `filter: ${toCellText(this.filter)} (Esc clears)`,
      page.length < rows.length &&
        `${this.#firstIndex + 1}-${this.#firstIndex + page.length} of ${rows.length}`,
    ];
    const tableLines = formatTable(display, page, columns - 3).map((line, index) =>
      index > 0 && page[index - 1]?.sessionId === this.#selectedId
        ? `${applyStyle('cyan', '▸')} ${applyStyle('bold', line)}`
        : `  ${line}`,
    );
    const emptyMessage = allRows.length > 0 ? '  No session matches.' : '  No live session or task yet.';
    const selectedCwd = rows[selectedIndex]?.cwd;
    const lines = [
      `${applyStyle('bold', 'Agents')}  ${summary.filter(Boolean).join(' · ')}`,
      ...(page.length > 0 ? tableLines : [emptyMessage]),
      applyStyle('dim', selectedCwd ? `  ${toCellText(abbreviateHome(selectedCwd))}` : ''),
      ...hintLines.map((line) => applyStyle('dim', line)),
    ].map((line) => truncateLine(line, 1));
    return { rows: lines, caret: { row: lines.length - 1, column: 0 } };
  }
}
