import type { Socket } from 'node:net';
import { type Listener, listenAtEndpoint, readFrames } from './admission.js';
import { encodeFrame, FrameError } from './codec.js';
import { type Endpoint, getTapVariables, openEndpoint, type TapVariables } from './endpoint.js';
import type { Ask, LogHeader, SessionRecord, TapRecord, TapRequests } from './records.js';

const ACKNOWLEDGE_EVERY_BYTES = 16 * 1024;

export interface TapListenerEvents {
  record(session: LogHeader, record: SessionRecord): void;
  /** The plugin has connected or reconnected, and is authenticated. */
  up?(): void;
  /** The socket has disconnected. The plugin reconnects unless `final` is true. */
  down?(cause: string, final: boolean): void;
  /** Respond with the `answer` request and the same `id`. */
  ask?(id: number, ask: Ask): void;
  withdraw?(id: number): void;
}

interface PendingRequest {
  frame: Buffer;
  resolve(value: never): void;
  reject(error: Error): void;
}

/** The receiving end of one plugin's tap. */
export class TapListener {
  /** The variables to add to dsh's environment. None of them is secret. */
  readonly env: TapVariables;
  readonly #listener: Listener;
  #socket: Socket | undefined;
  #endCause: string | undefined;
  #receivedCount = 0;
  #lastRequestId = 0;
  readonly #sessions = new Map<number, LogHeader>();
  readonly #pendingRequests = new Map<number, PendingRequest>();

  constructor(
    endpoint: Endpoint,
    private readonly events: TapListenerEvents,
  ) {
    this.env = getTapVariables(endpoint);
    this.#listener = listenAtEndpoint(endpoint, (socket) => this.#attachSocket(socket));
  }

  static async open(runDir: string, events: TapListenerEvents): Promise<TapListener> {
    return new TapListener(await openEndpoint(runDir), events);
  }

  /** The plugin runs the request once, even across reconnections. While it is disconnected, the request is queued. */
  request<Name extends keyof TapRequests>(
    name: Name,
    ...args: Parameters<TapRequests[Name]>
  ): Promise<ReturnType<TapRequests[Name]>> {
    return new Promise((resolve, reject) => {
      if (this.#endCause) throw new Error(`the tap has ended: ${this.#endCause}`);
      const frame = encodeFrame(['request', ++this.#lastRequestId, name, args]);
      this.#pendingRequests.set(this.#lastRequestId, { frame, resolve, reject });
      // Corking sends the requests of one tick in one write.
      const socket = this.#socket;
      socket?.cork();
      socket?.write(frame);
      process.nextTick(() => socket?.uncork());
    });
  }

  close(cause = 'the listener was closed'): void {
    if (this.#endCause) return;
    this.#endCause = cause;
    this.#listener.close();
    this.#socket?.end(encodeFrame(['bye'])).destroySoon();
    this.#socket = undefined;
    for (const { reject } of this.#pendingRequests.values()) reject(new Error(`the tap has ended: ${cause}`));
    this.#pendingRequests.clear();
  }

  #endTap(cause: string): void {
    this.close(cause);
    this.events.down?.(cause, true);
  }

  #attachSocket(socket: Socket): void {
    // The plugin can detect a disconnection, and reconnect, before the old socket closes here.
    this.#socket?.destroy();
    this.#socket = socket;
    let acknowledgedBytes = 0;
    readFrames(socket, ([first, records]) => {
      if (this.#socket !== socket) return;
      if (first === 'bye') return this.#endTap(String(records));
      this.#receiveRecords(first, records);
      if (socket.bytesRead - acknowledgedBytes < ACKNOWLEDGE_EVERY_BYTES) return;
      acknowledgedBytes = socket.bytesRead;
      // Later frames of the same read are counted in `bytesRead`, so the acknowledgement waits for them.
      queueMicrotask(() => socket.write(encodeFrame(['ack', this.#receivedCount])));
    });
    socket.on('error', (error: NodeJS.ErrnoException) => {
      // An error without `syscall` comes from an invalid frame, which a reconnection would send again.
      if (this.#socket === socket && !error.syscall) this.#endTap(error.message);
    });
    socket.on('close', () => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      this.events.down?.('the socket disconnected', false);
    });
    for (const { frame } of this.#pendingRequests.values()) socket.write(frame);
    this.events.up?.();
  }

  #receiveRecords(firstNumber: unknown, records: unknown): void {
    if (typeof firstNumber !== 'number' || firstNumber > this.#receivedCount + 1 || !Array.isArray(records)) {
      throw new FrameError('FRAME_MALFORMED', `a frame does not follow record ${this.#receivedCount}`);
    }
    // After a reconnection, the dialer resends all unacknowledged records.
    for (let index = this.#receivedCount + 1 - firstNumber; index < records.length; index++) {
      this.#receivedCount++;
      this.#dispatchRecord(records[index]);
    }
  }

  #dispatchRecord(record: TapRecord): void {
    switch (record[0]) {
      case 'session':
        this.#sessions.set(record[1], record[2]);
        break;
      case 'reply': {
        const pending = this.#pendingRequests.get(record[1]);
        this.#pendingRequests.delete(record[1]);
        if (record[3] === undefined) pending?.resolve(record[2] as never);
        else pending?.reject(new Error(record[3]));
        break;
      }
      case 'ask':
        this.events.ask?.(record[1], record[2]);
        break;
      case 'withdraw':
        this.events.withdraw?.(record[1]);
        break;
      default: {
        const session = this.#sessions.get(record[1]);
        if (!session)
          throw new FrameError('FRAME_MALFORMED', `a record refers to unknown session slot ${record[1]}`);
        this.events.record(session, record);
      }
    }
  }
}
