/** Synchronizes the store's git index with the workspace. */

import { accessSync, constants, type Stats } from 'node:fs';
import { forEachYielding } from '../../os/async.js';
import { computeBlobId, MAX_SNAPSHOT_FILE_BYTES } from '../../os/blob-id.js';
import { Disk, getMode } from '../disk.js';
import { decodePath, getBaseName, getParentPath, isAtOrBelow, joinPath } from '../paths.js';
import { type SnapshotStore, SnapshotsUnavailableError } from '../store/store.js';
import { filterIgnored, getIgnoreRulesStamp } from './ignore-rules.js';
import { findRenamedByCase } from './name-aliases.js';
import { seedIndex } from './seed-index.js';
import { formatMetadataName, type Metadata, parseMetadataName } from './tree-metadata.js';

const MAX_FILE_COUNT = 250_000;
const MAX_TOTAL_BYTES = 2 ** 30;
// git compares timestamps in whole seconds, so it can miss a change in the same second as the previous one.
export const RECENT_CHANGE_MS = 2000;
// git's time to write a pack is quadratic in its file count.
const FILES_PER_PACK = 5000;
const MAX_LOOSE_FILES = 200;

const EMPTY_BLOB = computeBlobId(Buffer.alloc(0));

export class WorkspaceTooLargeError extends SnapshotsUnavailableError {
  constructor() {
    super('the workspace has more than 250,000 files or 1 GiB that git does not ignore');
  }
}

export const getStamp = ({ ino, size, ctimeMs }: Stats): string => `${ino}-${size}-${ctimeMs}`;
const formatRemoval = (name: string): string => `0 ${'0'.repeat(40)}\t${name}`;
const isIgnoreFile = (path: string): boolean => getBaseName(path) === '.gitignore';
const isRejectedByGit = (path: string, stats: Stats): boolean =>
  /(^|\/)\.git$/i.test(path) || (stats.isSymbolicLink() && /(^|\/)\.gitmodules(\/|$)/i.test(path));

function isMetadataCurrent({ kind, value }: Metadata, stats: Stats): boolean {
  if (kind === 'repository') return true;
  if (kind === 'directory') return stats.isDirectory() && value === `${getMode(stats)}`;
  return value.split('+')[0] === getStamp(stats);
}

/** `undefined` is the state of a deleted path. */
type ChangedPaths = Map<string, Stats | undefined>;

export class IndexUpdate {
  /** The files that this update stores. */
  readonly files = new Map<string, Stats>();
  /** The paths that have become ignored since the previous update. */
  readonly ignoredPaths = new Set<string>();
  /** The directories that are the root of a repository. `''` is the workspace. */
  readonly repositoryPaths = new Set<string>();
  /** True if a stored file has become ignored. */
  hasDroppedContent = false;
  #disk: Disk;
  readonly #metadata = new Map<string, Metadata>();
  /** The stored files that git reports as changed. */
  readonly #differingFiles = new Set<string>();
  /** `#differingFiles`, and the other stored files that may have changed. */
  readonly #staleFiles = new Set<string>();
  /** The subset of `#staleFiles` whose change git may not detect. */
  readonly #racyFiles = new Set<string>();
  readonly #visitedPaths = new Set<string>();
  readonly #checkedDirectories = new Set<string>();
  #totalBytes = 0;
  #haveRulesChanged = false;

  constructor(private readonly store: SnapshotStore) {
    this.#disk = new Disk(store.workspace);
  }

  async run(): Promise<void> {
    const { git, workspace: workTree } = this.store;
    // No metadata entry exists on disk, so this lists them all.
    const differingNamesPromise = git.readList(['diff-files', '-z', '--name-only'], { workTree });
    const [differingNames, untrackedPaths] = await Promise.all([
      differingNamesPromise,
      this.#listUntrackedPaths(),
    ]);
    await this.#collectStaleFiles(differingNames);
    const renamedFiles = await findRenamedByCase(this.store, untrackedPaths);
    if (renamedFiles) this.#disk = new Disk(workTree, { exactNames: true });
    for (const path of renamedFiles ?? []) this.#staleFiles.add(path);

    const metadataPaths = this.#metadata
      .values()
      .flatMap(({ kind, path }) => (kind === 'mode' ? [] : [path]));
    let changedPaths = await this.#findChangedPaths([
      ...this.#staleFiles,
      ...metadataPaths,
      ...untrackedPaths,
      '.git',
    ]);
    const ignoreRulesStamp = await this.#applyRuleChanges(changedPaths);
    // git lists a directory's content once it has its metadata entry, so each level of new directories takes an iteration.
    for (let directories = await this.#recordChanges(changedPaths); directories.length > 0;) {
      const dotGitPaths = directories.map((directory) => `${directory}/.git`);
      changedPaths = await this.#findChangedPaths([...(await this.#listUntrackedPaths()), ...dotGitPaths]);
      directories = await this.#recordChanges(changedPaths);
    }
    const isFirstScan = this.store.metadata.scannedAt === undefined && this.files.size > 0;
    // git skips the unchanged files of a seeded index, so one process handles them all.
    const batchSize = isFirstScan && (await seedIndex(this.store, this.files)) ? Infinity : FILES_PER_PACK;
    const packSettings = this.files.size > MAX_LOOSE_FILES ? ['-c', 'core.bigFileThreshold=1'] : [];
    for (const paths = [...this.files.keys()]; paths.length > 0;)
      await git.run([...packSettings, 'update-index', '--add', '--remove', '--replace', '-z', '--stdin'], {
        lines: paths.splice(0, batchSize),
        workTree,
      });
    if (ignoreRulesStamp !== this.store.metadata.ignoreRulesStamp)
      this.store.updateMetadata({ ignoreRulesStamp });
  }

  async #listUntrackedPaths(): Promise<string[]> {
    const { git, workspace: workTree } = this.store;
    const names = await git.readList(['ls-files', '-z', '--others', '--directory'], { workTree });
    return names.map((name) => (name.endsWith('/') ? name.slice(0, -1) : name));
  }

  async #collectStaleFiles(differingNames: string[]): Promise<void> {
    await forEachYielding(differingNames, (name) => {
      const metadata = parseMetadataName(name);
      if (metadata) this.#metadata.set(metadata.path, metadata);
      else this.#differingFiles.add(name);
    });
    for (const path of this.#differingFiles) this.#staleFiles.add(path);
    await forEachYielding(this.store.metadata.recentFiles, ([path, stamp]) => {
      // This includes files that git has just listed: git misses the change if it writes the index in a later second.
      const stats = this.#statPath(path);
      if (!stats || getStamp(stats) === stamp) return;
      this.#staleFiles.add(path);
      this.#racyFiles.add(path);
    });
  }

  /** Returns `null` if access to `path` is denied. Its index entry is then kept. */
  #statPath(path: string): Stats | undefined | null {
    try {
      return this.#disk.stat(path);
    } catch {
      return null;
    }
  }

  async #findChangedPaths(paths: string[]): Promise<ChangedPaths> {
    const changedPaths: ChangedPaths = new Map();
    const lastScanAt = (this.store.metadata.scannedAt ?? 0) - RECENT_CHANGE_MS;
    await forEachYielding(paths, (path) => {
      if (this.#visitedPaths.has(path)) return;
      this.#visitedPaths.add(path);
      const [stats, metadata] = [this.#statPath(path), this.#metadata.get(path)];
      if (stats === null || (!stats && !metadata && !this.#staleFiles.has(path))) return;
      if (!stats || !metadata || !isMetadataCurrent(metadata, stats)) changedPaths.set(path, stats);
      if (stats && getBaseName(path) === '.git') this.repositoryPaths.add(getParentPath(path));
      // git never lists `.git`. Creating it changes the directory's ctime.
      if (stats && metadata?.kind === 'directory' && stats.ctimeMs > lastScanAt) paths.push(`${path}/.git`);
    });
    return changedPaths;
  }

  /** If an ignore rule has changed, adds the affected paths to `changedPaths`. Resolves with the rules' stamp. */
  async #applyRuleChanges(changedPaths: ChangedPaths): Promise<string> {
    const { git, metadata: storeMetadata } = this.store;
    const stamp = await getIgnoreRulesStamp(this.store, [...this.repositoryPaths].filter(Boolean).sort());
    this.#haveRulesChanged =
      stamp !== storeMetadata.ignoreRulesStamp || changedPaths.keys().some(isIgnoreFile);
    if (!this.#haveRulesChanged) return stamp;
    const getPath = (name: string): string => parseMetadataName(name)?.path ?? name;
    const names = await git.readList(['ls-files', '-z']);
    const ignoredPaths = await filterIgnored(this.store, new Set(names.map(getPath)));
    const removals: string[] = [];
    await forEachYielding(names, (name) => {
      const path = getPath(name);
      const wasIgnored = this.#metadata.get(path)?.kind === 'ignored';
      const parentPath = getParentPath(path);
      this.hasDroppedContent ||= name === path && ignoredPaths.has(path);
      if (isAtOrBelow(ignoredPaths, parentPath) && this.#statPath(parentPath))
        removals.push(formatRemoval(name));
      else if (wasIgnored !== ignoredPaths.has(path) && this.#statPath(path)) {
        changedPaths.set(path, this.#statPath(path) ?? undefined);
        if (name === path) this.#staleFiles.add(path);
      }
    });
    // The entry of an ignored directory replaces those of its content.
    for (const [path, stats] of changedPaths)
      if (stats && isAtOrBelow(ignoredPaths, getParentPath(path))) changedPaths.delete(path);
    await this.#updateEntries(removals);
    return stamp;
  }

  /** Writes the metadata entries of `changedPaths`, and queues their files. Resolves with the new directories. */
  async #recordChanges(changedPaths: ChangedPaths): Promise<string[]> {
    if (changedPaths.size === 0) return [];
    await forEachYielding(changedPaths.keys(), (path) => this.#checkDirectory(getParentPath(path)));
    const ignoredPaths = await filterIgnored(
      this.store,
      changedPaths.keys().filter((path) => changedPaths.get(path) && this.#needsIgnoreCheck(path)),
    );
    const [removals, additions, newDirectories]: [string[], string[], string[]] = [[], [], []];
    await forEachYielding(changedPaths, ([path, stats]) => {
      const previousMetadata = this.#metadata.get(path);
      if (previousMetadata) removals.push(formatRemoval(formatMetadataName(previousMetadata)));
      const nextMetadata = stats && this.#classifyPath(path, stats, ignoredPaths.has(path));
      // Omitting the removal saves a git process. `update-index --add` replaces the entry unless the timestamps compare equal.
      if (this.#staleFiles.has(path) && (this.#racyFiles.has(path) || !this.files.has(path)))
        removals.push(formatRemoval(path));
      if (!nextMetadata) return;
      additions.push(
        `${nextMetadata.object ?? `100644 ${EMPTY_BLOB}`}\t${formatMetadataName({ path, ...nextMetadata })}`,
      );
      if (nextMetadata.kind === 'directory' && previousMetadata?.kind !== 'directory')
        newDirectories.push(path);
      if (nextMetadata.kind === 'ignored' && previousMetadata?.kind !== 'ignored')
        this.ignoredPaths.add(path);
    });
    if (this.files.size > MAX_FILE_COUNT || this.#totalBytes > MAX_TOTAL_BYTES)
      throw new WorkspaceTooLargeError();
    this.#invalidateTree();
    await this.#updateEntries([...removals, ...additions]);
    return newDirectories;
  }

  /** An edit of a stored file, the most common change, skips the check and its git process. */
  #needsIgnoreCheck(path: string): boolean {
    return this.#haveRulesChanged || !this.#differingFiles.has(path) || this.#disk.isDirectory(path);
  }

  async #updateEntries(lines: string[]): Promise<void> {
    if (lines.length === 0) return;
    this.#invalidateTree();
    await this.store.git.run(['update-index', '-z', '--index-info'], { lines });
  }

  #invalidateTree(): void {
    if (this.store.metadata.tree) this.store.updateMetadata({ tree: undefined });
  }

  /** Throws if `directory` or an ancestor has a FIFO named `.gitattributes`, on which git would block. */
  #checkDirectory(directory: string): void {
    if (this.#checkedDirectories.has(directory)) return;
    this.#checkedDirectories.add(directory);
    const path = joinPath(directory, '.gitattributes');
    if (this.#statPath(path)?.isFIFO()) throw new SnapshotsUnavailableError(`${decodePath(path)} is a FIFO`);
    this.#checkDirectory(getParentPath(directory));
  }

  /** Queues a file for storage if snapshots cover it. Returns the path's metadata, if it needs any. */
  #classifyPath(
    path: string,
    stats: Stats,
    isIgnored: boolean,
  ): (Omit<Metadata, 'path'> & { object?: string }) | undefined {
    const [stamp, mode] = [getStamp(stats), getMode(stats)];
    if (getBaseName(path) === '.git') return { kind: 'repository', value: '' };
    if (isIgnored || isRejectedByGit(path, stats)) {
      const entryCount = stats.isDirectory() ? this.#disk.listNames(path)?.length : undefined;
      return { kind: 'ignored', value: entryCount === undefined ? stamp : `${stamp}+${entryCount}` };
    }
    if (stats.isSymbolicLink()) return void this.files.set(path, stats);
    if (!stats.isFile() && !stats.isDirectory()) return undefined;
    if (stats.isFile() && stats.size > MAX_SNAPSHOT_FILE_BYTES) return { kind: 'large', value: stamp };
    try {
      accessSync(this.#disk.resolvePath(path), constants.R_OK | (stats.isFile() ? 0 : constants.X_OK));
      if (stats.isDirectory()) return { kind: 'directory', value: `${mode}` };
      const gitMode = mode & 0o100 ? '100755' : '100644';
      const isDefault =
        stats.gid === this.store.metadata.defaultGid &&
        stats.nlink === 1 &&
        mode === this.store.getDefaultMode(gitMode);
      const needsMetadata = !isDefault && this.#totalBytes <= MAX_TOTAL_BYTES;
      const object = needsMetadata ? `${gitMode} ${computeBlobId(this.#disk.readFile(path))}` : undefined;
      this.files.set(path, stats);
      this.#totalBytes += stats.size;
      const value = [mode, stats.gid, ...(stats.nlink > 1 ? [stats.ino] : [])].join('+');
      return object ? { kind: 'mode', value, object } : undefined;
    } catch {
      return { kind: 'unreadable', value: stamp };
    }
  }
}
