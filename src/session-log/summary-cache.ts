import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { readJsonFile } from '../os/files.js';
import { tryOrUndefined } from '../os/try.js';
import type { LogSummary } from './summary.js';
import { type CacheEntry, decodeCache, encodeCache } from './summary-codec.js';

/**
 * Persists summaries, so that only modified logs are decoded. The cache is optional: a file that is missing, unwritable
 * or corrupted by concurrent writers is treated as empty.
 */
export class SummaryCache {
  readonly #file: string;
  readonly #entries: Map<string, CacheEntry>;
  #isDirty = false;

  constructor(file: string) {
    this.#file = file;
    this.#entries = decodeCache(readJsonFile(file));
  }

  get(path: string, fingerprint: string): LogSummary | undefined {
    const entry = this.#entries.get(path);
    return entry?.fingerprint === fingerprint ? entry.summary : undefined;
  }

  set(path: string, fingerprint: string, summary: LogSummary): void {
    this.#entries.set(path, { fingerprint, summary });
    this.#isDirty = true;
  }

  /** Deletes the entries that are not in `paths`, so that the title of a deleted session is not retained. */
  retainPaths(paths: Set<string>): void {
    for (const path of this.#entries.keys()) if (!paths.has(path)) this.#isDirty = this.#entries.delete(path);
  }

  deleteSession(sessionId: string): void {
    for (const [path, { summary }] of this.#entries)
      if (summary.kind === 'listed' && summary.sessionId === sessionId)
        this.#isDirty = this.#entries.delete(path);
  }

  save(): void {
    if (!this.#isDirty) return;
    const text = encodeCache(this.#entries);
    tryOrUndefined(() => {
      mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
      writeFileSync(this.#file, text, { mode: 0o600 });
    });
  }
}
