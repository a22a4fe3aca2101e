/**
 * Reads the user's repositories as data. `git config`, `git symbolic-ref` and `git rev-parse` run no program that a
 * repository's configuration specifies.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { CLOCK_MARGIN_MS, tryStat } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { WORKTREES_PATH } from '../../os/worktree-paths.js';
import { decodePath } from '../paths.js';
import type { SnapshotStore } from '../store/store.js';

// A repository's file may be a FIFO.
const READ_TIMEOUT_MS = 10_000;
const MAX_TEXT_BYTES = 16 * 2 ** 20;

export interface Repository {
  /** The root of its working tree. */
  root: string;
  gitDirectory: string;
  /** The directory that its worktrees share. */
  commonDirectory: string;
}

/** Returns the content as latin1, or `''` if `path` is not a readable regular file within MAX_TEXT_BYTES. */
export function readRegularFile(path: string): string {
  const stats = tryStat(path);
  return (
    (stats?.isFile() && stats.size <= MAX_TEXT_BYTES && tryOrUndefined(() => readFileSync(path, 'latin1'))) ||
    ''
  );
}

const readPath = (file: string): string => decodePath(readRegularFile(file)).trim();

/** Finds a worktree through the entries of its checkout's repository, without reading the worktree's `.git`. */
function findLinkedWorktree(root: string, { gitDirectory, commonDirectory }: Repository): Repository {
  const entriesDirectory = join(commonDirectory, 'worktrees');
  const entry = (tryOrUndefined(() => readdirSync(entriesDirectory)) ?? [])
    .map((name) => join(entriesDirectory, name))
    .find((path) => resolve(path, readPath(join(path, 'gitdir'))) === join(root, '.git'));
  return { root, gitDirectory: entry ?? gitDirectory, commonDirectory };
}

/** The repository whose working tree starts at `root`. A task can write each `.git` in its worktree, so those are not read. */
export function findRepositoryAt(root: string): Repository | undefined {
  const separator = sep + join(WORKTREES_PATH) + sep;
  const separatorIndex = root.indexOf(separator);
  const checkout = separatorIndex > 0 && findRepositoryAt(root.slice(0, separatorIndex));
  if (checkout)
    return root.includes(sep, separatorIndex + separator.length)
      ? undefined
      : findLinkedWorktree(root, checkout);
  const dotGit = join(root, '.git');
  const stats = tryStat(dotGit);
  if (!stats) return undefined;
  const gitDirectory = stats.isDirectory()
    ? dotGit
    : resolve(root, readPath(dotGit).replace(/^gitdir: /, ''));
  const commonDirectory = resolve(gitDirectory, readPath(join(gitDirectory, 'commondir')));
  return { root, gitDirectory, commonDirectory };
}

/** The nearest repository at or above `directory`. */
export const findEnclosingRepository = (directory: string): Repository | undefined =>
  findRepositoryAt(directory) ??
  (dirname(directory) === directory ? undefined : findEnclosingRepository(dirname(directory)));

/** Returns a value that changes whenever one of `files` changes. */
export const getFilesStamp = (files: string[]): string =>
  files
    .map(tryStat)
    .map((stats) => stats && `${stats.ino}-${stats.size}-${stats.ctimeMs}`)
    .join();

const cache = new Map<string, { value: unknown; files: string[]; stamp: string }>();

/** Caches a value until one of the files that it was read from changes, which saves a git process per snapshot. */
async function readWithCache<T>(key: string, read: () => Promise<{ value: T; files: string[] }>): Promise<T> {
  const cached = cache.get(key);
  if (cached && cached.stamp === getFilesStamp(cached.files)) return cached.value as T;
  const startedAt = Date.now() - CLOCK_MARGIN_MS;
  const { value, files } = await read();
  const stamp = getFilesStamp(files);
  if (files.every((file) => (tryStat(file)?.ctimeMs ?? 0) < startedAt))
    cache.set(key, { value, files, stamp });
  return value;
}

export interface IgnoreConfig {
  /** The path of the global ignore file. */
  excludesFile: string;
  ignoresCase: boolean;
}

/** The settings that affect ignore rules in `repository`, or outside any repository. */
export function readIgnoreConfig(
  store: SnapshotStore,
  repository: Repository | undefined,
): Promise<IgnoreConfig> {
  const { XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = store.env;
  const HOME = store.env.HOME || store.env.USERPROFILE || '';
  const GIT_DIR = repository?.gitDirectory ?? store.directory;
  const env = { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM, GIT_DIR };
  return readWithCache(JSON.stringify(env), async () => {
    const xdgDirectory = join(XDG_CONFIG_HOME || join(HOME, '.config'), 'git');
    const files = new Set([GIT_CONFIG_GLOBAL || join(HOME, '.gitconfig'), join(xdgDirectory, 'config')]);
    const settings = new Map<string, string>();
    const args = ['config', '--list', '--show-origin', '-z'];
    const fields = await store.git.readList(args, { env, timeoutMs: READ_TIMEOUT_MS });
    for (let index = 0; index < fields.length; index += 2) {
      const [origin = '', setting = ''] = fields.slice(index, index + 2).map(decodePath);
      if (!origin.startsWith('file:')) continue;
      files.add(resolve(store.directory, origin.slice('file:'.length)));
      const [name = '', value = 'true'] = setting.split('\n');
      settings.set(name, value);
    }
    const configuredFile = settings.get('core.excludesfile')?.replace(/^~(?=\/)/, () => HOME);
    const value = {
      excludesFile: resolve(
        repository?.root ?? store.workspace,
        configuredFile ?? join(xdgDirectory, 'ignore'),
      ),
      ignoresCase: /^(true|yes|on|1)$/i.test(settings.get('core.ignorecase') ?? ''),
    };
    return { value, files: [...files] };
  });
}

/** The checked-out branch, or the commit of a detached HEAD. It is `undefined` if `repository` is not valid. */
export function readBranch(
  { git }: SnapshotStore,
  { gitDirectory }: Repository,
): Promise<string | undefined> {
  return readWithCache(gitDirectory, async () => {
    const options = { env: { GIT_DIR: gitDirectory }, timeoutMs: READ_TIMEOUT_MS };
    const value = await git
      .readLine(['symbolic-ref', '--short', 'HEAD'], options)
      .catch(async () => `detached at ${(await git.readLine(['rev-parse', 'HEAD'], options)).slice(0, 12)}`)
      .then(decodePath, () => undefined);
    return { value, files: [join(gitDirectory, 'HEAD'), join(gitDirectory, 'reftable', 'tables.list')] };
  });
}

/** Branch names by the snapshot path of their repository. `''` is the one at or above the workspace. */
export type Branches = Record<string, string>;

export async function readBranches(
  store: SnapshotStore,
  repositoryPaths: Iterable<string>,
): Promise<Branches> {
  const entries: [string, string][] = [];
  for (const path of new Set(['', ...repositoryPaths])) {
    const repository = path
      ? findRepositoryAt(join(store.workspace, decodePath(path)))
      : findEnclosingRepository(store.workspace);
    const branch = repository && (await readBranch(store, repository));
    if (branch) entries.push([path, branch]);
  }
  return Object.fromEntries(entries);
}
