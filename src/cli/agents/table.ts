import truncate from 'cli-truncate';
import type { Display } from '../terminal/display.js';
import { getWidth } from '../terminal/layout.js';
import { type AgentRow, COLUMN_NAMES, type ColumnName, formatCells, STATE_STYLES } from './rows.js';

const GAP = '  ';
const MIN_ACTIVITY_COLUMNS = 20;
const MAX_TEXT_COLUMNS = 28;
/** The columns that a narrow terminal omits, in that order. */
const OPTIONAL_COLUMNS: ColumnName[] = ['id', 'branch', 'tokens', 'age', 'lines'];
const RIGHT_ALIGNED_COLUMNS: ColumnName[] = ['age', 'tokens', 'lines'];

/** Returns the header and one line per row. If `columns` is infinite, no cell is truncated or omitted. */
export function formatTable({ applyStyle }: Display, rows: AgentRow[], columns: number): string[] {
  const cells = rows.map(formatCells);
  const maxWidth = Number.isFinite(columns)
    ? Math.min(MAX_TEXT_COLUMNS, Math.max(11, columns >> 2))
    : columns;
  const measureColumn = (name: ColumnName): number =>
    Math.min(maxWidth, Math.max(name.length, ...cells.map((rowCells) => getWidth(rowCells[name]))));
  const widths = new Map(COLUMN_NAMES.slice(0, -1).map((name) => [name, measureColumn(name)]));
  const getUsedColumns = (): number => widths.values().reduce((sum, width) => sum + width + GAP.length, 0);
  for (const name of OPTIONAL_COLUMNS)
    if (getUsedColumns() + MIN_ACTIVITY_COLUMNS > columns) widths.delete(name);

  function formatLine(
    getText: (name: ColumnName) => string,
    styleCell = (_name: ColumnName, text: string) => text,
  ) {
    const paddedCells = [...widths].map(([name, width]) => {
      const text = truncate(getText(name), width);
      const padding = ' '.repeat(Math.max(0, width - getWidth(text)));
      return styleCell(name, RIGHT_ALIGNED_COLUMNS.includes(name) ? padding + text : text + padding);
    });
    return [...paddedCells, styleCell('activity', getText('activity'))].join(GAP).trimEnd();
  }

  const lines = rows.map(({ state }, index) =>
    formatLine(
      (name) => cells[index]?.[name] ?? '',
      (name, text) => {
        if (name === 'state' || (name === 'activity' && state === 'waiting'))
          return applyStyle(STATE_STYLES[state], text);
        return name === 'id' || name === 'branch' ? applyStyle('dim', text) : text;
      },
    ),
  );
  return [
    applyStyle(
      'dim',
      formatLine((name) => name.toUpperCase()),
    ),
    ...lines,
  ];
}
