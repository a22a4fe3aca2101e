import { connectAttachOnlyHost } from '../../daemon/connect.js';
import { isOwnBuild } from '../../daemon/discovery-file.js';
import type { Session } from '../../session/api.js';
import { UsageError } from '../exit.js';
import { findSession, listLiveSessions } from '../sessions/known-sessions.js';
import type { Conversation, JoinMode } from './conversation.js';

/** Joins the session with the id prefix `id`. Resolves with `undefined` if it is not live. */
export async function joinLiveSession(
  conversation: Conversation,
  id: string,
  mode: JoinMode,
): Promise<Session | undefined> {
  const errors: unknown[] = [];
  const liveSession = findSession(await listLiveSessions((error) => errors.push(error)), id);
  // The session may be live in the unreachable daemon.
  if (!liveSession && errors.length > 0) throw errors[0];
  if (liveSession && !isOwnBuild(liveSession.daemon))
    throw new Error(
      `session ${liveSession.sessionId} is live in the daemon of another build (pid ${liveSession.daemon.pid}, version ${liveSession.daemon.version}), which this command cannot run.\nUse that version of hnx-tap, or wait until \`hnx-tap sessions\` lists the session as stored.`,
    );
  const createHost = liveSession && (await connectAttachOnlyHost());
  return createHost && conversation.joinSession(createHost, mode, liveSession.sessionId);
}

export function throwNotLive(id: string): never {
  const remedy = `\`hnx-tap sessions\` lists the live sessions, and \`hnx-tap chat --resume ${id}\` opens a stored one.`;
  throw new UsageError(`there is no session "${id}" in the daemon.\n${remedy}`);
}
