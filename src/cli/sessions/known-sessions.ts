import { listDaemons } from '../../daemon/connect.js';
import type { DaemonSession, DaemonStatus } from '../../daemon/protocol.js';
import { mergeInstances } from '../../daemon/watch.js';
import { resolveRealPath } from '../../os/sandbox-paths.js';
import { isRunning, type Status, type StoredSession } from '../../session/api.js';
import { listStoredSessions } from '../../session/host/stored-sessions.js';
import { isInterrupted, listTaskRecords, type TaskRecord } from '../../session/prompts/task-store.js';
import type { CorruptLog, ListFilter } from '../../session-log/index.js';
import { getErrorMessage, UsageError } from '../exit.js';
import { printWarning } from '../process.js';

/** A live session has no `updatedAt` until dsh has logged a message. */
export interface KnownSession
  extends StoredSession,
    Partial<Pick<DaemonSession, 'source' | 'clients' | 'detached' | 'waitingFor'>> {
  /** A session with `clients` is live. Any other is `stored`, `interrupted`, or `failed` if its last turn failed. */
  state: Status | 'stored' | 'interrupted';
}

type SessionFilter = Pick<ListFilter, 'cwd' | 'idPrefix' | 'search' | 'onCorrupt'>;

const MAX_TITLE_LENGTH = 80;

const matchesFilter = (session: StoredSession, { cwd, idPrefix = '' }: SessionFilter): boolean =>
  session.sessionId.startsWith(idPrefix) && (!cwd || resolveRealPath(session.cwd) === resolveRealPath(cwd));

async function listInterruptedTasks(
  filter: SessionFilter,
  daemonSessions: DaemonSession[],
): Promise<TaskRecord[]> {
  const busyIds = new Set(daemonSessions.filter(({ busy }) => busy).map(({ sessionId }) => sessionId));
  const records = listTaskRecords(process.env).filter(
    (record) => matchesFilter(record, filter) && !busyIds.has(record.sessionId),
  );
  const interruptedFlags = await Promise.all(records.map(({ task }) => task && isInterrupted(task)));
  return records.filter((_, index) => interruptedFlags[index]);
}

/** Lists the sessions of every build's daemon. See `mapDaemons` for `onError`. */
export async function listLiveSessions(
  onError?: (error: unknown) => void,
): Promise<(DaemonSession & { daemon: DaemonStatus })[]> {
  const daemons = await listDaemons(process.env, onError);
  return mergeInstances(
    daemons.flatMap((daemon) => daemon.sessions.map((session) => ({ ...session, daemon }))),
  );
}

async function listMatchingLiveSessions(filter: SessionFilter): Promise<DaemonSession[]> {
  const sessions = await listLiveSessions((error) =>
    printWarning(`cannot list live sessions: ${getErrorMessage(error)}`),
  );
  return sessions.filter((session) => matchesFilter(session, filter));
}

/** Lists stored and live sessions, newest first, without booting dsh. */
export async function listKnownSessions(filter: SessionFilter): Promise<KnownSession[]> {
  const [stored, daemonSessions] = await Promise.all([
    listStoredSessions(process.env, filter),
    listMatchingLiveSessions(filter),
  ]);
  const sessionsById = new Map<string, KnownSession>();
  for (const { failed, createdAt: _createdAt, updatedAt, ...session } of stored) {
    const state = failed ? 'failed' : 'stored';
    sessionsById.set(session.sessionId, { ...session, updatedAt: new Date(updatedAt).toISOString(), state });
  }
  for (const { sessionId, cwd, updatedAt, task } of await listInterruptedTasks(filter, daemonSessions)) {
    // A crash can occur before dsh has logged the first prompt.
    const title = task?.runningPrompt?.slice(0, MAX_TITLE_LENGTH).toWellFormed();
    sessionsById.set(sessionId, {
      sessionId,
      cwd,
      title,
      updatedAt,
      ...sessionsById.get(sessionId),
      state: 'interrupted',
    });
  }
  const unlogged: KnownSession[] = [];
  for (const {
    sessionId,
    cwd,
    state,
    source,
    clients,
    detached,
    waitingFor,
    title: liveTitle,
  } of daemonSessions) {
    const { updatedAt, title, snippet, state: storedState } = sessionsById.get(sessionId) ?? {};
    const session = {
      sessionId,
      cwd,
      title: liveTitle ?? title,
      updatedAt,
      // Opening an interrupted session does not finish its task.
      state: state === 'idle' && storedState === 'interrupted' ? storedState : state,
      source,
      clients,
      detached,
      ...(waitingFor !== undefined && { waitingFor }),
      ...(snippet && { snippet }),
    };
    if (updatedAt) sessionsById.set(sessionId, session);
    else unlogged.push(session);
  }
  const getTime = ({ updatedAt = '' }: KnownSession): number => Date.parse(updatedAt);
  const sessions = [...unlogged, ...[...sessionsById.values()].sort((a, b) => getTime(b) - getTime(a))];
  return filter.search === undefined ? sessions : sessions.filter(({ snippet }) => snippet);
}

/** False for the empty sessions that editors open. */
export const hasActivity = ({ updatedAt, state }: KnownSession): boolean =>
  Boolean(updatedAt) || isRunning(state);

/** Returns the session that `--continue` selects in `cwd`. Throws if a newer log is damaged. */
export async function findLatestSession(cwd: string): Promise<KnownSession | undefined> {
  const damagedLogs: CorruptLog[] = [];
  const sessions = await listKnownSessions({ cwd, onCorrupt: (log) => damagedLogs.push(log) });
  const latestSession = sessions.find(hasActivity);
  const [log] = damagedLogs;
  if (
    !log ||
    (latestSession && (!latestSession.updatedAt || Date.parse(latestSession.updatedAt) > log.updatedAt))
  )
    return latestSession;
  throw new Error(
    `cannot continue: the latest log, ${log.path}, is damaged or cannot be read.\nChoose a session with --resume <id>, or omit --continue. \`hnx-tap sessions\` lists the ids.`,
  );
}

/** Returns the session whose id equals `id`, or the only one with `id` as a prefix. Throws if it is ambiguous. */
export function findSession<T extends { sessionId: string }>(sessions: T[], id: string): T | undefined {
  if (id === '') throw new UsageError('the session id is empty. `hnx-tap sessions` lists the ids.');
  const matches = sessions.filter(({ sessionId }) => sessionId.startsWith(id));
  const exactMatch = matches.find(({ sessionId }) => sessionId === id);
  if (exactMatch || matches.length <= 1) return exactMatch ?? matches[0];
  throw new UsageError(
    `${matches.length} session ids start with "${id}". Use a longer prefix; \`hnx-tap sessions\` lists them.`,
  );
}

export const findKnownSession = async (idPrefix: string): Promise<KnownSession | undefined> =>
  findSession(await listKnownSessions({ idPrefix }), idPrefix);
