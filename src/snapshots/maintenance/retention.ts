/** Deletes snapshots: those of a deleted session, those older than 30 days, and the oldest above the size limit. */

import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { tryStat } from '../../os/files.js';
import { readHistory, writeHistory } from '../history/file.js';
import { dropRecordsBefore, dropTurnsBefore, type HistoryState, listBlobIds } from '../history/state.js';
import { getHistoryFile, listHistoryFiles, listStores, SnapshotStore } from '../store/store.js';
import { deleteLegacySession, migrateLegacyStores } from './migration.js';

const DAY_MS = 24 * 60 * 60_000;
const RETENTION_MS = 30 * DAY_MS;
const MAX_TOTAL_BYTES = 2 * 2 ** 30;
// Shrinking below the limit keeps the next turn from triggering garbage collection again.
const TARGET_FRACTION = 0.75;

async function measureStoreSize(store: SnapshotStore): Promise<void> {
  const report = await store.git.run(['count-objects', '-v']);
  const objectSizes = [...report.matchAll(/^size.*: (\d+)/gm)].map(([, kib]) => Number(kib) * 1024);
  const files = [join(store.directory, 'index'), ...listHistoryFiles(store.directory)];
  const sizes = [...objectSizes, ...files.map((file) => tryStat(file)?.size ?? 0)];
  store.updateMetadata({ sizeBytes: sizes.reduce((sum, size) => sum + size) });
}

/** Deletes every object that neither the index nor a history references, and the store itself if it has no history. */
export async function collectGarbage(store: SnapshotStore): Promise<void> {
  const { git, directory, metadata } = store;
  const histories = listHistoryFiles(directory).map(readHistory);
  if (histories.length === 0) return store.delete();
  const openTrees = histories.flatMap(({ openWindow }) => openWindow?.baseline.tree ?? []);
  const lines = new Set([
    ...[metadata.tree ?? [], openTrees].flat().map((tree) => `040000 tree ${tree}\t${tree}`),
    ...histories.flatMap(listBlobIds).map((blob) => `100644 blob ${blob}\t${blob}`),
  ]);
  rmSync(join(directory, 'refs', 'kept.lock'), { force: true });
  await git.run(['update-ref', 'refs/kept', await git.readLine(['mktree', '-z'], { lines: [...lines] })]);
  await git.run(['repack', '-adqn', '--window=0', '--no-write-bitmap-index']);
  await git.run(['prune', '--expire=now']);
  // The baseline of an open window may still reference the ignored content.
  if (openTrees.length === 0) store.updateMetadata({ hasIgnoredContent: undefined });
  await measureStoreSize(store);
}

/** Applies `pruneHistory` to each history, deletes empty histories, and runs garbage collection. */
export async function pruneStore(
  store: SnapshotStore,
  pruneHistory: (history: HistoryState) => void,
): Promise<void> {
  for (const file of listHistoryFiles(store.directory)) {
    const history = readHistory(file);
    pruneHistory(history);
    const isEmpty = history.turns.length + history.operations.length === 0 && !history.openWindow;
    if (isEmpty) rmSync(file);
    else writeHistory(file, history);
  }
  await collectGarbage(store);
}

async function expireStore(store: SnapshotStore, now: number): Promise<void> {
  const cutoff = now - RETENTION_MS;
  // A store that is in daily use is pruned once a day.
  store.updateMetadata({ oldestAt: cutoff + DAY_MS });
  if ((store.metadata.scannedAt ?? 0) < cutoff) store.deleteIndex();
  await pruneStore(store, (history) => dropRecordsBefore(history, cutoff));
}

/** Skips a locked store, which is in use. A later call maintains it. */
async function withIdleStore(
  workspace: string,
  env: NodeJS.ProcessEnv,
  maintainStore: (store: SnapshotStore) => Promise<unknown>,
): Promise<void> {
  using store = await SnapshotStore.open(workspace, env, { timeoutMs: 1 }).catch(() => undefined);
  if (store) await maintainStore(store);
}

/** Migrates the stores of version 1, and deletes expired and ignored content. The caller must not hold a store lock. */
export async function maintainStores(env: NodeJS.ProcessEnv, now: number = Date.now()): Promise<void> {
  await migrateLegacyStores(env);
  for (const { metadata } of listStores(env)) {
    const isExpired = metadata.oldestAt < now - RETENTION_MS;
    if (isExpired || metadata.hasIgnoredContent)
      await withIdleStore(metadata.workspace, env, (store) =>
        isExpired ? expireStore(store, now) : collectGarbage(store),
      );
  }
}

/**
 * Evicts, in this order: garbage, the turns of other workspaces, and this workspace's older turns. It keeps the versions
 * that an operation has replaced, which may be the only copies.
 */
export async function enforceSizeLimit(
  store: SnapshotStore,
  maxBytes: number = MAX_TOTAL_BYTES,
): Promise<void> {
  const { env, directory } = store;
  const getTotalBytes = (): number =>
    listStores(env).reduce((sum, { metadata }) => sum + (metadata.sizeBytes ?? 0), 0);
  await measureStoreSize(store);
  if (getTotalBytes() <= maxBytes) return;
  const isWithinTarget = (): boolean => getTotalBytes() <= maxBytes * TARGET_FRACTION;
  await collectGarbage(store);
  const otherStores = listStores(env)
    .filter((summary) => summary.directory !== directory)
    .sort((left, right) => (left.metadata.scannedAt ?? 0) - (right.metadata.scannedAt ?? 0));
  for (const { metadata } of otherStores) {
    if (isWithinTarget()) return;
    await withIdleStore(metadata.workspace, env, (otherStore) => {
      otherStore.deleteIndex();
      return pruneStore(otherStore, (history) => dropTurnsBefore(history, Infinity));
    });
  }
  while (!isWithinTarget()) {
    const turns = listHistoryFiles(directory).flatMap((file) => readHistory(file).turns);
    const times = [...new Set(turns.map(({ endedAt }) => endedAt))].sort((left, right) => left - right);
    const cutoff = times[Math.ceil(times.length / 2)];
    if (cutoff === undefined) return;
    await pruneStore(store, (history) => dropTurnsBefore(history, cutoff));
  }
}

async function forEachStoreOfSession(
  sessionId: string,
  env: NodeJS.ProcessEnv,
  visitStore: (store: SnapshotStore, historyFile: string) => unknown,
): Promise<void> {
  for (const { directory, metadata } of listStores(env)) {
    const file = getHistoryFile(directory, sessionId);
    if (!existsSync(file)) continue;
    using store = await SnapshotStore.open(metadata.workspace, env);
    await visitStore(store, file);
  }
}

/** Deletes a session's history, and the objects that only it references. A store is deleted with its last session. */
export async function deleteSessionSnapshots(sessionId: string, env: NodeJS.ProcessEnv): Promise<void> {
  deleteLegacySession(sessionId, env);
  await migrateLegacyStores(env);
  await forEachStoreOfSession(sessionId, env, (store, file) => {
    rmSync(file, { force: true });
    return collectGarbage(store);
  });
}

/** Copies the history of session `sourceId` to session `forkId`. */
export async function copySessionSnapshots(
  sourceId: string,
  forkId: string,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  await migrateLegacyStores(env);
  await forEachStoreOfSession(sourceId, env, (store, file) =>
    writeHistory(getHistoryFile(store.directory, forkId), { ...readHistory(file), openWindow: undefined }),
  );
}
