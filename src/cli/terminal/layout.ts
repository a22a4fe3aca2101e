import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';

export const getWidth = (text: string): number => stringWidth(text);

// Chinese and Japanese have no spaces, so a row may break before any of their characters except punctuation.
const BEFORE_IDEOGRAPH = /(?=[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])/u;

/** Breaks `line` at spaces and before ideographs. */
function insertLineBreaks(line: string, availableColumns: number): string {
  let usedColumns = 0;
  const words = line.split(BEFORE_IDEOGRAPH).flatMap((part) => part.split(/(?<= )/));
  return words
    .map((word) => {
      const width = getWidth(word);
      const fits = usedColumns === 0 || usedColumns + width - Number(word.endsWith(' ')) <= availableColumns;
      usedColumns = fits ? usedColumns + width : width;
      return fits ? word : `\n${word}`;
    })
    .join('');
}

/** Wraps styled text at word boundaries. An overlong word, such as a URL, is split only if `hard` is true. */
export function wrapText(text: string, columns: number, hard = false): string[] {
  const availableColumns = Math.max(2, columns);
  if (!/[\n\t]/.test(text) && getWidth(text) <= availableColumns) return [text];
  const textWithBreaks = BEFORE_IDEOGRAPH.test(text)
    ? text
        .split('\n')
        .map((line) => insertLineBreaks(line, availableColumns))
        .join('\n')
    : text;
  return wrapAnsi(textWithBreaks, availableColumns, { hard }).split('\n');
}

/** Splits a styled line into rows as the terminal's auto-wrap would. */
export function splitIntoRows(line: string, columns: number): string[] {
  if (!line.includes('\t') && getWidth(line) <= columns) return [line];
  return wrapAnsi(line, Math.max(2, columns), { hard: true, wordWrap: false, trim: false }).split('\n');
}
