import { isRunning, type SessionState } from '../api.js';

// Without a limit, a script that starts clients in a loop would leave one session per client.
const MAX_IDLE_WITHOUT_CLIENT = { attached: 4, detached: 16 };

export interface ExpiryLimits {
  /** How long a session waits for a disconnected editor to reconnect. */
  graceMs: number;
  /** How long a detached session stays live without a client, a turn or a background job. */
  detachedIdleMs: number;
  /** How long a session may be idle before it is unloaded from dsh. If undefined, it is never unloaded. */
  idleMs?: number;
}

interface ExpiringSession {
  readonly state: Readonly<SessionState>;
  readonly clientCount: number;
  readonly isWorking: boolean;
  readonly dshSession: object | undefined;
  canUnload(): Promise<boolean>;
  unload(): Promise<void>;
}

interface Timers {
  reconnectDeadline: number;
  /** Set while the session has no client. */
  expiryTimer?: NodeJS.Timeout;
  /** Set while the session is idle and open in dsh. */
  unloadTimer?: NodeJS.Timeout;
}

/** Decides when a session without clients expires, and when an idle session is unloaded from dsh. */
export class SessionExpiry<S extends ExpiringSession> {
  /** Among the sessions without clients, the least recently used is first. */
  readonly #timers = new Map<S, Timers>();

  constructor(
    private readonly limits: ExpiryLimits,
    private readonly onExpiry: (session: S) => Promise<void>,
  ) {}

  /** Call this before a client that can reconnect is removed from `session`. */
  startGracePeriod(session: S): void {
    this.#getTimers(session).reconnectDeadline = performance.now() + this.limits.graceMs;
  }

  /** Call this whenever the clients or the status of `session` change. */
  resetTimers(session: S): void {
    const timers = this.#getTimers(session);
    const { idleMs, detachedIdleMs } = this.limits;
    const { detached, status } = session.state;

    clearTimeout(timers.unloadTimer);
    timers.unloadTimer = undefined;
    if (!isRunning(status) && idleMs !== undefined && session.dshSession)
      timers.unloadTimer = setTimeout(() => this.#unloadSession(session, timers), idleMs);

    clearTimeout(timers.expiryTimer);
    timers.expiryTimer = undefined;
    if (session.clientCount > 0 || (detached && isRunning(status))) return;
    const delayMs = detached ? detachedIdleMs : timers.reconnectDeadline - performance.now();
    if (delayMs <= 0) return void this.onExpiry(session);
    timers.expiryTimer = setTimeout(
      () => (detached && session.isWorking ? timers.expiryTimer?.refresh() : this.onExpiry(session)),
      delayMs,
    );
    this.#timers.delete(session);
    this.#timers.set(session, timers);
    const idleEntries = [...this.#timers].filter(
      ([{ state, isWorking }, { expiryTimer }]) => expiryTimer && state.detached === detached && !isWorking,
    );
    for (const [oldest] of idleEntries.slice(0, -MAX_IDLE_WITHOUT_CLIENT[detached ? 'detached' : 'attached']))
      void this.onExpiry(oldest);
  }

  clearTimers(session: S): void {
    const { expiryTimer, unloadTimer } = this.#getTimers(session);
    clearTimeout(expiryTimer);
    clearTimeout(unloadTimer);
    this.#timers.delete(session);
  }

  async #unloadSession(session: S, { unloadTimer }: Timers): Promise<void> {
    const canUnload = await session.canUnload();
    // The session was used or closed during the check.
    if (this.#timers.get(session)?.unloadTimer !== unloadTimer) return;
    if (canUnload) await session.unload();
    else if (session.dshSession) unloadTimer?.refresh();
  }

  #getTimers(session: S): Timers {
    return this.#timers.getOrInsert(session, { reconnectDeadline: 0 });
  }
}
