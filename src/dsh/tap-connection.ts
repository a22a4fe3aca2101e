import { setTimeout as sleep } from 'node:timers/promises';
import { BOOT_DEPENDENT_REQUESTS, MAX_BOOT_WAIT_MS } from '../transport/boot-wait.js';
import type { Endpoint } from '../transport/endpoint.js';
import { TapListener, type TapListenerEvents } from '../transport/listener.js';
import type { TapRequests } from '../transport/records.js';

/** The longest time that a message from dsh waits for the tap or the log tail. */
export const BARRIER_TIMEOUT_MS = 600;
export const REQUEST_TIMEOUT_MS = 10_000;
// Longer than the plugin's ten reconnection attempts take.
const STALL_TIMEOUT_MS = 8000;
const HEARTBEAT_INTERVAL_MS = 400;
/** These requests last as long as a turn, a boot or a log read. */
const REQUESTS_WITHOUT_TIMEOUT: (keyof TapRequests)[] = [
  'command',
  'awaitRounds',
  'steer',
  'booted',
  'fork',
  'rename',
  'delete',
];

export type TapState =
  | { kind: 'up' }
  /** A handshake changes `absent` to `up`, and a response to `sync` changes `stalled` to `up`. */
  | { kind: 'absent' | 'stalled'; cause: string }
  | { kind: 'ended'; cause: string };

export interface TapConnectionListener
  extends Partial<Pick<TapListenerEvents, 'record' | 'ask' | 'withdraw'>> {
  /** Called after each state change and after each completed round trip. */
  onStateChange(previousState: TapState): void;
  /** True while a turn is running. A tap that sends no records then gets a heartbeat. */
  isBusy?(): boolean;
  /** Resolves when dsh has responded on its stdout. */
  ping(): Promise<void>;
}

/** The host's end of one plugin socket. The state is `up` while the plugin responds within `BARRIER_TIMEOUT_MS`. */
export class TapConnection {
  #state: TapState = { kind: 'absent', cause: 'the tap plugin has not connected' };
  readonly #handshake = Promise.withResolvers<void>();
  /** Resolves at the first handshake, or when the connection ends without one. */
  readonly handshakeComplete: Promise<void> = this.#handshake.promise;
  #socketListener: TapListener | undefined;
  #hasRecentRecord = false;
  #heartbeatTimer: NodeJS.Timeout | undefined;
  #stallTimer: NodeJS.Timeout | undefined;

  constructor(private readonly listener: TapConnectionListener) {}

  get state(): TapState {
    return this.#state;
  }

  /** True if the plugin has connected and may still respond. */
  get isConnected(): boolean {
    return this.#state.kind === 'up' || this.#state.kind === 'stalled';
  }

  listen(endpoint: Endpoint): void {
    this.#socketListener = new TapListener(endpoint, {
      ...this.listener,
      record: (session, record) => {
        this.#hasRecentRecord = true;
        this.listener.record?.(session, record);
      },
      up: () => {
        if (this.#state.kind === 'absent') this.#setState({ kind: 'up' });
        this.#handshake.resolve();
      },
      down: (cause, isFinal) => {
        if (isFinal) this.close(`the tap ended: ${cause}`);
        else this.startRoundTrip();
      },
    });
    this.#heartbeatTimer = setInterval(() => {
      if (!this.#hasRecentRecord && this.listener.isBusy?.()) this.startRoundTrip();
      this.#hasRecentRecord = false;
    }, HEARTBEAT_INTERVAL_MS).unref();
  }

  /** Sends `sync`. The returned predicate becomes true when all records from before this call have been delivered. */
  startRoundTrip(onComplete?: () => void): () => boolean {
    let isComplete = false;
    // A stalled tap already has a pending round trip.
    if (this.#state.kind !== 'up') return () => false;
    const markStalled = (): void => {
      if (!isComplete && this.#state.kind === 'up')
        this.#setState({ kind: 'stalled', cause: 'the tap has stopped responding' });
    };
    // If this process's event loop caused the delay, the response is buffered and is read before the immediate runs.
    const timer = setTimeout(() => setImmediate(markStalled), BARRIER_TIMEOUT_MS).unref();
    this.#socketListener
      ?.request('sync')
      .then(() => {
        isComplete = true;
        onComplete?.();
        if (this.isConnected) this.#setState({ kind: 'up' });
      })
      // A rejection means that the tap has ended, which `state` already reports.
      .catch(() => {})
      .finally(() => clearTimeout(timer));
    return () => isComplete;
  }

  /** Rejects if the plugin is not connected, or if the request times out. */
  request<Name extends keyof TapRequests>(
    name: Name,
    ...args: Parameters<TapRequests[Name]>
  ): Promise<ReturnType<TapRequests[Name]>> {
    return new Promise((resolve, reject) => {
      if (this.#state.kind === 'absent' || this.#state.kind === 'ended') throw new Error(this.#state.cause);
      const timeoutMs = REQUEST_TIMEOUT_MS + (BOOT_DEPENDENT_REQUESTS.has(name) ? MAX_BOOT_WAIT_MS : 0);
      const handleTimeout = (): void =>
        reject(new Error(`the tap request "${name}" timed out after ${timeoutMs} ms`));
      const timer = REQUESTS_WITHOUT_TIMEOUT.includes(name)
        ? undefined
        : setTimeout(handleTimeout, timeoutMs).unref();
      this.#socketListener
        ?.request(name, ...args)
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    });
  }

  close(cause: string): void {
    clearInterval(this.#heartbeatTimer);
    this.#socketListener?.close(cause);
    if (this.#state.kind !== 'ended') this.#setState({ kind: 'ended', cause });
    this.#handshake.resolve();
  }

  /** Commands and questions block on a stalled tap, so it is closed, unless the whole dsh is suspended or busy. */
  async #closeIfStillStalled(stalledState: TapState & { cause: string }): Promise<void> {
    await this.listener.ping();
    await sleep(BARRIER_TIMEOUT_MS, undefined, { ref: false });
    if (this.#state === stalledState) this.close(stalledState.cause);
  }

  #setState(state: TapState): void {
    clearTimeout(this.#stallTimer);
    if (state.kind === 'stalled')
      this.#stallTimer = setTimeout(() => this.#closeIfStillStalled(state), STALL_TIMEOUT_MS).unref();
    const previousState = this.#state;
    this.#state = state;
    this.listener.onStateChange(previousState);
  }
}
