/** Converts pasted text to what the input field holds. */

import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tryStat } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { formatCount, toSingleLine } from '../terminal/text.js';
import { formatMention, resolveMentionPath } from './mentions.js';
import type { PlaceholderTable } from './placeholders.js';

const MAX_INLINE_LINES = 5;
const MAX_INLINE_CHARS = 1000;
const MAX_PATH_LIST_CHARS = 10_000;
const IMAGE_EXTENSION = /\.(png|jpe?g|gif|webp)$/i;
// Terminals quote or backslash-escape the path of a dropped file, as a shell word.
const SHELL_WORD = /(?:'[^']*'|"[^"]*"|\\.|[^ \t\n'"\\])+/g;

const unquoteWord = (word: string): string =>
  word.replace(
    /'([^']*)'|"([^"]*)"|\\(.)/g,
    (_match, single, double, escaped) => single ?? double ?? escaped,
  );

/** Returns the paths in `text` if it consists only of paths or `file:` URLs of existing images. */
export function parseImagePaths(text: string, cwd: string): string[] | undefined {
  if (text.length > MAX_PATH_LIST_CHARS) return undefined;
  const toPath = (word: string): string => tryOrUndefined(() => fileURLToPath(word)) ?? word;
  const isImage = (path: string): boolean =>
    IMAGE_EXTENSION.test(path) &&
    formatMention(path) !== undefined &&
    Boolean(tryStat(resolveMentionPath(path, cwd))?.isFile());
  return [[text.trim()], text.match(SHELL_WORD)?.map(unquoteWord) ?? ['']]
    .map((words) => words.map(toPath))
    .find((paths) => paths.every(isImage));
}

/** Returns placeholders for images or for long text, and short text unchanged. */
export function collapsePaste(
  text: string,
  textBeforeCursor: string,
  cwd: string,
  placeholders: PlaceholderTable,
): string {
  // A path is plain text in a mention that the user has started, and in a command's argument.
  const imagePaths = /^\/|@"?$/.test(textBeforeCursor) ? undefined : parseImagePaths(text, cwd);
  if (imagePaths) {
    const images = imagePaths.map((path) =>
      placeholders.add(formatMention(path) as string, () => `[Image ${toSingleLine(basename(path))}]`),
    );
    return `${/\S/.test(textBeforeCursor.slice(-1)) ? ' ' : ''}${images.join(' ')} `;
  }
  const lineCount = text.trimEnd().split('\n').length;
  if (lineCount <= MAX_INLINE_LINES && text.length <= MAX_INLINE_CHARS) return placeholders.escapeText(text);
  const size = lineCount > 1 ? formatCount(lineCount, 'line') : formatCount(text.length, 'character');
  return placeholders.add(text, (sequenceNumber) => `[Pasted text #${sequenceNumber}, ${size}]`, {
    isHidden: true,
  });
}
