import { isRunning, type Status } from '../../session/api.js';

/** The end of a shorter turn causes no notification. */
const LONG_TURN_MS = 10_000;

export interface TrackedSession {
  sessionId: string;
  name: string;
  state: Status | 'stored' | 'interrupted';
  /** Describes the open request. */
  request?: string;
}

/** Derives notifications from the state changes of sessions. */
export class AttentionTracker {
  #runningSessions = new Map<string, TrackedSession & { startedAt: number }>();

  /** Returns one message for each request that has opened, and each long turn that has ended, since the last call. */
  update(sessions: TrackedSession[], now = performance.now()): string[] {
    const previousSessions = this.#runningSessions;
    this.#runningSessions = new Map();
    return sessions.flatMap((session) => {
      const { sessionId, name, state, request } = session;
      const previous = previousSessions.get(sessionId);
      const startedAt = previous?.startedAt ?? now;
      if (isRunning(state)) this.#runningSessions.set(sessionId, { ...session, startedAt });
      if (state === 'waiting' && (previous?.state !== 'waiting' || previous.request !== request))
        return `Waiting for you: ${name}`;
      if (isRunning(state) || now - startedAt < LONG_TURN_MS) return [];
      return `Turn ${state === 'failed' || state === 'interrupted' ? state : 'ended'}: ${name}`;
    });
  }
}
