import { stripMentionNotes } from '../mapper/mentions.js';
import { createYielder } from '../os/async.js';
import { resolveRealPath } from '../os/sandbox-paths.js';
import { type SizedLog, summarizeFromCheckpoints } from './checkpoint.js';
import { getProjectDirectories } from './locate.js';
import { type CorruptLog, type ScannedLog, scanProjectLogs } from './scan.js';
import { type LogSummary, summarizeLog } from './summary.js';
import { SummaryCache } from './summary-cache.js';

export interface SessionLogSummary {
  sessionId: string;
  cwd: string;
  title?: string;
  /** Epoch ms. */
  createdAt: number;
  /** Epoch ms of the log's last write. */
  updatedAt: number;
  /** Set if the last turn ended with an error. */
  failed?: true;
  /** The first match of `search`, with its context. */
  snippet?: string;
}

type PageCursor = Pick<SessionLogSummary, 'updatedAt' | 'sessionId'>;

/** Selects the sessions to list. Other logs are not decoded. */
export interface ListFilter {
  cwd?: string;
  idPrefix?: string;
  /** A literal, case-insensitive substring of a message or of the title. */
  search?: string;
  /** The last session of the previous page. */
  after?: PageCursor;
  limit?: number;
  /** Called for each corrupt or unreadable log, newest first unless `search` is set. Its session can still be listed. */
  onCorrupt?(log: CorruptLog): void;
}

export interface ListOptions extends ListFilter {
  dshHome: string;
  /** The path of the summary cache. Without it, every call decodes every listed log. */
  cacheFile?: string;
  /** The directory of the search index. Without it, every search decodes every log. */
  indexDirectory?: string;
}

const CHECKPOINT_BATCH_SIZE = 32;

const compareByRecency = (a: PageCursor, b: PageCursor): number =>
  b.updatedAt - a.updatedAt || Number(a.sessionId > b.sessionId) - Number(a.sessionId < b.sessionId);

/** Lists the sessions that have a user message or a goal, most recently updated first. */
export async function listSessionLogs(options: ListOptions): Promise<SessionLogSummary[]> {
  const { dshHome, cacheFile, cwd, idPrefix, search, after, limit = Infinity, onCorrupt } = options;
  const cache = cacheFile === undefined ? undefined : new SummaryCache(cacheFile);
  const yieldIfDue = createYielder();
  const [requestedCwd, cwdDirectories] =
    cwd === undefined ? [] : [resolveRealPath(cwd), getProjectDirectories(dshHome, cwd)];
  const matchesCwd = (directory: string): boolean =>
    !requestedCwd || directory === requestedCwd || resolveRealPath(directory) === requestedCwd;

  let checkpointSummaries = new Map<SizedLog, LogSummary | undefined>();
  const isUncached = ({ file, fingerprint }: ScannedLog): boolean => !cache?.get(file.path, fingerprint);

  async function getSummary(log: ScannedLog): Promise<LogSummary> {
    const { file, fingerprint } = log;
    await yieldIfDue();
    const cachedSummary = cache?.get(file.path, fingerprint);
    // An unreadable log must not fail the whole listing.
    const summary =
      cachedSummary ??
      checkpointSummaries.get(log) ??
      (await summarizeLog(file, yieldIfDue).catch(() => undefined));
    if (summary && !cachedSummary) cache?.set(file.path, fingerprint, summary);
    return summary ?? { kind: 'no-cwd', isCorrupt: true };
  }

  /**
   * A directory that is not named after `cwd` can be named after a symlink to it. Its first log has the actual path.
   */
  async function mayContainMatches(projectDirectory: string): Promise<boolean> {
    if (!cwdDirectories || cwdDirectories.includes(projectDirectory)) return true;
    for (const log of scanProjectLogs(projectDirectory)) {
      const summary = await getSummary(log);
      if (summary.kind !== 'no-cwd') return matchesCwd(summary.cwd);
    }
    return false;
  }

  let logs: ScannedLog[] = [];
  for (const projectDirectory of getProjectDirectories(dshHome)) {
    if (!(await mayContainMatches(projectDirectory))) continue;
    for (const log of scanProjectLogs(projectDirectory, idPrefix)) {
      logs.push(log);
      await yieldIfDue();
    }
  }
  if (cwd === undefined && !idPrefix) cache?.retainPaths(new Set(logs.map(({ file }) => file.path)));

  const snippets =
    search === undefined ? undefined : await (await import('./search.js')).searchLogs(logs, search, options);
  if (snippets) logs = [...snippets.keys()];

  const sessions: SessionLogSummary[] = [];
  for (const [index, log] of logs.sort((a, b) => b.updatedAt - a.updatedAt).entries()) {
    const { updatedAt } = log;
    if (after && updatedAt > after.updatedAt) continue;
    // Sessions with equal `updatedAt` are ordered by id, which is known only after their logs have been read.
    if (sessions.length >= limit && updatedAt !== sessions.at(-1)?.updatedAt) break;
    if (!checkpointSummaries.has(log) && isUncached(log))
      checkpointSummaries = summarizeFromCheckpoints(
        dshHome,
        logs.slice(index, index + CHECKPOINT_BATCH_SIZE).filter(isUncached),
      );
    const summary = await getSummary(log);
    if (summary.kind !== 'no-cwd' && !matchesCwd(summary.cwd)) continue;
    // `searchLogs` has already reported the corrupt logs.
    if (summary.isCorrupt && !snippets) onCorrupt?.({ path: log.file.path, updatedAt });
    if (summary.kind !== 'listed') continue;
    const { sessionId, title, createdAt, failed } = summary;
    const session = {
      sessionId,
      cwd: summary.cwd,
      ...(title && { title: stripMentionNotes(title) }),
      createdAt,
      updatedAt,
      ...(failed && { failed }),
      ...(snippets && { snippet: snippets.get(log) }),
    };
    if (!after || compareByRecency(after, session) < 0) sessions.push(session);
  }
  cache?.save();
  return sessions.sort(compareByRecency).slice(0, limit);
}
