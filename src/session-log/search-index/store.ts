/**
 * The index caches each log's text and usage in shards. A shard is replaced atomically, so readers need no lock. Results
 * never depend on it: a shard that is missing, corrupt or unwritable only causes its logs to be decoded again.
 */
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import pLimit from 'p-limit';
import { createYielder } from '../../os/async.js';
import { tryOrUndefined } from '../../os/try.js';
import { getSessionDirectoryName, listDirectory } from '../locate.js';
import type { CorruptLog, ScannedLog } from '../scan.js';
import { createEntry, decodeShard, encodeShard, FORMAT_VERSION, type IndexEntry } from './codec.js';
import { extractContent } from './extract.js';

export interface IndexOptions {
  /** The directory of the index. Without it, every call decodes every log. */
  indexDirectory?: string;
  /** Called for each corrupt or unreadable log. The readable part of a corrupt log is still used. */
  onCorrupt?(log: CorruptLog): void;
}

// A changed log rewrites one shard, and only one shard is in memory at a time.
const SHARD_NAMES = Array.from({ length: 32 }, (_, index) => `v${FORMAT_VERSION}-${index}.shard`);
const DECODE_CONCURRENCY = 4;
const SAVE_LOCK_TIMEOUT_MS = 250;

const getShardName = (directoryName: string): string =>
  SHARD_NAMES[crc32(directoryName) % SHARD_NAMES.length] as string;

/** The lock file is outside `indexDirectory`, so that the directory can be removed at any time. */
async function lockIndex(indexDirectory: string, timeoutMs?: number): Promise<Disposable> {
  const { acquireLock } = await import('../../os/lock.js');
  return acquireLock(`${indexDirectory}.lock`, { timeoutMs });
}

/** Removes all but `keptNames`, including the shards of other versions and the temporary file of a killed writer. */
function removeOtherFiles(indexDirectory: string, keptNames: string[]): void {
  for (const name of listDirectory(indexDirectory))
    if (!keptNames.includes(name)) rmSync(join(indexDirectory, name), { recursive: true, force: true });
}

async function saveShard(
  indexDirectory: string,
  name: string,
  entries: Map<string, IndexEntry>,
): Promise<void> {
  mkdirSync(indexDirectory, { recursive: true, mode: 0o700 });
  using _lock = await lockIndex(indexDirectory, SAVE_LOCK_TIMEOUT_MS);
  removeOtherFiles(indexDirectory, SHARD_NAMES);
  // Checked under the lock, so that a session that was deleted since its log was read is not written back.
  const bytes = encodeShard([...entries].filter(([path]) => existsSync(path)));
  const temporaryPath = join(indexDirectory, `${name}.new`);
  writeFileSync(temporaryPath, bytes, { mode: 0o600 });
  renameSync(temporaryPath, join(indexDirectory, name));
}

/** Calls `visit` with the current entry of each of `logs`, in no particular order, and updates the index. */
export async function visitIndexEntries(
  logs: ScannedLog[],
  { indexDirectory, onCorrupt }: IndexOptions,
  visit: (entry: IndexEntry, log: ScannedLog) => void,
): Promise<void> {
  const yieldIfDue = createYielder();
  const logsByShard = Map.groupBy(logs, ({ directoryName }) => getShardName(directoryName));
  for (const name of SHARD_NAMES) {
    const entries =
      (indexDirectory && tryOrUndefined(() => decodeShard(readFileSync(join(indexDirectory, name))))) ||
      new Map<string, IndexEntry>();
    const shardLogs = logsByShard.get(name) ?? [];
    const changedLogs = shardLogs.filter(
      (log) => entries.get(log.file.path)?.fingerprint !== log.fingerprint,
    );
    await pLimit(DECODE_CONCURRENCY).map(changedLogs, async ({ file, fingerprint }) => {
      const content = await extractContent(file, yieldIfDue).catch(() => undefined);
      if (content) entries.set(file.path, createEntry(fingerprint, content));
      else entries.delete(file.path);
    });
    const unvisitedPaths = new Set(entries.keys());
    for (const log of shardLogs) {
      const { path } = log.file;
      const entry = entries.get(path);
      unvisitedPaths.delete(path);
      if (entry ? entry.isCorrupt : existsSync(path)) onCorrupt?.({ path, updatedAt: log.updatedAt });
      if (entry) visit(entry, log);
    }
    const isDirty = changedLogs.length > 0 || unvisitedPaths.values().some((path) => !existsSync(path));
    if (indexDirectory && isDirty) await saveShard(indexDirectory, name, entries).catch(() => {});
    await yieldIfDue();
  }
}

/** Removes every file that can contain the session's text. The session's log must already be deleted. */
export async function deleteFromIndex(indexDirectory: string, sessionId: string): Promise<void> {
  if (!existsSync(indexDirectory)) return;
  using _lock = await lockIndex(indexDirectory);
  const shardName = getShardName(getSessionDirectoryName(sessionId));
  removeOtherFiles(
    indexDirectory,
    SHARD_NAMES.filter((name) => name !== shardName),
  );
}
