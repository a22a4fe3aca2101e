import { closeSync, constants, openSync, statSync, writeSync } from 'node:fs';
import { resolve } from 'node:path';
import type { SessionEvent } from '../mapper/events.js';
import type { RpcMessage } from '../transport/json-rpc.js';
import type { SessionRecord } from '../transport/records.js';

/** A trace file that both a client and the daemon can append to. */
export interface TraceFile {
  path: string;
  /** The epoch ms that the `ms` field of each line is relative to. */
  startedAt: number;
}

const getEpochMs = (): number => performance.timeOrigin + performance.now();

/** True if the daemon can write to `path` for a client. A pipe could block, and `/dev/stderr` would be the daemon's. */
export const canShareTrace = (path: string): boolean =>
  !/^\/(dev|proc)\//.test(path) && (statSync(path, { throwIfNoEntry: false })?.isFile() ?? true);

/** A log for bug reports, with message types, sizes and times. It contains no text from a user, a model or a tool. */
export class Trace {
  #descriptor: number | undefined;

  constructor(
    readonly file: TraceFile,
    flags: number = constants.O_NONBLOCK ?? 0,
  ) {
    try {
      this.#descriptor = openSync(file.path, constants.O_WRONLY | constants.O_APPEND | flags, 0o600);
    } catch (error) {
      throw new Error(
        `cannot write the trace (${(error as Error).message}). Pass --trace a file in a writable directory.`,
      );
    }
  }

  static create(path: string): Trace {
    return new Trace({ path: resolve(path), startedAt: getEpochMs() }, constants.O_CREAT | constants.O_TRUNC);
  }

  writeMessage(
    stream: 'to-dsh' | 'from-dsh' | 'to-client' | 'from-client',
    { id, method, params, error }: RpcMessage,
  ): void {
    const { sessionId, update } = (params ?? {}) as {
      sessionId?: string;
      update?: { sessionUpdate?: string };
    };
    this.#writeLine({
      stream,
      id,
      method,
      session: sessionId,
      update: update?.sessionUpdate,
      error: error?.code,
    });
  }

  writeRecord(session: string, record: SessionRecord): void {
    const chars = record[0] === 'text' || record[0] === 'thought' ? record[3].length : undefined;
    const event = record[0] === 'event' ? record[2] : undefined;
    this.#writeLine({ stream: 'tap', session, kind: event?.type ?? record[0], seq: event?.seq, chars });
  }

  writeEvent(session: string, event: SessionEvent): void {
    const chars = 'text' in event ? event.text.length : undefined;
    const source = event.type === 'source' ? event.source : undefined;
    this.#writeLine({ stream: 'event', session, kind: event.type, chars, source });
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #writeLine(fields: object): void {
    if (this.#descriptor === undefined) return;
    const ms = Math.round((getEpochMs() - this.file.startedAt) * 100) / 100;
    try {
      writeSync(this.#descriptor, `${JSON.stringify({ ms, ...fields })}\n`);
    } catch {
      // A write error, such as a full disk, must not fail the session.
      this.close();
    }
  }
}
