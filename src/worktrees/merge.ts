/** Computes the three-way merge of a task with the user's working tree, without writing to either. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { OpenTask } from './open-task.js';
import type { TaskStore, TreeChange } from './store.js';
import { readStamps } from './write-checkout.js';

export interface MergePlan {
  checkoutTree: string;
  /** The merged tree. It has conflict markers if there are `conflictedPaths`. */
  tree: string;
  /** The changes from `checkoutTree` to `tree`. */
  changes: TreeChange[];
  conflictedPaths: string[];
  /** The state of the checkout's files before they were read. */
  stamps: Map<string, string>;
}

async function mergeTrees(
  store: TaskStore,
  trees: { base: string; yours: string; task: string },
): Promise<{ tree: string; conflictedPaths: string[] }> {
  const baseCommit = await store.commitTree(trees.base, 'base');
  // The names of these refs are the labels of the conflict markers.
  for (const side of ['yours', 'task'] as const)
    writeFileSync(
      join(store.directory, 'refs', side),
      `${await store.commitTree(trees[side], side, baseCommit)}\n`,
    );
  const args = ['merge-tree', '--write-tree', '-z', '--name-only', '--no-messages', 'yours', 'task'];
  const [tree, ...conflictedPaths] = await store.git
    .readList(['-c', 'merge.directoryRenames=false', ...args], { allowedExitCode: 1 })
    .catch((error) => {
      throw new Error(`cannot merge: ${error.message}. Applying needs git 2.38 or later.`, { cause: error });
    });
  if (!tree) throw new Error('cannot merge: git merge-tree printed no tree.');
  return { tree, conflictedPaths };
}

export async function planMerge(
  { store, repository, record: { checkout } }: OpenTask,
  baseTree: string,
  taskTree: string,
): Promise<MergePlan> {
  // The paths of the user's index let git follow a file that the user has renamed.
  const paths = new Set([
    ...(await store.listTreePaths(baseTree)),
    ...(await store.listTreePaths(taskTree)),
    ...(await repository.readList(['ls-files', '-z'], { workTree: checkout })),
  ]);
  const stamps = readStamps(checkout, paths);
  const checkoutTree = await store.writeTree(checkout, paths);
  const { tree, conflictedPaths } = await mergeTrees(store, {
    base: baseTree,
    yours: checkoutTree,
    task: taskTree,
  });
  return {
    checkoutTree,
    tree,
    changes: await store.listChanges(checkoutTree, tree),
    conflictedPaths,
    stamps,
  };
}
