/** Merges a task into the user's working tree. The user's index and commits are never changed. */

import { decodePath } from '../snapshots/paths.js';
import { planMerge } from './merge.js';
import { OpenTask } from './open-task.js';
import { lockPath } from './store.js';
import type { WorktreeTask } from './task-record.js';
import { findObstructedPaths, readStamps, writeCheckout } from './write-checkout.js';

export interface ApplyOptions {
  /** Apply despite conflicts, and write conflict markers in the text files that have one. */
  withConflicts?: boolean;
}

/** Paths are relative to the root of the checkout. */
export interface ApplyResult {
  /** False if conflicts prevented the apply. The task's changes were then not merged. */
  isApplied: boolean;
  changedPaths: string[];
  conflictedPaths: string[];
}

/** Finishes an interrupted apply, and resolves with the paths written. After a later edit of its files, it writes none. */
async function finishPendingApply(openTask: OpenTask): Promise<string[]> {
  const { store } = openTask;
  const { checkout, pendingApply } = openTask.record;
  if (!pendingApply) return [];
  const [fromTree, toTree, taskTree] = pendingApply;
  const plannedChanges = new Map(
    (await store.listChanges(fromTree, toTree)).map((change) => [change.path, change]),
  );
  const stamps = readStamps(checkout, plannedChanges.keys());
  const currentTree = await store.writeTree(checkout, plannedChanges.keys());
  const changes = (await store.listChanges(currentTree, toTree)).filter(({ path }) =>
    plannedChanges.has(path),
  );
  const isEdited = changes.some(({ path, from }) => {
    const expected = plannedChanges.get(path)?.from;
    return from.objectId !== expected?.objectId || from.mode !== expected.mode;
  });
  if (isEdited || findObstructedPaths(checkout, changes).length > 0) return [];
  await writeCheckout(store, checkout, changes, stamps, () => {});
  openTask.update({ appliedTree: taskTree, pendingApply: undefined });
  return changes.map(({ path }) => path);
}

/** Applies the changes that the task has made since the previous apply. */
export async function applyTask(
  task: WorktreeTask,
  env: NodeJS.ProcessEnv,
  { withConflicts = false }: ApplyOptions = {},
): Promise<ApplyResult> {
  using openTask = await OpenTask.open(task, env);
  const { store } = openTask;
  const { checkout, pendingApply } = openTask.record;
  using _checkoutLock = await lockPath(checkout, env);
  const finishedPaths = await finishPendingApply(openTask);
  const finishedConflicts = openTask.record.pendingApply ? [] : (pendingApply?.[3] ?? []);
  const createResult = (isApplied: boolean, paths: string[], conflictedPaths: string[]): ApplyResult => ({
    isApplied,
    changedPaths: [...new Set([...finishedPaths, ...paths])].map(decodePath),
    conflictedPaths: [...new Set([...finishedConflicts, ...conflictedPaths])].map(decodePath),
  });
  const taskTree = await openTask.readTree();
  if (pendingApply?.[2] === taskTree && !openTask.record.pendingApply) return createResult(true, [], []);
  const baseTree = await openTask.readMergeBase(taskTree);
  if (taskTree === baseTree) return createResult(true, [], []);

  const { checkoutTree, tree, changes, conflictedPaths, stamps } = await planMerge(
    openTask,
    baseTree,
    taskTree,
  );
  const obstructedPaths = findObstructedPaths(checkout, changes);
  if (obstructedPaths.length > 0 || (conflictedPaths.length > 0 && !withConflicts))
    return createResult(false, [], [...conflictedPaths, ...obstructedPaths]);
  await writeCheckout(store, checkout, changes, stamps, () =>
    openTask.update({
      pendingApply: [checkoutTree, tree, taskTree, conflictedPaths],
    }),
  );
  openTask.update({ appliedTree: taskTree, pendingApply: undefined });
  const changedPaths = changes.map(({ path }) => path);
  return createResult(true, changedPaths, conflictedPaths);
}
