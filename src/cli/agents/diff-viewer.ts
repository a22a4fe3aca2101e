import { toEscapedLines } from '../terminal/cards.js';
import { MAX_MEASURED_CHARS, type Style } from '../terminal/display.js';
import { splitIntoRows } from '../terminal/layout.js';
import type { Widget } from '../terminal/widget.js';

const STYLES_BY_PREFIX: Record<string, Style> = { '+': 'green', '-': 'red', '@': 'cyan', d: 'bold' };

function layOutDiff(diff: string, columns: number): { text: string; style?: Style }[] {
  return toEscapedLines(diff).flatMap((line) => {
    const omittedCount = line.length - MAX_MEASURED_CHARS;
    const visibleLine =
      omittedCount > 0 ? `${line.slice(0, MAX_MEASURED_CHARS)}… (${omittedCount} more characters)` : line;
    const style = STYLES_BY_PREFIX[line.charAt(0)];
    return splitIntoRows(visibleLine.replaceAll('\t', '    '), columns).map((text) => ({ text, style }));
  });
}

/** Creates a widget that scrolls through the unified diff `diff`. `title` must be escaped. */
export function createDiffViewer(title: string, diff: string, onDone: () => void): Widget {
  let layout = { columns: 0, rows: layOutDiff('', 0) };
  let firstIndex = 0;
  let pageSize = 1;

  function handleKey(name: string): void {
    const offsetsByKey: Record<string, number> = {
      up: -1,
      down: 1,
      pageup: -pageSize,
      pagedown: pageSize,
      ' ': pageSize,
      home: -layout.rows.length,
      end: layout.rows.length,
    };
    if (/^(q|escape|ctrl-[cd])$/.test(name)) onDone();
    else if (Object.hasOwn(offsetsByKey, name))
      firstIndex = Math.max(0, firstIndex + (offsetsByKey[name] ?? 0));
  }

  return {
    insert: handleKey,
    handleKey,
    renderFrame({ applyStyle, truncateLine }, columns, height) {
      if (columns !== layout.columns) layout = { columns, rows: layOutDiff(diff, columns) };
      const rowCount = layout.rows.length;
      pageSize = Math.max(1, height - 2);
      firstIndex = Math.max(0, Math.min(firstIndex, rowCount - pageSize));
      const page = layout.rows.slice(firstIndex, firstIndex + pageSize);
      const hint = `${firstIndex + 1}-${firstIndex + page.length} of ${rowCount} · ↑ ↓ Space scroll · q returns`;
      const rows = [
        truncateLine(applyStyle('bold', title), 1),
        ...page.map(({ text, style }) => (style ? applyStyle(style, text) : text)),
        truncateLine(applyStyle('dim', hint), 1),
      ];
      return { rows, caret: { row: rows.length - 1, column: 0 } };
    },
  };
}
