import type { Command } from 'commander';
import { runAndExit } from '../process.js';

const importCommands = (): Promise<typeof import('../commands/worktree.js')> =>
  import('../commands/worktree.js');

/** Defines the commands for a task that was started with `--worktree`. */
export function defineWorktreeCommands(program: Command): void {
  const addTaskCommand = (name: string): Command =>
    program.command(name).argument('<id>', "the session id, a unique prefix of it, or the task's name");

  addTaskCommand('diff')
    .description('print all that a worktree task has changed')
    .option('--stat', 'print only the number of changed lines of each file')
    .option('--binary', 'include the content of binary files, for `git apply`')
    .action((id, options) => runAndExit(async () => (await importCommands()).runDiffCommand(id, options)));

  addTaskCommand('apply')
    .description("merge a worktree task's changes into your working tree")
    .option('--with-conflicts', 'apply despite conflicts, and write conflict markers')
    .action((id, options) => runAndExit(async () => (await importCommands()).runApplyCommand(id, options)));

  addTaskCommand('discard')
    .description('stop a task and remove its worktree; unapplied changes stay recoverable')
    .action((id) => runAndExit(async () => (await importCommands()).runDiscardCommand(id)));
}
