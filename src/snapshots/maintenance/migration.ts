/** Imports each store of format version 1, except for content that git ignores, and then deletes the old store. */
import { existsSync, rmdirSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { readJsonFile, tryStat } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { Disk } from '../disk.js';
import { readHistory, writeHistory } from '../history/file.js';
import { removeIgnoredChanges } from '../history/ignored-content.js';
import { type HistoryState, listBlobIds, listStoredChanges } from '../history/state.js';
import { filterIgnored } from '../scan/ignore-rules.js';
import {
  getHistoryFile,
  getSnapshotsDirectory,
  hashKey,
  listHistoryFiles,
  listPaths,
  SnapshotStore,
} from '../store/store.js';
import { readLegacyHistory } from './legacy-history.js';

// hnx-tap 0.2 updates the mtime of its lock file every 5 s while it holds the lock.
const LEGACY_LOCK_STALE_MS = 60_000;
const getLegacyDirectory = (env: NodeJS.ProcessEnv): string => join(getSnapshotsDirectory(env), 'v1');

/** Skips duplicates: hnx-tap 0.2 may have kept writing after an earlier import, and an interrupted import is repeated. */
function appendHistory(existing: HistoryState, imported: HistoryState): HistoryState {
  const turnIds = new Set(existing.turns.map(({ id }) => id));
  const operationTimes = new Set(existing.operations.map(({ startedAt }) => startedAt));
  const newOperations = imported.operations
    .filter(({ startedAt }) => !operationTimes.has(startedAt))
    .map((operation, index) => {
      const number = existing.operationCount + index + 1;
      return { ...operation, number, groupNumber: number };
    });
  const turns = [...existing.turns, ...imported.turns.filter(({ id }) => !turnIds.has(id))];
  return {
    ...existing,
    turns: turns.sort((left, right) => left.startedAt - right.startedAt),
    operations: [...existing.operations, ...newOperations],
    operationCount: existing.operationCount + newOperations.length,
    migratedAt: imported.migratedAt,
  };
}

async function importHistories(store: SnapshotStore, legacyDirectory: string): Promise<void> {
  const histories = listHistoryFiles(legacyDirectory).map((file) => ({
    file: join(store.directory, 'sessions', basename(file)),
    history: readLegacyHistory(file),
  }));
  const paths = new Set(
    histories.flatMap(({ history }) => listStoredChanges(history).map(({ path }) => path)),
  );
  const disk = new Disk(store.workspace);
  const ignoredPaths = await filterIgnored(store, paths);
  for (const { history } of histories) {
    removeIgnoredChanges(history, ignoredPaths, { keepsOnlyCopies: false });
    // Version 1 did not record whether an omitted path was deleted.
    for (const omission of history.turns.flatMap(({ omissions }) => omissions))
      omission.isDeleted ||= omission.reason !== 'outside' && !tryOrUndefined(() => disk.stat(omission.path));
  }

  const blobIds = new Set(histories.flatMap(({ history }) => listBlobIds(history)));
  await store.git.run(
    ['pack-objects', '--quiet', '--window=0', join(store.directory, 'objects', 'pack', 'pack')],
    {
      input: Buffer.from([...blobIds].map((id) => `${id}\n`).join('')),
      env: { GIT_DIR: legacyDirectory },
    },
  );
  const times = histories.flatMap(({ history }) => history.turns.map(({ endedAt }) => endedAt));
  store.updateMetadata({
    oldestAt: times.reduce((min, time) => Math.min(min, time), store.metadata.oldestAt),
  });
  for (const { file, history } of histories)
    writeHistory(file, appendHistory(readHistory(file), history), true);
}

async function migrateStore(legacyDirectory: string, env: NodeJS.ProcessEnv): Promise<void> {
  const lockFile = `${legacyDirectory}.lock`;
  const lockStats = tryStat(lockFile);
  if (lockStats?.size && Date.now() - lockStats.mtimeMs < LEGACY_LOCK_STALE_MS) return;
  const metadataFile = join(legacyDirectory, 'facts.json');
  const workspace = readJsonFile<{ workspace: string }>(metadataFile)?.workspace;
  if (workspace && listHistoryFiles(legacyDirectory).length > 0) {
    using store = await SnapshotStore.open(workspace, env);
    // Another process may have migrated it while this one waited for the lock.
    if (existsSync(metadataFile)) await importHistories(store, legacyDirectory);
    rmSync(metadataFile, { force: true });
  }
  await rm(legacyDirectory, { recursive: true, force: true });
  rmSync(lockFile, { force: true });
}

/** Migrates the store of `workspace`. The caller must not hold a store lock. */
export async function migrateLegacyStore(workspace: string, env: NodeJS.ProcessEnv): Promise<void> {
  const legacyDirectory = join(getLegacyDirectory(env), hashKey(workspace));
  if (existsSync(legacyDirectory)) await migrateStore(legacyDirectory, env);
}

/** A store whose migration fails is left in place, and does not block the others. */
export async function migrateLegacyStores(env: NodeJS.ProcessEnv): Promise<void> {
  for (const path of listPaths(getLegacyDirectory(env)))
    await migrateStore(path.replace(/\.lock$/, ''), env).catch(() => {});
  tryOrUndefined(() => rmdirSync(getLegacyDirectory(env)));
}

export function deleteLegacySession(sessionId: string, env: NodeJS.ProcessEnv): void {
  for (const path of listPaths(getLegacyDirectory(env)))
    tryOrUndefined(() => rmSync(getHistoryFile(path, sessionId), { force: true }));
}
