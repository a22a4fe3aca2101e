import { isRunning } from '../session/api.js';
import type { LiveSession } from '../session/live-session.js';
import type { DaemonSession, FeedUpdate, SessionSummary } from './protocol.js';

const COALESCING_INTERVAL_MS = 100;

export type FeedListener = (update: FeedUpdate) => void;

export function describeSession(session: LiveSession): DaemonSession {
  const { id, cwd, title, state, dshSession, waitingFor } = session;
  return {
    sessionId: id,
    cwd,
    title,
    state: state.status,
    busy: isRunning(state.status),
    source: state.source,
    cause: dshSession?.sourceSelector.current.cause,
    clients: state.clients,
    detached: state.detached,
    pid: dshSession?.dsh.pid,
    waitingFor,
  };
}

const summarizeSession = (session: LiveSession): SessionSummary => ({
  ...describeSession(session),
  ...session.activity.getActivity(isRunning(session.state.status)),
});

/** Sends the summaries of the sessions that have changed. Without a listener, it does no work. */
export class SessionFeed {
  readonly #listeners = new Set<FeedListener>();
  readonly #changedIds = new Set<string>();
  #flushTimer: NodeJS.Timeout | undefined;

  constructor(private readonly sessions: ReadonlyMap<string, LiveSession>) {}

  /** Sends all summaries to `listener` at once. Returns the function that unsubscribes it. */
  subscribe(listener: FeedListener): () => void {
    this.#listeners.add(listener);
    listener({ changed: this.sessions.values().map(summarizeSession).toArray(), removedIds: [] });
    return () => void this.#listeners.delete(listener);
  }

  /** Call this when the session `sessionId` is added, changed or removed. */
  markChanged(sessionId: string): void {
    if (this.#listeners.size === 0) return;
    this.#changedIds.add(sessionId);
    this.#flushTimer ??= setTimeout(() => this.#flush(), COALESCING_INTERVAL_MS);
  }

  #flush(): void {
    const ids = [...this.#changedIds];
    this.#changedIds.clear();
    this.#flushTimer = undefined;
    const update: FeedUpdate = {
      changed: ids.flatMap((id) => this.sessions.get(id) ?? []).map(summarizeSession),
      removedIds: ids.filter((id) => !this.sessions.has(id)),
    };
    for (const listener of this.#listeners) listener(update);
  }
}
