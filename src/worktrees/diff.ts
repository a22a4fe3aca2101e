import { OpenTask } from './open-task.js';
import type { WorktreeTask } from './task-record.js';

const MAX_DIFF_BYTES = 256 * 2 ** 20;

export interface TaskStats {
  fileCount: number;
  addedLineCount: number;
  deletedLineCount: number;
}

async function runDiff(task: WorktreeTask, env: NodeJS.ProcessEnv, flags: string[]): Promise<string> {
  using openTask = await OpenTask.open(task, env);
  // A running task can delete or rewrite a file while git reads it.
  const tree = await openTask.readTree({ usesCache: true }).catch(() => openTask.readTree());
  const args = ['diff-tree', '-r', '--find-renames', ...flags, openTask.record.baseTree, tree];
  const output = await openTask.store.git.run(args, { maxBytes: MAX_DIFF_BYTES });
  if (output.length <= MAX_DIFF_BYTES) return output;
  throw new Error(`the diff of the task "${task.name}" exceeds 256 MiB. Use --stat.`);
}

/** Resolves with all that the task has changed. With `binary`, the patch includes the content of binary files. */
export async function getTaskDiff(
  task: WorktreeTask,
  env: NodeJS.ProcessEnv,
  { stat = false, binary = false } = {},
): Promise<Buffer> {
  const flags = stat ? ['--stat'] : ['--patch', ...(binary ? ['--binary'] : [])];
  return Buffer.from(await runDiff(task, env, flags), 'latin1');
}

export async function getTaskStats(task: WorktreeTask, env: NodeJS.ProcessEnv): Promise<TaskStats> {
  const rows = (await runDiff(task, env, ['--numstat'])).split('\n').slice(0, -1);
  // A binary file has `-` in both columns.
  const sumColumn = (index: number): number =>
    rows.reduce((sum, row) => sum + (Number(row.split('\t')[index]) || 0), 0);
  return { fileCount: rows.length, addedLineCount: sumColumn(0), deletedLineCount: sumColumn(1) };
}
