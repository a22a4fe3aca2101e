/** Parses the rows of a log: the header, events, and the packed rows in which formats 0 and 1 store several deltas. */
import { tryOrUndefined } from '../os/try.js';
import type { LogEvent, LogHeader } from '../transport/records.js';
import type { ReadBudget } from './limits.js';

export type Row = Record<string, unknown>;

export const NEWLINE = 0x0a;

// The approximate heap size of one unpacked delta, which takes only a few bytes on disk.
const UNPACKED_DELTA_BYTES = 128;

const DELTA_TYPES = new Map<unknown, string>([
  ['text-chunks', 'text-delta'],
  ['reasoning-chunks', 'reasoning-delta'],
  ['tool-call-chunks', 'tool-call-delta'],
]);

const decoder = new TextDecoder();

export const decodeUtf8 = (bytes: Uint8Array): string => decoder.decode(bytes);

export const isRow = (value: unknown): value is Row =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const isSeq = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

export function parseRow(line: string): Row | undefined {
  const value: unknown = tryOrUndefined(() => JSON.parse(line));
  return isRow(value) ? value : undefined;
}

/** Calls `visitLine` for each non-blank line. Only `\n` terminates a line, because a row can contain a raw U+2028. */
export function forEachLine(text: string, visitLine: (line: string) => void): void {
  const nonWhitespace = /\S/g;
  while (nonWhitespace.test(text)) {
    const start = nonWhitespace.lastIndex - 1;
    const newline = text.indexOf('\n', start);
    nonWhitespace.lastIndex = newline === -1 ? text.length : newline;
    visitLine(text.slice(start, nonWhitespace.lastIndex));
  }
}

export function parseHeaderRow(row: Row | undefined): LogHeader | undefined {
  if (row?.type !== 'session') return undefined;
  const { type: _type, ...header } = row;
  const isValid =
    typeof row.id === 'string' &&
    isSeq(row.version) &&
    typeof row.createdAt === 'number' &&
    (row.cwd === undefined || typeof row.cwd === 'string');
  return isValid ? (header as unknown as LogHeader) : undefined;
}

function unpackDeltas({ seq0, time0, data }: Row, type: string, budget: ReadBudget): LogEvent[] | undefined {
  if (!isSeq(seq0) || typeof time0 !== 'number' || !isRow(data)) return undefined;
  const { turn, step, index, dt, id, name } = data;
  const isCall = type === 'tool-call-delta';
  const parts = isCall ? data.args : data.texts;
  if (!Array.isArray(parts) || !Array.isArray(dt) || dt.length !== parts.length - 1) return undefined;
  budget.consumeBytes(parts.length * UNPACKED_DELTA_BYTES);
  const events: LogEvent[] = [];
  let time = time0;
  for (let i = 0; i < parts.length; i++) {
    const part: unknown = parts[i];
    const intervalMs: unknown = i === 0 ? 0 : dt[i - 1];
    if (typeof part !== 'string' || typeof intervalMs !== 'number') return undefined;
    time += intervalMs;
    const chunk = isCall
      ? { type, index, id, ...(name !== undefined && { name }), argumentsDelta: part }
      : { type, index, text: part };
    events.push({ type: 'assistant/chunk', seq: seq0 + i, time, data: { turn, step, chunk } });
  }
  return events;
}

/** Returns the events that `row` encodes, or undefined if it is malformed. */
export function parseEventRow(row: Row, budget: ReadBudget): LogEvent[] | undefined {
  const deltaType = DELTA_TYPES.get(row.type);
  if (deltaType) return unpackDeltas(row, deltaType, budget);
  const isValid = typeof row.type === 'string' && isSeq(row.seq) && typeof row.time === 'number';
  return isValid ? [row as unknown as LogEvent] : undefined;
}

const PACKED_ROW_PREFIX =
  /^\{"type":"[\w-]+-chunks","seq0":(\d{1,15}),"time0":(\d+),"data":\{[^[]*"dt":\[([\d,-]*)\]/;

/**
 * Returns one placeholder event for the `count` deltas of a packed row, without parsing them. Parsing would double the
 * time to load a history.
 */
export function parsePackedRowPrefix(line: string): { event: LogEvent; count: number } | undefined {
  const [, seq, time, intervals = ''] = (line.endsWith(']}}') && PACKED_ROW_PREFIX.exec(line)) || [];
  if (!seq) return undefined;
  let count = intervals ? 2 : 1;
  for (let index = intervals.indexOf(','); index !== -1; index = intervals.indexOf(',', index + 1)) count++;
  return { event: { type: 'assistant/chunk', seq: Number(seq), time: Number(time) }, count };
}
