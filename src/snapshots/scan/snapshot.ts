/** Takes a snapshot: updates the store's index, and writes it as a tree. */

import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Disk } from '../disk.js';
import { type SnapshotStore, SnapshotsUnavailableError } from '../store/store.js';
import { getStamp, IndexUpdate, RECENT_CHANGE_MS, WorkspaceTooLargeError } from './index-update.js';
import { type Branches, readBranches } from './repository.js';

// Detecting an oversized workspace takes seconds, so the result is cached.
const TOO_LARGE_RECHECK_MS = 10 * 60_000;
const MAX_ATTEMPTS = 3;

export interface Snapshot {
  tree: string;
  /** When the scan started. */
  startedAt: number;
  branches: Branches;
}

async function writeTree(store: SnapshotStore, update: IndexUpdate, startedAt: number): Promise<string> {
  const tree = await store.git.readLine(['write-tree']);
  const [disk, stamps] = [new Disk(store.workspace), new Map<string, string>()];
  const recentSince = startedAt - RECENT_CHANGE_MS;
  // An unchanged file stays in `recentFiles` until its ctime is older than RECENT_CHANGE_MS.
  for (const [path, stamp] of store.metadata.recentFiles)
    if (Number(stamp.split('-')[2]) > recentSince && disk.stat(path)?.isFile()) stamps.set(path, stamp);
  for (const [path, stats] of update.files)
    if (stats.ctimeMs > recentSince) stamps.set(path, getStamp(stats));
  store.updateMetadata({ tree, scannedAt: startedAt, recentFiles: [...stamps] });
  return tree;
}

type IgnoredPathsHandler = (paths: ReadonlySet<string>) => void;

async function scanWorkspace(store: SnapshotStore, onIgnoredPaths: IgnoredPathsHandler): Promise<Snapshot> {
  const [startedAt, update] = [Date.now(), new IndexUpdate(store)];
  await update.run();
  const tree = store.metadata.tree ?? (await writeTree(store, update, startedAt));
  if (update.hasDroppedContent) store.updateMetadata({ hasIgnoredContent: true });
  onIgnoredPaths(update.ignoredPaths);
  return { tree, startedAt, branches: await readBranches(store, update.repositoryPaths) };
}

/** `onIgnoredPaths` receives the paths that have become ignored since the previous snapshot. */
export async function takeSnapshot(
  store: SnapshotStore,
  onIgnoredPaths: IgnoredPathsHandler,
): Promise<Snapshot> {
  if (Date.now() < (store.metadata.tooLargeUntil ?? 0)) throw new WorkspaceTooLargeError();
  for (let attempt = 1; ; attempt++) {
    // The store is locked, so an existing index.lock belongs to a killed git process.
    rmSync(join(store.directory, 'index.lock'), { force: true });
    try {
      return await scanWorkspace(store, onIgnoredPaths);
    } catch (error) {
      const isTooLarge = error instanceof WorkspaceTooLargeError;
      if (isTooLarge) store.updateMetadata({ tooLargeUntil: Date.now() + TOO_LARGE_RECHECK_MS });
      // The first failure is most likely a file that changed while git read it, and the second may be a corrupt index.
      // The index of an oversized workspace contains directories that the user is likely to ignore next.
      if (isTooLarge || attempt === 2) store.deleteIndex();
      if (error instanceof SnapshotsUnavailableError || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}
