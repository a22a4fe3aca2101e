import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { logWarning } from './errors.js';
import { hashValues } from './json.js';

/** Converts between a record in memory and its file format, so that renaming a field cannot change the format. */
export interface RecordCodec<Item, Stored = unknown> {
  encode(record: Item): Stored;
  /** `stored` is unvalidated JSON. Returns undefined if it is not a valid record. */
  decode(stored: Stored): Item | undefined;
}

/** Stores one session's records as one JSON file each in `~/.hnx/claw/<kind>`, where the sandbox cannot write. */
export class RecordStore<Item extends { id: string; createdAt: number }> {
  readonly #directory: string;

  constructor(
    kind: 'delegation' | 'closeout',
    sessionId: string,
    readonly codec: RecordCodec<Item>,
  ) {
    // Not under ~/.claw: claw treats any directory that contains `.claw` as a project, including the home directory.
    const hnxHome = process.env.HNX_HOME || join(homedir(), '.hnx');
    this.#directory = join(hnxHome, 'claw', kind, hashValues(sessionId));
  }

  /** Returns the records, oldest first. Skips an invalid file with a warning. */
  loadAll(): Item[] {
    return (existsSync(this.#directory) ? readdirSync(this.#directory) : [])
      .filter((name) => name.endsWith('.json'))
      .flatMap((name) => this.#readRecord(join(this.#directory, name)))
      .sort((a, b) => a.createdAt - b.createdAt);
  }

  save(record: Item): void {
    const file = this.#getPath(record);
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.new`, JSON.stringify(this.codec.encode(record)), { mode: 0o600 });
    renameSync(`${file}.new`, file);
  }

  remove(record: Item): void {
    rmSync(this.#getPath(record), { force: true });
  }

  #getPath({ id }: Item): string {
    return join(this.#directory, `${id}.json`);
  }

  #readRecord(file: string): Item[] {
    try {
      const record = this.codec.decode(JSON.parse(readFileSync(file, 'utf8')));
      if (!record) throw new Error('a required field is missing, or the format version is unsupported');
      return [record];
    } catch (error) {
      logWarning(`skipping the record ${file}`, error);
      return [];
    }
  }
}
