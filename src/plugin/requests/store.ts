/** Forks, renames and deletes sessions, whether this dsh has them open or not. */

import { randomUUID } from 'node:crypto';
import { encodeErrorCode } from '../../transport/error-codes.js';
import type { LogEvent, LogHeader, TapHandlers } from '../../transport/records.js';
import type { Agent, AgentHandle, Context } from '../dsh.js';
import type { Boot } from '../lifecycle/boot.js';
import { requireService } from '../lookup.js';
import { createFork, deleteStoredSession, getStoreFeatures, readSessionEvents } from '../versions.js';
import { appendModelNote } from './messages.js';

const FORK_TITLE_PREFIX = 'Fork: ';

const getField = (event: LogEvent | undefined, name: string): unknown =>
  (event?.data as Record<string, unknown> | undefined)?.[name];

const getLatestField = (events: LogEvent[], type: string, name: string): unknown =>
  getField(
    events.findLast((event) => event.type === type),
    name,
  );

/** Counts the events that a fork inherits. They exclude any partial turn, and the prompt of an omitted turn. */
function countInheritedEvents(events: LogEvent[], beforeTurn: number | undefined): number {
  const startIndex =
    beforeTurn === undefined
      ? events.findLastIndex(({ type }) => type === 'turn/start' || type === 'turn/end')
      : events.findIndex((event) => event.type === 'turn/start' && getField(event, 'turn') === beforeTurn);
  if (beforeTurn !== undefined && startIndex === -1)
    throw new Error(encodeErrorCode('TURN_NOT_FOUND', beforeTurn));
  if (events[startIndex]?.type !== 'turn/start') return events.length;
  let commandIndex: number | undefined;
  let index = events.slice(0, startIndex).findLastIndex(({ type }) => type === 'turn/end') + 1;
  for (; index < startIndex; index++) {
    const event = events[index] as LogEvent;
    if (event.type === 'agent/inbox/spliced' && getField(event, 'target') === 'next-turn') break;
    if (event.type === 'command/run') commandIndex = index;
    if (event.type === 'command/done') commandIndex = undefined;
  }
  return commandIndex ?? index;
}

export function createStoreHandlers(
  ctx: Context,
  boot: Boot,
): Pick<TapHandlers, 'storeFeatures' | 'fork' | 'rename' | 'delete'> {
  /** Undefined if the session does not exist or belongs to a subagent. */
  async function findHeader(sessionId: string): Promise<LogHeader | undefined> {
    await boot.waitUnlessStalled();
    const header =
      requireService(ctx, 'agents').get(sessionId)?.session.header ??
      (await requireService(ctx, 'sessionPersistence').stat(sessionId))?.header;
    return header?.origin === 'subagent' ? undefined : header;
  }

  /** Runs `update`, flushes the session to disk, and disposes the agent's handle. */
  async function updateSession<T>({ agent, dispose }: AgentHandle, update: (agent: Agent) => T): Promise<T> {
    try {
      const result = update(agent);
      await requireService(ctx, 'sessions').flush(agent.session);
      return result;
    } finally {
      await dispose();
    }
  }

  /** Copies the source session's current mode to a fork, and prefixes its title. */
  function initializeFork(agent: Agent, sourceEvents: LogEvent[], inheritedCount: number): void {
    const laterEvents = sourceEvents.slice(inheritedCount);
    const preset = getLatestField(laterEvents, 'permission/preset', 'preset');
    const plan = getLatestField(laterEvents, 'plan/mode', 'active');
    const title = getLatestField(sourceEvents.slice(0, inheritedCount), 'session/title', 'title');
    // Cancelling empties the inbox, which may contain a prompt that was queued during the last inherited turn.
    if (laterEvents.length > 0) agent.cancel({ kind: 'user' });
    if (typeof preset === 'string') ctx.get('permissionPresets')?.set(agent.session, preset);
    if (typeof plan === 'boolean') ctx.get('planMode')?.set(agent, plan);
    if (typeof title === 'string' && !title.startsWith(FORK_TITLE_PREFIX))
      requireService(ctx, 'sessionTitle').rename(agent.session, FORK_TITLE_PREFIX + title);
  }

  async function deleteSession(sessionId: string): Promise<boolean> {
    const header = await findHeader(sessionId);
    if (header?.id !== sessionId) return false;
    await deleteStoredSession(ctx, header);
    return true;
  }

  return {
    async storeFeatures() {
      // A service that is missing now may still be loading.
      if (!Object.values(getStoreFeatures(ctx)).every(Boolean)) await boot.waitUnlessStalled();
      return getStoreFeatures(ctx);
    },

    async fork(sourceId, beforeTurn, note, cwd) {
      const sourceHeader = await findHeader(sourceId);
      if (!sourceHeader) return null;
      const header = { ...sourceHeader, cwd: cwd ?? sourceHeader.cwd };
      const events = [...(await readSessionEvents(ctx, sourceId))];
      const inheritedCount = countInheritedEvents(events, beforeTurn ?? undefined);
      const sessionId = randomUUID();
      try {
        await updateSession(await createFork(ctx, header, events, inheritedCount, sessionId), (agent) => {
          initializeFork(agent, events, inheritedCount);
          if (note) appendModelNote(agent, events.slice(0, inheritedCount), note);
        });
      } catch (error) {
        // dsh stores a fork before it starts its agent.
        await deleteSession(sessionId).catch(() => {});
        throw error;
      }
      return sessionId;
    },

    async rename(sessionId, title) {
      if (!(await findHeader(sessionId))) return null;
      const agent = requireService(ctx, 'agents').get(sessionId);
      const handle = agent
        ? { agent, dispose: async () => {} }
        : await requireService(ctx, 'agents').resume({ resumeSessionId: sessionId });
      return updateSession(
        handle,
        ({ session }) => requireService(ctx, 'sessionTitle').rename(session, title).title,
      );
    },

    delete: deleteSession,
  };
}
