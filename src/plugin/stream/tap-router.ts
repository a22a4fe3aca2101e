import { tryOrUndefined } from '../../os/try.js';
import { TapDialer } from '../../transport/dialer.js';
import type { TapHandlers } from '../../transport/records.js';
import type { Context, Session } from '../dsh.js';
import { findRootSession } from '../versions.js';

export interface TapRouterOptions {
  address: string;
  runDir: string;
  /** True if the host opens a socket for each session. Otherwise all sessions use the control socket. */
  perSession: boolean;
  handlers: Omit<TapHandlers, 'sync' | 'connect'>;
  onStop(tap: TapDialer): void;
}

/** The plugin's sockets: the control socket, and one for each top-level session together with its subagents. */
export class TapRouter {
  readonly #controlTap: TapDialer;
  /** The taps of open sessions. A resumed session keeps its id but is a new `Session` object. */
  readonly #tapsById = new Map<string, TapDialer>();
  readonly #tapsBySession = new WeakMap<Session, TapDialer>();

  constructor(
    private readonly ctx: Context,
    private readonly options: TapRouterOptions,
  ) {
    this.#controlTap = this.#createTap();
    this.#controlTap.dial(options.address);
    ctx.on('session/disposed', (session) =>
      tryOrUndefined(() => {
        const tap = this.#tapsById.get(session.id);
        this.#tapsById.delete(session.id);
        // No host has connected to this session, so its buffered records would never be sent.
        if (tap?.isUndialled && session.header.origin !== 'subagent') tap.close();
      }),
    );
  }

  /**
   * A new tap buffers records until the host sends `connect`. Undefined for a subagent whose root session is unknown.
   */
  getTap(session: Session): TapDialer | undefined {
    if (!this.options.perSession) return this.#controlTap;
    if (this.#tapsBySession.has(session)) return this.#tapsBySession.get(session);
    const { origin, parentSession = '' } = session.header;
    const tap =
      origin === 'subagent'
        ? (this.#tapsById.get(parentSession) ??
          this.#tapsById.get(findRootSession(this.ctx, session)?.id ?? ''))
        : (this.#tapsById.get(session.id) ?? this.#createTap());
    if (!tap) return undefined;
    this.#tapsBySession.set(session, tap);
    this.#tapsById.set(session.id, tap);
    return tap;
  }

  close(): void {
    for (const tap of [...this.#tapsById.values(), this.#controlTap]) tap.close();
  }

  #connectSession(sessionId: string, address: string): void {
    const existingTap = this.#tapsById.get(sessionId);
    const tap = existingTap?.isUndialled ? existingTap : this.#createTap();
    this.#tapsById.set(sessionId, tap);
    tap.dial(address);
  }

  #createTap(): TapDialer {
    const { runDir, handlers, onStop } = this.options;
    const connect = this.#connectSession.bind(this);
    const tap: TapDialer = new TapDialer({
      runDir,
      handlers: { ...handlers, connect },
      onStop: () => onStop(tap),
    });
    return tap;
  }
}
