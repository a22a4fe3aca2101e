import { isAbsolute, join } from 'node:path';
import type { DshProcess } from '../../dsh/process/dsh-process.js';
import { getDshHomeEnv } from '../../dsh/session/history.js';
import { hnxHome } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';
import {
  getDshHome,
  getIndexDirectory,
  type ListFilter,
  listSessionLogs,
  type SessionLogSummary,
} from '../../session-log/index.js';
import { findLog, getSessionDirectories } from '../../session-log/locate.js';
import { describeInvalidQuery } from '../../session-log/search.js';
import { readSessionCwd } from '../../session-log/summary.js';
import { SummaryCache } from '../../session-log/summary-cache.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { ListRequest, SessionPage } from '../api.js';

const getCachePath = (env: NodeJS.ProcessEnv): string => join(hnxHome(env), 'tap', 'titles.json');

/** Lists the stored sessions, most recently updated first, without a dsh process. */
export function listStoredSessions(env: NodeJS.ProcessEnv, filter: ListFilter): Promise<SessionLogSummary[]> {
  return listSessionLogs({
    ...filter,
    dshHome: getDshHome(env),
    cacheFile: getCachePath(env),
    indexDirectory: getIndexDirectory(env),
  });
}

export function deleteCachedSummary(env: NodeJS.ProcessEnv, sessionId: string): void {
  const cache = new SummaryCache(getCachePath(env));
  cache.deleteSession(sessionId);
  cache.save();
}

export const PAGE_SIZE = 100;

const getHomeEnv = async (dsh: DshProcess): Promise<NodeJS.ProcessEnv> => ({
  ...(await getDshHomeEnv(dsh)),
  HNX_HOME: hnxHome(dsh.launchConfig.env),
});

/** A cursor identifies the last row of its page, so that updating one session does not shift the others. */
export async function listSessionPage(
  dsh: DshProcess,
  { cwd, cursor, search }: ListRequest,
): Promise<SessionPage> {
  if (cwd != null && !isAbsolute(String(cwd)))
    throw createInvalidParamsError(`cwd must be an absolute path, not ${JSON.stringify(cwd)}.`);
  const [, time, id] = /^(\d+(?:\.\d+)?):(.+)$/s.exec(String(cursor)) ?? [];
  if (cursor != null && !id)
    throw createInvalidParamsError(`cursor ${JSON.stringify(cursor)} was not returned by session/list.`);
  const invalidQueryCause = search == null ? undefined : describeInvalidQuery(search);
  if (invalidQueryCause) throw createInvalidParamsError(invalidQueryCause);
  // Each page would repeat the whole search.
  const pageSize = search == null ? PAGE_SIZE : Infinity;
  const rows = await listStoredSessions(await getHomeEnv(dsh), {
    cwd: cwd ?? undefined,
    search: search ?? undefined,
    after: id ? { updatedAt: Number(time), sessionId: id } : undefined,
    // The extra row indicates that another page exists.
    limit: pageSize + 1,
  });
  const lastRow = rows.length > pageSize ? rows[pageSize - 1] : undefined;
  const sessions = rows.slice(0, pageSize).map((row) => ({
    sessionId: row.sessionId,
    cwd: row.cwd,
    title: row.title,
    updatedAt: new Date(row.updatedAt).toISOString(),
    ...(row.snippet && { snippet: row.snippet }),
  }));
  return { sessions, nextCursor: lastRow && `${lastRow.updatedAt}:${lastRow.sessionId}` };
}

/** Reads a stored session's working directory from its log. */
export async function readStoredCwd(dsh: DshProcess, sessionId: string): Promise<string | undefined> {
  const address = { dshHome: getDshHome(await getHomeEnv(dsh)), sessionId };
  const file = tryOrUndefined(() => findLog(getSessionDirectories(address)));
  return file && tryOrUndefined(() => readSessionCwd(file));
}
