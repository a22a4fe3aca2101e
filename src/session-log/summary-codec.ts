/** The stored format of `tap/titles.json`. Its field names and `kind` values are independent of `LogSummary`. */
import { isRow, type Row } from './rows.js';
import type { LogSummary } from './summary.js';

/** Increment this whenever the same log would produce a different summary. */
const FORMAT_VERSION = 3;

export interface CacheEntry {
  /** Changes whenever the log changes. */
  fingerprint: string;
  summary: LogSummary;
}

function encodeSummary(summary: LogSummary): Row {
  const damaged = summary.isCorrupt;
  if (summary.kind === 'no-cwd') return { kind: 'unnamed', damaged };
  if (summary.kind === 'hidden') return { kind: 'hidden', cwd: summary.cwd, damaged };
  const { sessionId, cwd, createdAt, title, failed } = summary;
  return { kind: 'listed', sessionId, cwd, createdAt, title, failed, damaged };
}

function decodeSummary({
  kind,
  sessionId,
  cwd,
  createdAt,
  title,
  failed,
  damaged,
}: Row): LogSummary | undefined {
  const isCorrupt = Boolean(damaged);
  if (kind === 'unnamed') return { kind: 'no-cwd', isCorrupt };
  if (typeof cwd !== 'string') return undefined;
  if (kind === 'hidden') return { kind: 'hidden', cwd, isCorrupt };
  return kind === 'listed' &&
    typeof sessionId === 'string' &&
    typeof title === 'string' &&
    typeof createdAt === 'number'
    ? { kind: 'listed', sessionId, cwd, createdAt, title, failed: Boolean(failed), isCorrupt }
    : undefined;
}

export function encodeCache(entriesByPath: Map<string, CacheEntry>): string {
  const entries = [...entriesByPath].map(([path, { fingerprint, summary }]) => [
    path,
    fingerprint,
    encodeSummary(summary),
  ]);
  return JSON.stringify({ format: FORMAT_VERSION, entries });
}

/** Returns the entries by log path. Invalid entries and other format versions are ignored. */
export function decodeCache(json: unknown): Map<string, CacheEntry> {
  const entriesByPath = new Map<string, CacheEntry>();
  if (!isRow(json) || json.format !== FORMAT_VERSION || !Array.isArray(json.entries)) return entriesByPath;
  for (const [path, fingerprint, storedSummary] of json.entries.filter(Array.isArray)) {
    const summary = isRow(storedSummary) && decodeSummary(storedSummary);
    if (summary) entriesByPath.set(path, { fingerprint, summary });
  }
  return entriesByPath;
}
