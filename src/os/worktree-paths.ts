/** The locations of a worktree task's private git repository, which tasks write and snapshots read. */
import { hash } from 'node:crypto';
import { join } from 'node:path';
import { hnxHome } from './run-dir.js';

/** The directory of a checkout that contains its tasks' worktrees. */
export const WORKTREES_PATH = '.agents/worktrees';

/** The index in that repository that has the blob id and the timestamps of each file of the worktree. */
export const CACHE_INDEX_NAME = 'cache';

export const getTasksDirectory = (env: NodeJS.ProcessEnv): string => join(hnxHome(env), 'worktrees');
export const getPathKey = (path: string): string => hash('sha256', path).slice(0, 32);
export const getStoreDirectory = (worktree: string, env: NodeJS.ProcessEnv): string =>
  join(getTasksDirectory(env), getPathKey(worktree));
