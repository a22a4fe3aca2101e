/**
 * `~/.hnx/snapshots/v2/<workspace key>` is a bare git repository that the sessions of one workspace share. Each
 * session has a history file in its `sessions` directory.
 */
import { hash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { readJsonFile, replaceFile, tryStat } from '../../os/files.js';
import { findGit } from '../../os/find-git.js';
import { acquireLock } from '../../os/lock.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { isWritableFromWorkspace } from '../../os/sandbox-paths.js';
import { createObjectCodec } from '../codec.js';
import { Git } from './git.js';

const FORMAT_VERSION = 2;
const METADATA_FILE = 'store.json';
// This file takes precedence over each .gitattributes of the workspace.
const ATTRIBUTES = '* -text -eol -ident -filter -working-tree-encoding !diff\n';
// These directories are large and reproducible, and a workspace may have no .gitignore.
const ALWAYS_IGNORED = 'node_modules/\n__pycache__/\n';

/** Snapshots are unavailable for the workspace. The error is not retryable. */
export class SnapshotsUnavailableError extends Error {
  override name = 'SnapshotsUnavailableError';
}

export interface StoreMetadata {
  workspace: string;
  /** The mode that most executable files in the workspace have. */
  defaultMode: number;
  defaultGid: number;
  /** No stored content is older than this time. */
  oldestAt: number;
  /** The id of the tree that equals the index, if known. */
  tree?: string;
  /** The start of the latest scan that changed the index. It is unset while there is no index. */
  scannedAt?: number;
  /** Files that git may wrongly treat as unchanged, each with its stamp. */
  recentFiles: [path: string, stamp: string][];
  /** Identifies the ignore rules outside the workspace's `.gitignore` files that the index reflects. */
  ignoreRulesStamp?: string;
  tooLargeUntil?: number;
  /** True if the object database may hold the content of a file that has become ignored. */
  hasIgnoredContent?: boolean;
  /** The store's size when it was last measured. */
  sizeBytes?: number;
}

const METADATA_CODEC = createObjectCodec<StoreMetadata>({
  workspace: 'workspace',
  defaultMode: 'defaultMode',
  defaultGid: 'defaultGid',
  oldestAt: 'oldestAt',
  tree: 'tree',
  scannedAt: 'scannedAt',
  recentFiles: 'recentFiles',
  ignoreRulesStamp: 'ignoreRulesStamp',
  tooLargeUntil: 'tooLargeUntil',
  hasIgnoredContent: 'hasIgnoredContent',
  sizeBytes: 'sizeBytes',
});

export const hashKey = (text: string): string => hash('sha256', text).slice(0, 32);

export const getSnapshotsDirectory = (env: NodeJS.ProcessEnv): string => join(hnxHome(env), 'snapshots');
const getStoresDirectory = (env: NodeJS.ProcessEnv): string =>
  join(getSnapshotsDirectory(env), `v${FORMAT_VERSION}`);

export const listPaths = (directory: string): string[] =>
  existsSync(directory) ? readdirSync(directory).map((name) => join(directory, name)) : [];

export const getHistoryFile = (storeDirectory: string, sessionId: string): string =>
  join(storeDirectory, 'sessions', `${hashKey(sessionId)}.json`);

export const listHistoryFiles = (storeDirectory: string): string[] =>
  listPaths(join(storeDirectory, 'sessions')).filter((path) => path.endsWith('.json'));

function readMetadata(directory: string): StoreMetadata | undefined {
  const stored = readJsonFile(join(directory, METADATA_FILE));
  return stored ? METADATA_CODEC.decode(stored) : undefined;
}

function writeMetadata(directory: string, metadata: StoreMetadata, flush = false): void {
  const stored = { version: FORMAT_VERSION, ...METADATA_CODEC.encode(metadata) };
  replaceFile(join(directory, METADATA_FILE), JSON.stringify(stored), flush);
}

export interface StoreSummary {
  directory: string;
  metadata: StoreMetadata;
}

/** Lists every store without acquiring its lock. */
export const listStores = (env: NodeJS.ProcessEnv): StoreSummary[] =>
  listPaths(getStoresDirectory(env)).flatMap((directory) => {
    const metadata = readMetadata(directory);
    return metadata ? { directory, metadata } : [];
  });

/** Returns the real path of `cwd`. Throws if snapshots are disabled or unsafe in that directory. */
export function resolveWorkspace(cwd: string, env: NodeJS.ProcessEnv): string {
  if (env.HNX_NO_SNAPSHOTS?.trim() === '1') throw new SnapshotsUnavailableError('HNX_NO_SNAPSHOTS is set');
  const workspace = realpathSync.native(cwd);
  if (!isWritableFromWorkspace(workspace, hnxHome(env))) return workspace;
  throw new SnapshotsUnavailableError(
    `HNX_HOME (${hnxHome(env)}) is writable from the workspace (${workspace})`,
  );
}

async function createStore(git: Git, directory: string, workspace: string): Promise<void> {
  rmSync(directory, { recursive: true, force: true });
  for (const name of ['info', 'sessions']) mkdirSync(join(directory, name), { recursive: true, mode: 0o700 });
  await git.run(['init', '--quiet', '--bare', '--template=']);
  await git.run(['hash-object', '-w', '--stdin']);
  writeFileSync(join(directory, 'info', 'attributes'), ATTRIBUTES);
  writeFileSync(join(directory, 'info', 'exclude'), ALWAYS_IGNORED);
  const { mode = 0, gid = 0 } = tryStat(workspace) ?? {};
  const metadata: StoreMetadata = {
    workspace,
    // On Windows, Node reports 0o666 for every writable file.
    defaultMode: process.platform === 'win32' ? 0o777 : 0o755 | (mode & 0o020),
    defaultGid: gid,
    oldestAt: Date.now(),
    recentFiles: [],
  };
  writeMetadata(directory, metadata, true);
}

/** One workspace's store, while this process holds its lock. */
export class SnapshotStore implements Disposable {
  #metadata: StoreMetadata;

  private constructor(
    readonly directory: string,
    readonly git: Git,
    /** The user's environment. */
    readonly env: NodeJS.ProcessEnv,
    metadata: StoreMetadata,
    private readonly lock: Disposable,
  ) {
    this.#metadata = metadata;
  }

  /** Waits for the lock, and creates the store if there is none. `workspace` is a real path. */
  static async open(
    workspace: string,
    env: NodeJS.ProcessEnv,
    lockOptions?: Parameters<typeof acquireLock>[1],
  ): Promise<SnapshotStore> {
    const program = findGit(workspace, env);
    if (!program)
      throw new SnapshotsUnavailableError(
        'PATH has no git executable outside the workspace and the temp directory',
      );
    const directory = join(openPrivateDirectory(getStoresDirectory(env)), hashKey(workspace));
    const lockDirectory = openPrivateDirectory(join(getSnapshotsDirectory(env), 'locks'));
    const git = new Git(program, directory);
    using cleanup = new DisposableStack();
    cleanup.use(await acquireLock(join(lockDirectory, basename(directory)), lockOptions));
    if (!existsSync(join(directory, METADATA_FILE))) await createStore(git, directory, workspace);
    const metadata = readMetadata(directory);
    if (!metadata)
      throw new SnapshotsUnavailableError(`the snapshot store ${directory} is corrupt; delete it`);
    return new SnapshotStore(directory, git, env, metadata, cleanup.move());
  }

  get metadata(): Readonly<StoreMetadata> {
    return this.#metadata;
  }

  get workspace(): string {
    return this.#metadata.workspace;
  }

  /** The mode of a file that has no metadata entry. */
  getDefaultMode(gitMode: string): number {
    return this.#metadata.defaultMode & (gitMode === '100755' ? 0o777 : 0o666);
  }

  updateMetadata(fields: Partial<StoreMetadata>): void {
    this.#metadata = { ...this.#metadata, ...fields };
    writeMetadata(this.directory, this.#metadata);
  }

  /** The next scan reads every file again. */
  deleteIndex(): void {
    this.updateMetadata({ tree: undefined, scannedAt: undefined, recentFiles: [] });
    rmSync(join(this.directory, 'index'), { force: true });
  }

  async delete(): Promise<void> {
    // The metadata file is deleted first, so that a partially deleted directory is not treated as a store.
    rmSync(join(this.directory, METADATA_FILE), { force: true });
    await rm(this.directory, { recursive: true, force: true });
  }

  [Symbol.dispose](): void {
    this.lock[Symbol.dispose]();
  }
}
