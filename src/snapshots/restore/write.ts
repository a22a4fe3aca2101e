/** Applies planned changes to the workspace. git itself never writes to the workspace. */

import {
  chmodSync,
  constants,
  fchmodSync,
  fchownSync,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { forEachYielding } from '../../os/async.js';
import { withFile } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { Disk, getMode } from '../disk.js';
import { type Entry, type FileEntry, isSameEntry } from '../entry.js';
import type { AttributedChange, SkippedChange } from '../history/state.js';
import { decodePath, getBaseName, getParentPath, joinPath } from '../paths.js';
import { foldPath } from '../scan/name-aliases.js';
import type { SnapshotStore } from '../store/store.js';
import { describeError, skipAsForeign } from './plan.js';

// A file is written under this name and then renamed, so that the replacement is atomic.
const TEMPORARY_NAME = '.hnx-restoring';

class ChangedSincePlanError extends Error {}

/** Opens a directory of the workspace, and creates it first if it is absent. */
function openOrCreateDirectory(workspace: string, path: string): Disk {
  if (!new Disk(workspace).isDirectory(path)) {
    using parent = openOrCreateDirectory(workspace, getParentPath(path));
    if (!parent.stat(getBaseName(path))) mkdirSync(parent.resolvePath(getBaseName(path)));
  }
  const directory = new Disk(workspace).openDirectory(path);
  if (directory) return directory;
  throw new Error(`"${decodePath(path)}" is not a directory`);
}

/** Runs `write` while the owner has write permission on `path`. */
function withWritePermission<T>(path: Buffer, write: () => T): T {
  const mode = getMode(statSync(path));
  const isReadOnly = !(mode & 0o200);
  if (isReadOnly) chmodSync(path, mode | 0o200);
  try {
    return write();
  } finally {
    if (isReadOnly) chmodSync(path, mode);
  }
}

/** Returns false if this process lacks the permission to set `uid` and `gid`. */
function setOwner(descriptor: number, uid: number | undefined, gid: number): boolean {
  const stats = fstatSync(descriptor);
  if (stats.gid === gid && stats.uid === (uid ?? stats.uid)) return true;
  return tryOrUndefined(() => fchownSync(descriptor, uid ?? -1, gid) ?? true) ?? false;
}

/** Preserves the inode, and therefore the file's hard links and owner. */
function writeInPlace(path: Buffer, entry: FileEntry, bytes: Buffer): void {
  // Another process can replace the file with a link or a FIFO.
  const flags = constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const makeWritable = (descriptor: number): void => {
    const mode = getMode(fstatSync(descriptor));
    if (!(mode & 0o200)) fchmodSync(descriptor, mode | 0o200);
  };
  withFile(path, constants.O_RDONLY | flags, makeWritable);
  withFile(path, constants.O_WRONLY | flags, (descriptor) => {
    writeFileSync(descriptor, bytes);
    ftruncateSync(descriptor, bytes.length);
    if (entry.gid !== undefined) setOwner(descriptor, undefined, entry.gid);
    if (getMode(fstatSync(descriptor)) !== entry.mode) fchmodSync(descriptor, entry.mode);
  });
}

/** Writes a new inode and renames it into place. Returns false, and changes nothing, if that would lose the owner. */
function replaceAtomically(
  directory: Disk,
  name: string,
  entry: Entry,
  bytes: Buffer,
  existingStats: Stats | undefined,
  defaultGid: number,
): boolean {
  const [path, temporaryPath] = [directory.resolvePath(name), directory.resolvePath(TEMPORARY_NAME)];
  let hasOwner = true;
  try {
    if (entry.kind === 'link') symlinkSync(bytes, temporaryPath);
    else if (entry.kind === 'directory') mkdirSync(temporaryPath, 0o700);
    else
      withFile(temporaryPath, 'wx', (descriptor) => {
        writeFileSync(descriptor, bytes);
        hasOwner = setOwner(descriptor, existingStats?.uid, entry.gid ?? defaultGid);
        // A change of owner clears the setuid bit, so the mode is set last.
        fchmodSync(descriptor, entry.mode);
      });
    if (!hasOwner && existingStats?.nlink === 1) return false;
    // Windows does not rename onto a read-only file.
    if (process.platform === 'win32' && existingStats) chmodSync(path, 0o666);
    renameSync(temporaryPath, path);
    return true;
  } finally {
    tryOrUndefined(() => rmSync(temporaryPath, { recursive: true, force: true }));
  }
}

function writeEntry(store: SnapshotStore, directory: Disk, name: string, entry: Entry, bytes: Buffer): void {
  const stats = directory.stat(name);
  const existingStats = stats?.isFile() ? stats : undefined;
  // A hard link created after the snapshot shares another file's inode, whose content must not be overwritten.
  const hasHardLinks =
    entry.kind === 'file' && existingStats !== undefined && existingStats.ino === entry.inode;
  const isReplaced =
    !hasHardLinks &&
    withWritePermission(directory.resolvePath(''), () =>
      replaceAtomically(directory, name, entry, bytes, existingStats, store.metadata.defaultGid),
    );
  if (!isReplaced && entry.kind === 'file') writeInPlace(directory.resolvePath(name), entry, bytes);
}

/** Returns the current entry of `path` in `parent`. Throws if that version has no backup. */
function readReplacedEntry({ path, from, to }: AttributedChange, parent: Disk): Entry | undefined {
  const { entry } = parent.readEntry(getBaseName(path));
  if (entry?.blob && !isSameEntry(entry, from) && !isSameEntry(entry, to)) throw new ChangedSincePlanError();
  return entry;
}

function setDirectoryMode(disk: Disk, path: string, mode: number): void {
  using directory = disk.openDirectory(path);
  if (directory) chmodSync(directory.resolvePath(''), mode);
}

/** Resolves with the changes that failed. */
export async function writeChanges(
  store: SnapshotStore,
  changes: AttributedChange[],
): Promise<SkippedChange[]> {
  if (changes.length === 0) return [];
  const failures = new Map<AttributedChange, SkippedChange>();
  const topDown = changes.toSorted((left, right) => (left.path < right.path ? -1 : 1));
  const bottomUp = topDown.toReversed();
  using blobReader = store.git.openBlobReader();

  /** Each step reads the disk again, since earlier steps and other programs change it. */
  const runPass = (
    orderedChanges: AttributedChange[],
    runStep: (change: AttributedChange, disk: Disk) => unknown,
  ): Promise<void> =>
    forEachYielding(orderedChanges, async (change) => {
      try {
        if (!failures.has(change)) await runStep(change, new Disk(store.workspace));
      } catch (error) {
        failures.set(
          change,
          error instanceof ChangedSincePlanError
            ? skipAsForeign(change, 'changed-later')
            : { ...change, reason: describeError(error as Error) },
        );
      }
    });

  await runPass(topDown, ({ path }, disk) => {
    const stats = disk.stat(path);
    if (stats?.isDirectory() && ~stats.mode & 0o700) setDirectoryMode(disk, path, getMode(stats) | 0o700);
    // An interrupted restore may have left its temporary file.
    const parentPath = getParentPath(path);
    using parent = disk.stat(joinPath(parentPath, TEMPORARY_NAME)) && disk.openDirectory(parentPath);
    if (parent) rmSync(parent.resolvePath(TEMPORARY_NAME), { recursive: true });
  });
  await runPass(bottomUp, (change, disk) => {
    const { path, to } = change;
    if (to && (to.kind === 'directory') === disk.isDirectory(path)) return;
    using parent = disk.openDirectory(getParentPath(path));
    const entry = parent && readReplacedEntry(change, parent);
    if (entry) (entry.kind === 'directory' ? rmdirSync : unlinkSync)(parent.resolvePath(getBaseName(path)));
  });
  const deletedPaths = new Set(
    changes.filter((change) => !change.to && !failures.has(change)).map(({ path }) => foldPath(path)),
  );
  await runPass(topDown, async (change) => {
    const { path, to } = change;
    if (!to) return;
    const bytes = to.blob && (await blobReader.read(to.blob));
    using parent = openOrCreateDirectory(store.workspace, getParentPath(path));
    const name = getBaseName(path);
    // A case-insensitive volume can cache the name of a deleted path. Only a rename replaces the cached name.
    if (deletedPaths.has(foldPath(path)) && !parent.listNames('')?.includes(name))
      return void replaceAtomically(
        parent,
        name,
        to,
        bytes || Buffer.alloc(0),
        undefined,
        store.metadata.defaultGid,
      );
    const entry = readReplacedEntry(change, parent);
    if (bytes && !isSameEntry(entry, to)) writeEntry(store, parent, name, to, bytes);
    else if (!bytes && !entry) mkdirSync(parent.resolvePath(name), 0o700);
  });
  await runPass(bottomUp, ({ path, to }, disk) => {
    if (to?.kind === 'directory') setDirectoryMode(disk, path, to.mode);
  });
  return [...failures.values()];
}
