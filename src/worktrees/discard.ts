/** Removes a task's worktree, after saving the changes that the checkout has not received. */
import { renameSync, rmSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { decodePath } from '../snapshots/paths.js';
import { readRegularFile } from '../snapshots/scan/repository.js';
import { planMerge } from './merge.js';
import { OpenTask } from './open-task.js';
import type { WorktreeTask } from './task-record.js';

export interface DiscardResult {
  /** True if the checkout lacks some of the task's changes. They are committed on its branch, and can still be applied. */
  hasSavedChanges: boolean;
  /** The task's branch, if it is kept because it has commits. */
  keptBranch?: string;
  /** The ignored paths and nested `.git` directories that were deleted without a copy. */
  unsavedPaths: string[];
}

/** Commits `tree` on the task's branch, in the user's repository. */
async function commitOnBranch(openTask: OpenTask, tree: string): Promise<void> {
  const { store, repository } = openTask;
  const { name, branch, baseCommit, baseTree } = openTask.record;
  const tip = await openTask.readBranchTip();
  const parent = tip ?? baseCommit;
  const commitTree = await store.patchTree(baseCommit, await store.listChanges(baseTree, tree));
  if (tip && (await store.listChanges(tip, commitTree)).length === 0) return;
  const commit = await store.commitTree(commitTree, `Save the discarded task ${name}`, parent);
  const pack = await store.git.run(['pack-objects', '--quiet', '--revs', '--stdout'], {
    input: Buffer.from(`${commit}\n^${parent}\n`),
  });
  await repository.run(['index-pack', '--stdin'], { input: Buffer.from(pack, 'latin1') });
  await repository.run(['update-ref', `refs/heads/${branch}`, commit, tip ?? '']);
}

/** `git worktree remove` is not used, because it reads the worktree's `.git` file and runs `git status` there. */
async function removeWorktree(openTask: OpenTask): Promise<void> {
  const { directory, adminDirectory } = openTask.record;
  // After the rename, an interrupted removal cannot be mistaken for a task that has deleted files.
  const removedDirectory = join(dirname(directory), `.removing-${basename(directory)}`);
  await rm(removedDirectory, { recursive: true, force: true });
  if (openTask.hasWorktree) renameSync(directory, removedDirectory);
  // After `git worktree prune`, another worktree can have the same `adminDirectory`.
  const linkedFile = decodePath(readRegularFile(join(adminDirectory, 'gitdir'))).trim();
  if (resolve(adminDirectory, linkedFile) === join(directory, '.git'))
    await rm(adminDirectory, { recursive: true, force: true });
  await rm(removedDirectory, { recursive: true, force: true, maxRetries: 3 });
}

/** True if a working tree other than the task's has the task's branch checked out. */
async function isBranchInUse({ repository, record }: OpenTask): Promise<boolean> {
  const entries = decodePath(await repository.run(['worktree', 'list', '--porcelain'])).split('\n\n');
  return entries
    .map((entry) => entry.split('\n'))
    .some(
      ([firstLine = '', ...lines]) =>
        lines.includes(`branch refs/heads/${record.branch}`) &&
        resolve(firstLine.slice('worktree '.length)) !== record.directory,
    );
}

/** True if merging `tree` would change nothing. A merge that fails counts as false. */
async function isContainedInCheckout(openTask: OpenTask, tree: string): Promise<boolean> {
  const { baseTree } = openTask.record;
  if (tree === baseTree) return true;
  const plan = await planMerge(openTask, baseTree, tree).catch(() => undefined);
  return plan?.changes.length === 0 && plan.conflictedPaths.length === 0;
}

/** The caller must first end the sessions in the worktree. Files that git ignores are deleted without a copy. */
export async function discardTask(task: WorktreeTask, env: NodeJS.ProcessEnv): Promise<DiscardResult> {
  using openTask = await OpenTask.open(task, env);
  const { branch, baseCommit, directory, discardedTree } = openTask.record;
  const tree = await openTask.readTree();
  // Deleting the branch of a discarded task abandons its saved changes.
  const isAbandoned = discardedTree && !openTask.hasWorktree && !(await openTask.readBranchTip());
  const hasSavedChanges = !isAbandoned && !(await isContainedInCheckout(openTask, tree));
  const unsavedPaths = openTask.hasWorktree
    ? (await openTask.store.listOmittedPaths(directory, tree)).map(decodePath)
    : [];
  const isInUse = await isBranchInUse(openTask);
  if (hasSavedChanges && (openTask.hasWorktree || !discardedTree)) {
    if (isInUse)
      throw new Error(
        `cannot save the task on the branch "${branch}": it is checked out elsewhere. Switch branches there.`,
      );
    await commitOnBranch(openTask, tree);
  }
  openTask.update({ discardedTree: tree });
  await removeWorktree(openTask);
  if (hasSavedChanges) return { hasSavedChanges, keptBranch: branch, unsavedPaths };
  const tip = await openTask.readBranchTip();
  const isDeletable = tip === baseCommit && !isInUse;
  if (isDeletable) await openTask.repository.run(['update-ref', '-d', `refs/heads/${branch}`, baseCommit]);
  rmSync(join(openTask.store.directory, 'task.json'));
  await rm(openTask.store.directory, { recursive: true, force: true });
  return { hasSavedChanges, keptBranch: tip && !isDeletable ? branch : undefined, unsavedPaths };
}
