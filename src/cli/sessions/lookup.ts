/** Looks up a session by its id prefix, without booting dsh. */

import { readStoredHistory } from '../../dsh/session/history.js';
import type { Session, SessionState } from '../../session/api.js';
import { UsageError } from '../exit.js';
import { printWarning } from '../process.js';
import { findKnownSession } from './known-sessions.js';

export type SessionHistory = Pick<Session, 'id' | 'cwd' | 'history'> & Pick<SessionState, 'outcome'>;

export function throwUnknownSession(id: string): never {
  throw new UsageError(`there is no session "${id}". \`hnx-tap sessions\` lists the ids.`);
}

/** An unlisted id, such as that of an empty session, is returned unchanged, because dsh may still know it. */
export const resolveSessionId = async (id: string): Promise<{ sessionId: string; title?: string }> =>
  (await findKnownSession(id)) ?? { sessionId: id };

/** Reads a session that is not live from dsh's log. */
export async function readStoredSession(idPrefix: string): Promise<SessionHistory> {
  const knownSession = (await findKnownSession(idPrefix)) ?? throwUnknownSession(idPrefix);
  const session = { id: knownSession.sessionId, cwd: knownSession.cwd };
  const history = await readStoredHistory(process.env, session, printWarning);
  return { ...session, history, outcome: getLoggedOutcome(history) };
}

/** Returns the outcome of the last turn in `history`. */
export function getLoggedOutcome(history: Session['history']): SessionState['outcome'] {
  const lastBoundary = history.findLast(({ type }) => type === 'turn_start' || type === 'turn_end');
  const missingTurnEnd = {
    reason: 'error',
    error:
      'the log has no end event for the last turn. dsh was killed, or the turn is running outside the daemon',
  } as const;
  return lastBoundary?.type === 'turn_end' ? lastBoundary : lastBoundary && missingTurnEnd;
}
