import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { isOwnBuild } from '../../daemon/discovery-file.js';
import type { WatchedSession } from '../../daemon/watch.js';
import { findWorktreeTask, listTasks } from '../../worktrees/index.js';
import { type KnownSession, listKnownSessions } from '../sessions/known-sessions.js';
import { type AgentRow, hasSession, sortRows } from './rows.js';

function createRow({ sessionId, cwd, title, state }: KnownSession, timestamp: string | undefined): AgentRow {
  const storedTask = findWorktreeTask(cwd, process.env);
  const task = storedTask?.discardedTree ? undefined : storedTask;
  const name = task?.name ?? (title || basename(cwd));
  return {
    sessionId,
    cwd,
    state,
    name,
    task,
    isLive: false,
    createdAt: task?.createdAt ?? (timestamp ? Date.parse(timestamp) : undefined),
  };
}

/** Lists the sessions that are not live and still need the user: interrupted ones, and those that own a worktree. */
export async function listUnfinishedSessions(): Promise<KnownSession[]> {
  const sessions = new Map((await listKnownSessions({})).map((session) => [session.sessionId, session]));
  // A task can lack a session, or its log. See `hasSession`.
  const taskSessions = listTasks(process.env).map(
    ({ directory, sessionId = directory }): KnownSession =>
      sessions.get(sessionId) ?? { sessionId, cwd: directory, state: 'stored' },
  );
  return [...taskSessions, ...sessions.values().filter(({ state }) => state === 'interrupted')].filter(
    ({ clients }) => clients === undefined,
  );
}

export function buildRows(liveSessions: WatchedSession[], unfinishedSessions: KnownSession[]): AgentRow[] {
  const storedRows = unfinishedSessions
    .map((session) => createRow(session, session.updatedAt))
    // A task that was being created has since received its session.
    .filter((row) => hasSession(row) || !row.task?.sessionId)
    // Without its directory, an interrupted session cannot be continued.
    .filter(({ task, state, cwd }) => task || (state === 'interrupted' && existsSync(cwd)));
  const liveRows = liveSessions
    .filter(({ state }) => state !== 'closed')
    // If several daemons have the session open, the busy instance comes last and replaces the others.
    .toSorted((a, b) => Number(a.busy) - Number(b.busy))
    .map((session) => ({
      ...createRow(session, session.openedAt),
      isLive: true,
      isOwnBuild: isOwnBuild(session.daemon),
      tokens: session.tokens,
      activity: session.activity,
      request: session.waitingFor,
    }));
  return sortRows([...new Map([...storedRows, ...liveRows].map((row) => [row.sessionId, row])).values()]);
}
