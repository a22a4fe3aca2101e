import { isPathInside } from '../os/sandbox-paths.js';
import { getTasksDirectory } from '../os/worktree-paths.js';
import { findEnclosingRepository } from '../snapshots/scan/repository.js';
import { listPaths } from '../snapshots/store/store.js';
import { TaskInputError } from './errors.js';
import { readTaskFile, resolveCheckoutPath, type WorktreeTask } from './task-record.js';

function readTasks(env: NodeJS.ProcessEnv, readErrors: unknown[] = []): WorktreeTask[] {
  return listPaths(getTasksDirectory(env)).flatMap((storeDirectory) => {
    try {
      return readTaskFile(storeDirectory) ?? [];
    } catch (error) {
      readErrors.push(error);
      return [];
    }
  });
}

/** Lists the tasks that have not been discarded. */
export const listTasks = (env: NodeJS.ProcessEnv): WorktreeTask[] =>
  readTasks(env).filter(({ discardedTree }) => !discardedTree);

/**
 * Finds a task by its name, its branch, or a prefix of the id of the session that created it. In a repository, a
 * name matches only that repository's tasks. Throws if there is no match and a record cannot be read.
 */
export function findTaskById(id: string, cwd: string, env: NodeJS.ProcessEnv): WorktreeTask | undefined {
  if (!id) throw new TaskInputError('the task id is empty.');
  const readErrors: unknown[] = [];
  const tasks = readTasks(env, readErrors);
  const currentPath = resolveCheckoutPath(cwd, env);
  const namedTasks = tasks.filter(({ name, branch }) => name === id || branch === id);
  const matches = [
    namedTasks.filter(({ checkout }) => isPathInside(checkout, currentPath)),
    findEnclosingRepository(currentPath) ? [] : namedTasks,
    tasks.filter(({ sessionId }) => sessionId?.startsWith(id)),
  ].find((candidates) => candidates.length > 0);
  if (!matches && readErrors.length > 0) throw readErrors[0];
  if (!matches || matches.length === 1) return matches?.[0];
  throw new TaskInputError(
    `"${id}" matches ${matches.length} tasks. Use a longer session id, or run the command in the task's repository.`,
  );
}
