/** Summarizes a log for the session list. It searches the raw text and parses only the matching rows. */
import type { LogHeader } from '../transport/records.js';
import { readFileFromOffset } from './file.js';
import { LimitError, ReadBudget } from './limits.js';
import type { LogFile } from './locate.js';
import { decodeUtf8, isRow, NEWLINE, parseHeaderRow, parseRow, type Row } from './rows.js';
import { readSegments } from './segments.js';

/** `isCorrupt` is true if the header or another part of the log cannot be read. */
export type LogSummary = { isCorrupt?: boolean } & (
  | ListedSummary
  /** A subagent's session, or a session with no user message and no goal. */
  | { kind: 'hidden'; cwd: string }
  /** The header is missing or has no `cwd`. */
  | { kind: 'no-cwd' }
);

interface ListedSummary {
  kind: 'listed';
  sessionId: string;
  cwd: string;
  createdAt: number;
  /** Empty if the session has no title and its first user message has no text. */
  title: string;
  failed: boolean;
}

const MAX_FALLBACK_TITLE_LENGTH = 80;

/** Yields the `data` of each row of `type`. False matches are rare, because quotes inside JSON strings are escaped. */
function* findRowData(text: Buffer, type: string, budget: ReadBudget): Generator<Row> {
  // `indexOf` is fastest if the first byte is rare, so the search starts at the slash instead of the opening quote.
  const searchText = `${type.slice(type.indexOf('/'))}"`;
  for (let offset = text.indexOf(searchText); offset !== -1;) {
    const newline = text.indexOf(NEWLINE, offset);
    const end = newline === -1 ? text.length : newline;
    const row = parseRow(decodeUtf8(text.subarray(text.lastIndexOf(NEWLINE, offset) + 1, end)));
    if (!row) budget.recordParseError();
    else if (row.type === type && isRow(row.data)) yield row.data;
    offset = text.indexOf(searchText, end);
  }
}

function truncateTitle(text: string): string {
  const start = text.trimStart().slice(0, MAX_FALLBACK_TITLE_LENGTH * 8);
  return [...start.replace(/\s+/g, ' ')].slice(0, MAX_FALLBACK_TITLE_LENGTH).join('').trimEnd();
}

function findFallbackTitle(text: Buffer, budget: ReadBudget): string | undefined {
  for (const { source, content } of findRowData(text, 'user/message', budget)) {
    if (!isRow(source) || source.kind !== 'user' || !Array.isArray(content)) continue;
    return truncateTitle(
      content.map((block) => (typeof block?.text === 'string' ? block.text : '')).join(' '),
    );
  }
  // A session that starts with `/goal` has no user message.
  for (const { goal } of findRowData(text, 'goal/change', budget)) {
    if (isRow(goal) && typeof goal.objective === 'string') return truncateTitle(goal.objective);
  }
  return undefined;
}

/** True if the last turn in `text` failed. Undefined if `text` has no `turn/start` or `turn/end` event. */
export function hasLastTurnFailed(text: Buffer, budget: ReadBudget): boolean | undefined {
  const lastTurnText = text.subarray(
    text.lastIndexOf(NEWLINE, Math.max(0, text.lastIndexOf('"turn/start"'))) + 1,
  );
  const [turnEnd] = [...findRowData(lastTurnText, 'turn/end', budget)].slice(-1);
  if (turnEnd) return isRow(turnEnd.reason) && turnEnd.reason.kind === 'error';
  return lastTurnText.includes('"turn/start"') ? false : undefined;
}

export function parseHeader(text: Buffer): LogHeader | undefined {
  const newline = text.indexOf(NEWLINE, Math.max(0, text.indexOf('{')));
  return parseHeaderRow(parseRow(decodeUtf8(newline === -1 ? text : text.subarray(0, newline))));
}

export function readHeader(file: LogFile): LogHeader | undefined {
  const [firstSegment] = readSegments(readFileFromOffset(file.path, 0), file.compressed, new ReadBudget());
  return firstSegment?.kind === 'text' ? parseHeader(firstSegment.text) : undefined;
}

export const readSessionCwd = (file: LogFile): string | undefined => readHeader(file)?.cwd;

/** Scans the whole log, because a `session/title` event can be at any position. */
export async function summarizeLog(file: LogFile, yieldIfDue: () => unknown): Promise<LogSummary> {
  const budget = new ReadBudget();
  let header: LogHeader | undefined;
  let fallbackTitle: string | undefined;
  let title: string | undefined;
  let failed = false;
  let isCorrupt = false;
  try {
    for (const segment of readSegments(readFileFromOffset(file.path, 0), file.compressed, budget)) {
      isCorrupt ||= segment.kind === 'corrupt';
      if (segment.kind !== 'text') continue;
      header ??= parseHeader(segment.text);
      if (header?.origin === 'subagent') break;
      fallbackTitle ??= findFallbackTitle(segment.text, budget);
      for (const data of findRowData(segment.text, 'session/title', budget)) {
        if (typeof data.title === 'string' && data.title) title = data.title;
      }
      failed = hasLastTurnFailed(segment.text, budget) ?? failed;
      await yieldIfDue();
    }
  } catch (error) {
    // The rows before the limit still identify the session. `readSessionLog` reports the gap.
    if (!(error instanceof LimitError)) throw error;
    isCorrupt = true;
  }
  if (!header?.cwd) return { kind: 'no-cwd', isCorrupt: isCorrupt || !header };
  const { id: sessionId, cwd, createdAt } = header;
  if (fallbackTitle === undefined) return { kind: 'hidden', cwd, isCorrupt };
  return { kind: 'listed', sessionId, cwd, createdAt, title: title ?? fallbackTitle, failed, isCorrupt };
}
