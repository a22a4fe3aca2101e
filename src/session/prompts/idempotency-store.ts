/** Stores the ids and idempotency keys of a session's submitted prompts: one JSON line each, without the text. */

import { hash } from 'node:crypto';
import { appendFileSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { SessionEvent } from '../../mapper/events.js';
import { parseJsonLines } from '../../os/files.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';
import { createInternalError, createInvalidParamsError } from '../../transport/json-rpc.js';

const FORMAT_VERSION = 1;
const MAX_KEY_CHARS = 255;

interface IdempotencyRecord {
  /** The id that the sender received. */
  messageId: string;
  /** The id of the same message in dsh's log. */
  logId?: string;
  key?: string;
}

/** A submission that is not stored yet. Until `reject` is called, a repetition of `key` shares its `promise`. */
export interface KeyReservation {
  key: string | undefined;
  /** Resolves with the message id. */
  promise: Promise<string>;
  resolve(): void;
  reject(error: unknown): void;
  persist(logId?: string): void;
}

// The line break precedes the record, so that a truncated line cannot corrupt the next one.
const encodeRecord = ({ messageId, logId, key }: IdempotencyRecord): string =>
  `\n${JSON.stringify({ version: FORMAT_VERSION, id: messageId, logId, key })}`;

function decodeRecords(text: string, path: string): IdempotencyRecord[] {
  const rows = parseJsonLines<{ version: number; id: unknown; logId?: string; key?: string }>(text);
  return rows.flatMap(({ version, id, logId, key }) => {
    if (version > FORMAT_VERSION)
      throw createInternalError(
        `${path} has format version ${version}; the highest supported version is ${FORMAT_VERSION}.\nUpgrade hnx-tap.`,
      );
    return typeof id === 'string' ? { messageId: id, logId, key } : [];
  });
}

export class IdempotencyStore {
  readonly #path: string;
  #messageIdsByKey: Map<string, string | Promise<string>> | undefined;

  constructor(sessionId: string, env: NodeJS.ProcessEnv) {
    this.#path = join(hnxHome(env), 'prompts', `${hash('sha256', sessionId).slice(0, 32)}.jsonl`);
  }

  /** Returns the id of the message that has used `key`. Throws if `key` is invalid. */
  findMessageId(key: string): string | Promise<string> | undefined {
    if (typeof key !== 'string' || !key || !Iterator.from(key).drop(MAX_KEY_CHARS).next().done)
      throw createInvalidParamsError(`idempotencyKey must be a string of 1 to ${MAX_KEY_CHARS} characters.`);
    return this.#loadKeys().get(key);
  }

  reserveKey(key: string | undefined, messageId: string): KeyReservation {
    const { promise, resolve, reject } = Promise.withResolvers<string>();
    if (key !== undefined) this.#loadKeys().set(key, promise);
    return {
      key,
      promise,
      resolve: () => resolve(messageId),
      reject: (error) => {
        if (key !== undefined) this.#loadKeys().delete(key);
        reject(error);
      },
      persist: (logId) => this.#appendRecord({ messageId, logId, key }),
    };
  }

  /** Stores `key` for a message that is not a prompt. Resolves with the id of the first message that used `key`. */
  async claimKey(key: string, messageId: string): Promise<string> {
    const existingId = this.findMessageId(key);
    if (existingId) return existingId;
    this.#appendRecord({ messageId, key });
    return this.#loadKeys().getOrInsert(key, messageId);
  }

  /** Replaces the log ids of the `user` events in `history` with the ids that their senders received. */
  restoreMessageIds(history: SessionEvent[]): SessionEvent[] {
    if (history.length === 0) return history;
    // The history is complete without the ids, and the next prompt with a key reports the error.
    const records = tryOrUndefined(() => this.readRecords()) ?? [];
    const messageIds = new Map(records.map(({ logId, messageId }) => [logId, messageId]));
    return history.map((event) =>
      event.type === 'user' ? { ...event, id: messageIds.get(event.id) ?? event.id } : event,
    );
  }

  readRecords(): IdempotencyRecord[] {
    return existsSync(this.#path) ? decodeRecords(readFileSync(this.#path, 'utf8'), this.#path) : [];
  }

  deleteFile(): void {
    rmSync(this.#path, { force: true });
  }

  #loadKeys(): Map<string, string | Promise<string>> {
    this.#messageIdsByKey ??= new Map(
      this.readRecords().flatMap(({ key, messageId }) => (key === undefined ? [] : [[key, messageId]])),
    );
    return this.#messageIdsByKey;
  }

  #appendRecord(record: IdempotencyRecord): void {
    openPrivateDirectory(dirname(this.#path));
    appendFileSync(this.#path, encodeRecord(record), { mode: 0o600 });
  }
}
