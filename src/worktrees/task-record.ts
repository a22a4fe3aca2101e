/** `~/.hnx/worktrees/<key>/task.json` describes one task. It is outside every sandbox, unlike the worktree's `.git` file. */
import { existsSync, lstatSync } from 'node:fs';
import { dirname, join, relative, resolve, sep } from 'node:path';
import { readJsonFile, replaceFile } from '../os/files.js';
import { isPathInside, resolveRealPath } from '../os/sandbox-paths.js';
import { tryOrUndefined } from '../os/try.js';
import { getStoreDirectory, WORKTREES_PATH } from '../os/worktree-paths.js';

const FORMAT_VERSION = 1;

/** The trees are in the task's store, and contain the bytes on disk, without any conversion by git. */
export interface WorktreeTask {
  name: string;
  branch: string;
  /** The real path of the worktree. */
  directory: string;
  /** Distinguishes the worktree from a directory that is later created at its path. */
  directoryId: string;
  /** The real path of the user's working tree. */
  checkout: string;
  /** The git directory of `checkout`. */
  gitDirectory: string;
  /** The worktree's directory in `.git/worktrees`. */
  adminDirectory: string;
  baseCommit: string;
  /** The worktree when it was created. */
  baseTree: string;
  /** Milliseconds since the epoch. */
  createdAt: number;
  /** The session that created the task. */
  sessionId?: string;
  /** The worktree at the latest apply. */
  appliedTree?: string;
  /** Set while an apply writes: the checkout before it, the checkout after it, the worktree, and the conflicts. */
  pendingApply?: [fromTree: string, toTree: string, taskTree: string, conflictedPaths: string[]];
  /** The worktree when it was discarded. */
  discardedTree?: string;
}

/** The stored keys, which must not be renamed. */
const STORED_KEYS: Record<keyof WorktreeTask, string> = {
  name: 'name',
  branch: 'branch',
  directory: 'directory',
  directoryId: 'directoryId',
  checkout: 'checkout',
  gitDirectory: 'gitDirectory',
  adminDirectory: 'adminDirectory',
  baseCommit: 'baseCommit',
  baseTree: 'baseTree',
  createdAt: 'createdAt',
  sessionId: 'sessionId',
  appliedTree: 'appliedTree',
  pendingApply: 'pendingApply',
  discardedTree: 'discardedTree',
};

/** Throws if the record exists but is corrupt, or has another format version. */
export function readTaskFile(storeDirectory: string): WorktreeTask | undefined {
  const path = join(storeDirectory, 'task.json');
  if (!existsSync(path)) return undefined;
  const stored = readJsonFile<Record<string, unknown>>(path);
  if (stored?.version !== FORMAT_VERSION)
    throw new Error(
      `cannot read the task record ${path}: expected format version ${FORMAT_VERSION}, found ${stored?.version ?? 'invalid JSON'}.`,
    );
  const entries = Object.entries(STORED_KEYS).map(([field, key]) => [field, stored[key]]);
  return Object.fromEntries(entries) as WorktreeTask;
}

export function writeTaskFile(task: WorktreeTask, env: NodeJS.ProcessEnv): void {
  const entries = Object.entries(STORED_KEYS).map(([field, key]) => [key, task[field as keyof WorktreeTask]]);
  const text = JSON.stringify({ version: FORMAT_VERSION, ...Object.fromEntries(entries) }, undefined, 2);
  replaceFile(join(getStoreDirectory(task.directory, env), 'task.json'), `${text}\n`, true);
}

/** Returns the task whose worktree contains `cwd`. A record that cannot be read counts as absent. */
export function findWorktreeTask(cwd: string, env: NodeJS.ProcessEnv): WorktreeTask | undefined {
  const parentSuffix = sep + join(WORKTREES_PATH);
  for (let path = resolveRealPath(resolve(cwd)); dirname(path) !== path; path = dirname(path)) {
    if (!dirname(path).endsWith(parentSuffix)) continue;
    const task = tryOrUndefined(() => readTaskFile(getStoreDirectory(path, env)));
    if (task) return task;
  }
  return undefined;
}

export function readDirectoryId(directory: string): string | undefined {
  const stats = lstatSync(directory, { bigint: true, throwIfNoEntry: false });
  // An inode number is reused immediately, so it identifies nothing without a creation time.
  return stats?.isDirectory() && stats.birthtimeNs ? `${stats.ino}-${stats.birthtimeNs}` : undefined;
}

/** False if the worktree has been removed, even if an editor or a watcher has created its directory again. */
export function hasWorktree({ directory, directoryId, discardedTree }: WorktreeTask): boolean {
  if (readDirectoryId(directory) === directoryId) return true;
  // A worktree that is restored from a backup has another id.
  return !discardedTree && tryOrUndefined(() => lstatSync(join(directory, '.git'))) !== undefined;
}

/** Maps `path` from `fromRoot` to `toRoot`. A path outside `fromRoot` is returned unchanged. */
export const rebasePath = (path: string, fromRoot: string, toRoot: string): string =>
  isPathInside(fromRoot, path) ? join(toRoot, relative(fromRoot, path)) : path;

/** Returns the real path of `cwd`. In a task's worktree, returns the corresponding directory of the user's checkout. */
export function resolveCheckoutPath(cwd: string, env: NodeJS.ProcessEnv): string {
  const path = resolveRealPath(resolve(cwd));
  const task = findWorktreeTask(path, env);
  return task ? rebasePath(path, task.directory, task.checkout) : path;
}

/** Returns the text that tells the model of a session in `cwd` about its worktree, if it has one. */
export function getWorktreeInstructions(cwd: string, env: NodeJS.ProcessEnv): string | undefined {
  const task = findWorktreeTask(cwd, env);
  if (!task) return undefined;
  return [
    `You work in your own git worktree, ${JSON.stringify(task.directory)}, on the branch ${JSON.stringify(task.branch)}.`,
    `Do not change the user's checkout, ${JSON.stringify(task.checkout)}, or any other worktree in it.`,
    'Files that git ignores, such as installed dependencies, were not copied.',
    "Do not stage or commit: the repository's git directory is outside your workspace.",
    'Leave your changes in the files. The user reviews and applies them from there.',
  ].join(' ');
}
