import type { ScannedLog } from './scan.js';
import { MESSAGE_SEPARATOR } from './search-index/extract.js';
import { type IndexOptions, visitIndexEntries } from './search-index/store.js';

const MAX_QUERY_LENGTH = 1000;
const CHARS_BEFORE_MATCH = 24;
const CHARS_AFTER_MATCH = 64;

/** Returns the reason why `query` cannot be searched for, or undefined if it is valid. */
export function describeInvalidQuery(query: unknown): string | undefined {
  if (typeof query !== 'string') return `the search text must be a string, not ${JSON.stringify(query)}.`;
  if (query.trim() === '') return 'the search text is empty.';
  if (query.includes(MESSAGE_SEPARATOR)) return 'the search text contains a NUL character.';
  return query.length > MAX_QUERY_LENGTH
    ? `the search text has ${query.length} characters, and the limit is ${MAX_QUERY_LENGTH}.`
    : undefined;
}

/** Matches `query` literally, with Unicode case folding. */
export const createQueryPattern = (query: string): RegExp =>
  new RegExp(RegExp.escape(query.normalize()), 'iu');

/** Returns the match with its context in the same message, on one line. */
function createSnippet(text: string, matchStart: number, matchEnd: number): string {
  const messageStart = text.lastIndexOf(MESSAGE_SEPARATOR, matchStart) + 1;
  const separatorIndex = text.indexOf(MESSAGE_SEPARATOR, matchEnd);
  const messageEnd = separatorIndex === -1 ? text.length : separatorIndex;
  const start = Math.max(messageStart, matchStart - CHARS_BEFORE_MATCH);
  const end = Math.min(messageEnd, matchEnd + CHARS_AFTER_MATCH);
  const excerpt = text
    .slice(start, end)
    .replace(/^\p{Cs}|\p{Cs}$/gu, '')
    .replace(/\s+/g, ' ')
    .trim();
  // The copy lets V8 free `text`, which a slice would retain.
  return Buffer.from(`${start > messageStart ? '…' : ''}${excerpt}${end < messageEnd ? '…' : ''}`).toString();
}

/** Returns the logs whose text contains `query`, each with a snippet of its first match. */
export async function searchLogs(
  logs: ScannedLog[],
  query: string,
  options: IndexOptions,
): Promise<Map<ScannedLog, string>> {
  const cause = describeInvalidQuery(query);
  if (cause) throw new RangeError(cause);
  const pattern = createQueryPattern(query);
  const snippets = new Map<ScannedLog, string>();
  await visitIndexEntries(logs, options, ({ textBytes }, log) => {
    const text = textBytes.toString();
    const match = pattern.exec(text);
    if (match) snippets.set(log, createSnippet(text, match.index, match.index + match[0].length));
  });
  return snippets;
}
