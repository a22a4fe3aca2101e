import { Argument, type Command } from 'commander';
import { runAndExit } from '../process.js';

export function defineCompletionCommands(program: Command): void {
  program
    .command('completion')
    .description('print the completion script for a shell')
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .usage('<bash|zsh|fish>')
    .action((shell) =>
      runAndExit(async () => (await import('../commands/completion.js')).runCompletionCommand(shell)),
    );

  // The words to complete follow `--`, so that commander does not parse them.
  program
    .command('__complete', { hidden: true })
    .action(({ args }) =>
      runAndExit(async () => (await import('../commands/completion.js')).runCompleteCommand(program, args)),
    );
}
