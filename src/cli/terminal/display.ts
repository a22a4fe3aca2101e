import { styleText } from 'node:util';

export type Style = Extract<Parameters<typeof styleText>[0], string>;

const DEFAULT_COLUMNS = 100;
// Lines are sliced to this length first, so that measuring their width takes bounded time.
export const MAX_MEASURED_CHARS = 2000;

/** The stream that the user reads, and the formatting functions that depend on it. */
export interface Display {
  readonly stream: NodeJS.WriteStream;
  readonly hasColors: boolean;
  readonly applyStyle: (style: Style, text: string) => string;
  /** Truncates `text` to the terminal's width minus `margin` columns. */
  readonly truncateLine: (text: string, margin: number) => string;
}

const truncateByLength = (text: string, columns: number): string =>
  text.length > columns ? `${text.slice(0, columns - 1).replace(/\p{Cs}$/u, '')}…` : text;

export function createDisplay(stream: NodeJS.WriteStream, truncate = truncateByLength): Display {
  const hasColors = styleText('dim', ' ', { stream }) !== ' ';
  return {
    stream,
    hasColors,
    applyStyle: (style, text) =>
      text && hasColors ? styleText(style, text, { validateStream: false }) : text,
    truncateLine: (text, margin) =>
      truncate(text.slice(0, MAX_MEASURED_CHARS), Math.max(8, (stream.columns || DEFAULT_COLUMNS) - margin)),
  };
}
