/** Sums the token usage in dsh's logs. Each request is counted from the log of the agent that made it. */
import type { Usage } from '../mapper/events.js';
import { getTotalInputTokens } from '../mapper/usage.js';
import { resolveRealPath } from '../os/sandbox-paths.js';
import { getProjectDirectories } from './locate.js';
import { scanProjectLogs } from './scan.js';
import { decodeUsage } from './search-index/codec.js';
import type { LogUsage, RequestUsage } from './search-index/extract.js';
import { type IndexOptions, visitIndexEntries } from './search-index/store.js';

export type UsageGrouping = 'day' | 'model' | 'session';

export interface UsageOptions extends IndexOptions {
  dshHome: string;
  by: UsageGrouping;
  cwd?: string;
  /** Epoch ms. Earlier requests are not counted. */
  since?: number;
}

export interface UsageTotals extends Required<Usage> {
  requests: number;
  /** The share of all input tokens that was read from the cache, from 0 to 1. */
  cacheHitRate: number;
}

export interface UsageGroup {
  /** The local day as YYYY-MM-DD, the model, or the session id. */
  key: string;
  totals: UsageTotals;
}

export function sumUsage(parts: (Required<Usage> & { requests?: number })[]): UsageTotals {
  const sum = {
    requests: 0,
    inputTokens: 0,
    outputTokens: 0,
    cacheReadTokens: 0,
    cacheWriteTokens: 0,
    reasoningTokens: 0,
  };
  for (const part of parts) {
    sum.requests += part.requests ?? 1;
    sum.inputTokens += part.inputTokens;
    sum.outputTokens += part.outputTokens;
    sum.cacheReadTokens += part.cacheReadTokens;
    sum.cacheWriteTokens += part.cacheWriteTokens;
    sum.reasoningTokens += part.reasoningTokens;
  }
  return { ...sum, cacheHitRate: sum.cacheReadTokens / (getTotalInputTokens(sum) || 1) };
}

function formatLocalDay(time: number): string {
  const date = new Date(time);
  const padNumber = (value: number): string => String(value).padStart(2, '0');
  return `${date.getFullYear()}-${padNumber(date.getMonth() + 1)}-${padNumber(date.getDate())}`;
}

/** Returns the top-level session of a subagent. If that session is deleted, only its id is known. */
function findRootSession(
  log: LogUsage,
  logsById: Map<string, LogUsage>,
): Pick<LogUsage, 'sessionId' | 'cwd'> {
  const visitedLogs = new Set<LogUsage>();
  let root = log;
  while (root.parentSessionId !== undefined && !visitedLogs.has(root)) {
    visitedLogs.add(root);
    const parent = logsById.get(root.parentSessionId);
    if (!parent) return { sessionId: root.parentSessionId, cwd: root.cwd };
    root = parent;
  }
  return root;
}

const getTotalTokens = ({ totals }: UsageGroup): number => getTotalInputTokens(totals) + totals.outputTokens;

/** Returns days in ascending order, and models or sessions with the most tokens first. */
export async function readUsage(options: UsageOptions): Promise<UsageGroup[]> {
  const { dshHome, by, cwd, since = -Infinity } = options;
  const logs = getProjectDirectories(dshHome).flatMap((directory) => [...scanProjectLogs(directory)]);
  const logsById = new Map<string, LogUsage>();
  await visitIndexEntries(logs, options, ({ usageBytes }) => {
    const log = decodeUsage(usageBytes);
    // A session directory that was copied to another project is counted once, from its longest log.
    if (log && log.requests.length >= (logsById.get(log.sessionId)?.requests.length ?? 0))
      logsById.set(log.sessionId, log);
  });

  const realPaths = new Map<string, string>();
  const getRealPath = (path: string): string => realPaths.getOrInsertComputed(path, resolveRealPath);
  const requestsByKey = new Map<string, RequestUsage[]>();
  for (const log of logsById.values()) {
    const root = findRootSession(log, logsById);
    if (cwd !== undefined && (!root.cwd || getRealPath(root.cwd) !== getRealPath(cwd))) continue;
    for (const request of log.requests) {
      if (request.time < since) continue;
      const key =
        by === 'day' ? formatLocalDay(request.time) : by === 'model' ? request.model : root.sessionId;
      requestsByKey.getOrInsert(key, []).push(request);
    }
  }
  return [...requestsByKey]
    .map(([key, requests]) => ({ key, totals: sumUsage(requests) }))
    .sort((a, b) => (by === 'day' ? 0 : getTotalTokens(b) - getTotalTokens(a)) || (a.key < b.key ? -1 : 1));
}
