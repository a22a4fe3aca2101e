import type { Socket } from 'node:net';
import { AdmissionError, dial, readFrames } from './admission.js';
import { Backlog, type BacklogLimits } from './backlog.js';
import { encodeFrame } from './codec.js';
import type { TapHandlers, TapRecord } from './records.js';

const MAX_DIAL_ATTEMPTS = 10;
// Text that arrives within this interval after a frame is part of a burst, and is batched to save writes.
const BURST_INTERVAL_MS = 1;
// dsh takes about 0.1 ms per delta, so a normal stream stays below this rate.
const MAX_FRAMES_PER_MS = 16;
const MAX_UNACKNOWLEDGED_BYTES = 8 * 1024 * 1024;

export interface TapDialerOptions {
  /** If unset, records are buffered until `dial` is called. */
  address?: string;
  runDir: string;
  handlers?: Partial<TapHandlers>;
  /** Called once, when the dialer has stopped permanently. */
  onStop?(): void;
  limits?: BacklogLimits;
  /** The delay after the first failed connection attempt. It doubles with each failure, up to 100 times this value. */
  backoffMs?: number;
}

type State =
  | { kind: 'undialled' }
  | { kind: 'dialling'; controller: AbortController }
  | { kind: 'backoff'; timer: NodeJS.Timeout }
  | { kind: 'connected'; socket: Socket }
  | { kind: 'stopped' };

/** The sending end of a tap. It delivers each record once and in order across reconnections, and never throws. */
export class TapDialer {
  #state: State = { kind: 'undialled' };
  #address = '';
  #backlog: Backlog;
  #isFlushScheduled = false;
  /** True if a record has been queued since the end of the last tick. */
  #hasNewRecords = false;
  #hasRequestedEarlyFlush = false;
  #lastFlushTime = 0;
  /** The number of ticks that have sent a frame during the millisecond `ms`. */
  #frameRate = { ms: 0, frameCount: 0 };
  #lastRequestId = 0;

  constructor(private readonly options: TapDialerOptions) {
    this.#backlog = new Backlog(options.limits);
    if (options.address) this.dial(options.address);
  }

  dial(address: string): void {
    this.#address = address;
    void this.#dial(1);
  }

  get isUndialled(): boolean {
    return this.#state.kind === 'undialled';
  }

  get stopped(): boolean {
    return this.#state.kind === 'stopped';
  }

  /** True if a record cannot be sent now, because the listener is disconnected or applies backpressure. */
  get isBehind(): boolean {
    const state = this.#state;
    return (
      state.kind !== 'connected' ||
      state.socket.writableNeedDrain ||
      this.#backlog.sentBytes > MAX_UNACKNOWLEDGED_BYTES
    );
  }

  /** Queues `record`, which the dialer may mutate. The records of one tick are sent in one frame. */
  send(record: TapRecord): void {
    if (this.stopped) return;
    this.#backlog.add(record);
    this.#hasNewRecords = true;
    if (this.#isFlushScheduled) return;
    this.#isFlushScheduled = true;
    setImmediate(this.#handleTickEnd);
  }

  /**
   * Call after `send` to flush immediately, since dsh's tick can last for milliseconds. Flushes at most once per tick,
   * and never during a burst.
   */
  hurry(): void {
    if (this.#hasRequestedEarlyFlush) return;
    this.#hasRequestedEarlyFlush = true;
    if (performance.now() - this.#lastFlushTime >= BURST_INTERVAL_MS) this.flush();
  }

  /** Flushes the queue if possible, sends `reason` in a `bye` frame, and stops permanently. */
  close(reason = 'dsh unloaded the plugin'): void {
    this.flush();
    this.#stop(reason);
  }

  #stop(reason?: string): void {
    const state = this.#state;
    if (state.kind === 'stopped') return;
    this.#state = { kind: 'stopped' };
    this.#backlog = new Backlog();
    if (state.kind === 'dialling') state.controller.abort();
    else if (state.kind === 'backoff') clearTimeout(state.timer);
    else if (state.kind === 'connected') state.socket.end(encodeFrame(['bye', reason]));
    this.options.onStop?.();
  }

  /** Above `MAX_FRAMES_PER_MS`, the flush is deferred until a tick adds no record or the next millisecond starts. */
  readonly #handleTickEnd = (): void => {
    const ms = Math.floor(performance.now());
    if (ms !== this.#frameRate.ms) this.#frameRate = { ms, frameCount: 0 };
    const shouldDefer = this.#hasNewRecords && this.#frameRate.frameCount >= MAX_FRAMES_PER_MS;
    this.#hasNewRecords = false;
    if (shouldDefer) return void setImmediate(this.#handleTickEnd);
    this.#frameRate.frameCount++;
    this.#isFlushScheduled = false;
    this.#hasRequestedEarlyFlush = false;
    this.flush();
    this.#lastFlushTime = performance.now();
  };

  /** Sends the queued records now, unless `isBehind` is true. */
  readonly flush = (): void => {
    const state = this.#state;
    try {
      if (state.kind !== 'connected' || this.isBehind) this.#backlog.checkCapacity();
      else for (const frame of this.#backlog.takeFrames()) state.socket.write(frame);
    } catch (error) {
      // Skipping a record would corrupt the text. Once the tap stops, the host falls back to another source.
      this.#stop((error as Error).message);
    }
  };

  async #dial(attempt: number): Promise<void> {
    const { runDir, backoffMs = 20 } = this.options;
    const controller = new AbortController();
    this.#state = { kind: 'dialling', controller };
    try {
      const socket = await dial({ address: this.#address, runDir, signal: controller.signal, unref: true });
      if (!this.stopped) this.#attachSocket(socket);
    } catch (error) {
      if (this.stopped || error instanceof AdmissionError || attempt >= MAX_DIAL_ATTEMPTS)
        return this.#stop();
      const delay = backoffMs * Math.min(2 ** (attempt - 1), 100);
      this.#state = { kind: 'backoff', timer: setTimeout(() => this.#dial(attempt + 1), delay).unref() };
    }
  }

  #attachSocket(socket: Socket): void {
    this.#state = { kind: 'connected', socket };
    socket.on('drain', this.flush).on('close', () => this.stopped || this.#dial(1));
    readFrames(socket, ([kind, number, name, args]) => {
      if (kind === 'request')
        return void this.#serveRequest(number as number, name as string, args as unknown[]);
      // The listener sends `bye` after an invalid frame, which a reconnection would send again.
      if (kind !== 'ack') return this.#stop('the listener closed the connection');
      this.#backlog.acknowledge(number as number);
      this.flush();
    });
    for (const frame of this.#backlog.getUnacknowledgedFrames()) socket.write(frame);
    this.flush();
  }

  async #serveRequest(id: number, name: string, args: unknown[]): Promise<void> {
    // After a reconnection, the listener resends the requests that have no reply.
    if (id <= this.#lastRequestId) return;
    this.#lastRequestId = id;
    const handlers: Record<string, unknown> = { sync: () => null, ...this.options.handlers };
    try {
      if (!Object.hasOwn(handlers, name)) throw new Error(`the plugin has no request named ${name}`);
      this.send(['reply', id, (await (handlers[name] as (...args: unknown[]) => unknown)(...args)) ?? null]);
    } catch (error) {
      this.send(['reply', id, null, error instanceof Error ? error.message : 'the request failed']);
    }
  }
}
