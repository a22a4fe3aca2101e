/** Writes merged changes to the user's checkout. Each file is replaced by a rename, so it is never partly written. */
import { chmodSync, fsyncSync, mkdirSync, renameSync, rmdirSync, rmSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { withFile } from '../os/files.js';
import { tryOrUndefined } from '../os/try.js';
import { WORKTREES_PATH } from '../os/worktree-paths.js';
import { Disk, getMode } from '../snapshots/disk.js';
import {
  decodePath,
  getBaseName,
  getParentPath,
  joinPath,
  listSelfAndAncestors,
} from '../snapshots/paths.js';
import { getStamp } from '../snapshots/scan/index-update.js';
import { foldPath } from '../snapshots/scan/name-aliases.js';
import { openWorktreesDirectory } from './create.js';
import { isAbsent, type TaskStore, type TreeChange } from './store.js';

const listDeletedPaths = (changes: TreeChange[]): string[] =>
  changes.filter(({ to }) => isAbsent(to)).map(({ path }) => path);

/** Returns the paths of `changes` whose write would replace something that the merge has not read. */
export function findObstructedPaths(checkout: string, changes: TreeChange[]): string[] {
  const disk = new Disk(checkout);
  const deletedPaths = new Set(listDeletedPaths(changes));
  const foldedDeletedPaths = new Set(deletedPaths.values().map(foldPath));
  const isVacated = (path: string): boolean =>
    disk.isDirectory(path)
      ? disk.listNames(path)?.every((name) => isVacated(joinPath(path, name))) === true
      : !disk.stat(path) ||
        deletedPaths.has(path) ||
        (foldedDeletedPaths.has(foldPath(path)) &&
          !disk.listNames(getParentPath(path))?.includes(getBaseName(path)));
  const isObstructed = ({ path, from }: TreeChange): boolean =>
    listSelfAndAncestors(path).some((ancestor) => foldPath(ancestor) === foldPath(WORKTREES_PATH)) ||
    (isAbsent(from) &&
      (!isVacated(path) ||
        listSelfAndAncestors(getParentPath(path)).some(
          (parent) => !disk.isDirectory(parent) && !isVacated(parent),
        )));
  return changes.filter(isObstructed).map(({ path }) => path);
}

/** Returns a value for each of `paths` that changes whenever that file changes. */
export function readStamps(checkout: string, paths: Iterable<string>): Map<string, string> {
  const [disk, stamps] = [new Disk(checkout, { exactNames: true }), new Map<string, string>()];
  for (const path of paths) {
    const stats = disk.stat(path);
    if (stats && !stats.isDirectory()) stamps.set(path, getStamp(stats));
  }
  return stamps;
}

/** Removes the directory `path`, which contains only directories. */
function removeEmptyTree(disk: Disk, path: string): void {
  for (const name of disk.listNames(path) ?? [])
    if (disk.isDirectory(joinPath(path, name))) removeEmptyTree(disk, joinPath(path, name));
  rmdirSync(disk.resolvePath(path));
}

function moveFile(checkout: string, staging: Disk, path: string): void {
  for (const parent of [...listSelfAndAncestors(getParentPath(path))].reverse()) {
    const disk = new Disk(checkout);
    if (!disk.isDirectory(parent)) mkdirSync(disk.resolvePath(parent));
  }
  const disk = new Disk(checkout);
  if (disk.isDirectory(path)) removeEmptyTree(disk, path);
  renameSync(staging.resolvePath(path), disk.resolvePath(path));
}

/** Gives a staged file the permissions of the file that it replaces, and flushes it. */
function prepareFile(disk: Disk, staging: Disk, { path, from, to }: TreeChange): void {
  if (!staging.stat(path)?.isFile()) return;
  if (process.platform !== 'win32') withFile(staging.resolvePath(path), 'r', fsyncSync);
  const stats = disk.stat(path);
  if (!stats?.isFile()) return;
  const mode = getMode(stats) & 0o777;
  const changedMode = to.mode === '100755' ? mode | ((mode & 0o444) >> 2) : mode & 0o666;
  chmodSync(staging.resolvePath(path), from.mode === to.mode ? mode : changedMode);
}

/**
 * Throws before the first write if a file differs from `stamps`, which were read before the merge. `onCommit` runs
 * immediately before the first write. The caller holds the checkout's lock.
 */
export async function writeCheckout(
  store: TaskStore,
  checkout: string,
  changes: TreeChange[],
  stamps: Map<string, string>,
  onCommit: () => void,
): Promise<void> {
  // A rename requires the same file system. No task's name starts with a dot.
  const stagingDirectory = join(openWorktreesDirectory(checkout), '.applying');
  const removeStagingDirectory = (): void => rmSync(stagingDirectory, { recursive: true, force: true });
  removeStagingDirectory();
  mkdirSync(stagingDirectory);
  using cleanup = new DisposableStack();
  cleanup.defer(removeStagingDirectory);
  const writes = changes.filter(({ to }) => !isAbsent(to));
  const env = store.selectIndex('scan');
  await store.stageChanges(writes, env);
  await store.git.run(['checkout-index', '--all'], { env, workTree: stagingDirectory });
  const [disk, staging] = [new Disk(checkout), new Disk(stagingDirectory)];
  for (const change of writes) prepareFile(disk, staging, change);

  const paths = changes.map(({ path }) => path);
  const currentStamps = readStamps(checkout, paths);
  const editedPath = paths.find((path) => currentStamps.get(path) !== stamps.get(path));
  if (editedPath)
    throw new Error(`${decodePath(editedPath)} changed during the merge, so nothing was applied. Try again.`);
  onCommit();

  // The source of a rename is deleted after its target is written, unless it occupies the target's path.
  const writtenPaths = new Set(writes.map(({ path }) => foldPath(path)));
  const writtenParents = new Set(writes.flatMap(({ path }) => [...listSelfAndAncestors(path)].map(foldPath)));
  const deletedPaths = listDeletedPaths(changes);
  const { early = [], late = [] } = Object.groupBy(deletedPaths, (path) =>
    writtenParents.has(foldPath(path)) ||
    listSelfAndAncestors(path).some((name) => writtenPaths.has(foldPath(name)))
      ? 'early'
      : 'late',
  );
  try {
    for (const path of early) unlinkSync(disk.resolvePath(path));
    for (const { path } of writes) moveFile(checkout, staging, path);
    for (const path of late) unlinkSync(disk.resolvePath(path));
  } catch (error) {
    const message = `the apply is incomplete (${(error as Error).message}). Nothing is lost: fix the cause, and apply again to finish.`;
    throw new Error(message, { cause: error });
  }
  const currentDirectory = tryOrUndefined(() => process.cwd());
  // `rmdir` fails for a directory that is not empty.
  for (const path of late)
    for (const parent of listSelfAndAncestors(getParentPath(path)))
      if (join(checkout, decodePath(parent)) !== currentDirectory)
        tryOrUndefined(() => rmdirSync(disk.resolvePath(parent)));
}
