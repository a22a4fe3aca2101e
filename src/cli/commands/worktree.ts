/** `hnx-tap diff`, `apply` and `discard`. */
import { endSessionsIn, listWorkingSessions } from '../../daemon/end-sessions.js';
import {
  type ApplyOptions,
  applyTask,
  discardTask,
  findTaskById,
  findWorktreeTask,
  getTaskDiff,
  hasWorktree,
  type WorktreeTask,
} from '../../worktrees/index.js';
import { EXIT, UsageError } from '../exit.js';
import { printWarning } from '../process.js';
import { findKnownSession } from '../sessions/known-sessions.js';
import { printListing } from '../sessions/output.js';
import { escapeControl, formatCount, toSingleLine } from '../terminal/text.js';

const MAX_LISTED_PATHS = 20;

const { env } = process;

async function resolveTask(id: string): Promise<WorktreeTask> {
  const namedTask = findTaskById(id, '.', env);
  if (namedTask) return namedTask;
  // A fork, or any other later session, identifies the task by its directory.
  const session = await findKnownSession(id);
  const task = session && findWorktreeTask(session.cwd, env);
  if (task) return task;
  throw new UsageError(
    session
      ? `session ${session.sessionId} has no worktree. It was started without --worktree, or was discarded.`
      : `there is no task or session "${id}". \`hnx-tap sessions\` lists the ids.`,
  );
}

const isDeleted = (task: WorktreeTask): boolean => !task.discardedTree && !hasWorktree(task);

function warnIfDeleted(task: WorktreeTask): void {
  if (isDeleted(task))
    printWarning(
      `the worktree ${task.directory} has been deleted, so its uncommitted changes are unavailable.`,
    );
}

const formatPaths = (paths: string[]): string => paths.map((path) => `  ${toSingleLine(path)}\n`).join('');

export async function runDiffCommand(
  id: string,
  options: { stat?: boolean; binary?: boolean },
): Promise<number> {
  const task = await resolveTask(id);
  warnIfDeleted(task);
  const diff = await getTaskDiff(task, env, options);
  // A pipe receives the exact bytes, so that the patch applies.
  await printListing(process.stdout.isTTY ? escapeControl(diff.toString()) : diff);
  return EXIT.ok;
}

export async function runApplyCommand(id: string, options: ApplyOptions): Promise<number> {
  const task = await resolveTask(id);
  warnIfDeleted(task);
  if ((await listWorkingSessions(task.directory, env)).length > 0)
    printWarning(
      'the task is still working, so its changes may be incomplete. Apply again when it has finished.',
    );
  const { isApplied, changedPaths, conflictedPaths } = await applyTask(task, env, options);
  if (changedPaths.length > 0)
    await printListing(
      `Applied ${formatCount(changedPaths.length, 'file')} to ${toSingleLine(task.checkout)}:\n${formatPaths(changedPaths)}`,
    );
  if (conflictedPaths.length === 0) {
    if (changedPaths.length > 0) return EXIT.ok;
    await printListing(
      'Nothing to apply: the task has no changes that your working tree has not received.\n',
    );
    return isDeleted(task) && !task.appliedTree ? EXIT.failed : EXIT.ok;
  }
  const conflicts = `${formatCount(conflictedPaths.length, 'conflict')}:\n${formatPaths(conflictedPaths)}`;
  const location = task.discardedTree ? `on the branch ${task.branch}` : `in ${task.directory}`;
  if (isApplied)
    printWarning(`${conflicts}Resolve the conflict markers. The task's version of each file is ${location}.`);
  else {
    const remedy = options.withConflicts
      ? 'A file or directory that is not tracked occupies one of these paths. Move it, and apply again.'
      : `To resolve, run \`hnx-tap apply ${task.branch} --with-conflicts\` and edit the conflict markers,\nor change these files and apply again. The task's versions are ${location}.`;
    const outcome = changedPaths.length > 0 ? 'the later changes were not applied' : 'nothing was changed';
    printWarning(`${outcome}, because of ${conflicts}${remedy}`);
  }
  return EXIT.failed;
}

export async function runDiscardCommand(id: string): Promise<number> {
  const task = await resolveTask(id);
  await endSessionsIn(task.directory, env);
  const { hasSavedChanges, keptBranch, unsavedPaths } = await discardTask(task, env);
  const lines = [`Discarded ${task.name} of ${task.checkout}, and removed its worktree.`];
  if (hasSavedChanges)
    lines.push(
      `The changes that your working tree lacks are saved on the branch ${keptBranch}.`,
      `To recover them, run \`hnx-tap apply ${task.branch}\`, or for one file \`git restore --source=${keptBranch} -- <path>\`.`,
    );
  else if (keptBranch) lines.push(`The branch ${keptBranch} is kept.`);
  if (unsavedPaths.length > 0) {
    const omittedCount = unsavedPaths.length - MAX_LISTED_PATHS;
    const suffix = omittedCount > 0 ? `, and ${omittedCount} more` : '';
    lines.push(
      `Deleted without a copy, because git does not track them: ${unsavedPaths.slice(0, MAX_LISTED_PATHS).join(', ')}${suffix}`,
    );
  }
  await printListing(lines.map((line) => `${toSingleLine(line)}\n`).join(''));
  return EXIT.ok;
}
