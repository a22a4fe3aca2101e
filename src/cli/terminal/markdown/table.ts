import type { Tokens } from 'marked';
import type { Display } from '../display.js';
import { getWidth, wrapText } from '../layout.js';
import { renderInline } from './inline.js';

const SEPARATOR_WIDTH = 3;
const MIN_COLUMN_WIDTH = 4;

/** Narrows the widest columns until all fit. */
function fitWidths(widths: number[], availableColumns: number): number[] {
  let remainingColumns = availableColumns;
  for (const [index, width] of widths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(remainingColumns / (widths.length - index));
    if (width > share) return widths.map((columnWidth) => Math.min(columnWidth, share));
    remainingColumns -= width;
  }
  return widths;
}

function alignText(text: string, width: number, align: Tokens.TableCell['align'] | undefined): string {
  const padding = Math.max(0, width - getWidth(text));
  const leftPadding = align === 'right' ? padding : align === 'center' ? padding >> 1 : 0;
  return ' '.repeat(leftPadding) + text + ' '.repeat(padding - leftPadding);
}

/**
 * A long table is rendered in parts. If `previousWidths` is set, the header is omitted and those widths are the
 * minimum.
 */
export function renderTable(
  display: Display,
  { header, rows, align }: Tokens.Table,
  columns: number,
  previousWidths?: number[],
): { rows: string[]; widths: number[] } {
  const headerCells = header.map(({ tokens }) => display.applyStyle('bold', renderInline(display, tokens)));
  const body = rows.map((row) => row.map(({ tokens }) => renderInline(display, tokens)));
  const naturalWidths = headerCells.map((_, index) =>
    Math.max(
      previousWidths?.[index] ?? 1,
      ...[headerCells, ...body].map((row) => getWidth(row[index] ?? '')),
    ),
  );
  const availableColumns = columns - SEPARATOR_WIDTH * (headerCells.length - 1);
  if (availableColumns < naturalWidths.reduce((sum, width) => sum + Math.min(width, MIN_COLUMN_WIDTH), 0)) {
    const renderAsRecord = (row: string[]): string[] =>
      row.flatMap((cell, index) => wrapText(`${headerCells[index]}: ${cell}`, columns));
    return {
      rows: body.length > 0 ? body.flatMap((row) => [...renderAsRecord(row), '']) : headerCells,
      widths: naturalWidths,
    };
  }
  const widths = fitWidths(naturalWidths, availableColumns);
  const separator = display.applyStyle('dim', ' │ ');
  function renderRow(row: string[]): string[] {
    const cells = widths.map((width, index) => wrapText(row[index] ?? '', width, true));
    return Array.from({ length: Math.max(...cells.map(({ length }) => length)) }, (_, line) =>
      widths
        .map((width, index) => alignText(cells[index]?.[line] ?? '', width, align[index]))
        .join(separator)
        .trimEnd(),
    );
  }
  const rule = display.applyStyle('dim', widths.map((width) => '─'.repeat(width)).join('─┼─'));
  return {
    rows: [...(previousWidths ? [] : [...renderRow(headerCells), rule]), ...body.flatMap(renderRow)],
    widths,
  };
}
