import type { Command } from 'commander';
import { runAndExit } from '../process.js';
import { addDshOptions, addOutputOptions, addSessionCommand, parseSeconds } from './options.js';

/** Defines the commands that take a session id. */
export function defineSessionCommands(program: Command): void {
  addOutputOptions(addSessionCommand(program, 'attach'))
    .description('attach to a live session in the daemon, even during a turn')
    .option('--cancel', 'cancel the running turn and exit')
    .action((id, options) =>
      runAndExit(async () => (await import('../commands/attach.js')).runAttachCommand(id, options)),
    );

  program
    .command('wait')
    .argument('<id...>', 'session ids, or unique prefixes of them')
    .description("wait for a session's turn, print its answer and exit with its code")
    .option('--any', 'with several ids, wait only for the first turn that ends')
    .option('--json', 'print one JSON event per line')
    .option('--timeout <seconds>', 'timeout for waiting; the turn is not cancelled', parseSeconds)
    .action((ids, options) =>
      runAndExit(async () =>
        ids.length === 1
          ? (await import('../commands/wait.js')).runWaitCommand(ids[0], options)
          : (await import('../commands/wait-many.js')).runWaitManyCommand(ids, options),
      ),
    );

  addSessionCommand(program, 'show')
    .description('print a live or a stored conversation')
    .option('--json', 'print one JSON event per line')
    .action((id, options) =>
      runAndExit(async () => (await import('../commands/show.js')).runShowCommand(id, options)),
    );

  addSessionCommand(program, 'close')
    .description('close a live session, cancel its turn and terminate its commands')
    .action((id) => runAndExit(async () => (await import('../commands/close.js')).runCloseCommand(id)));

  addDshOptions(addSessionCommand(program, 'rename'))
    .description('set the title of a live or stored session')
    .argument('<title...>')
    .action((id, words, options) =>
      runAndExit(async () => (await import('../commands/rename.js')).runRenameCommand(id, words, options)),
    );

  addDshOptions(program.command('delete'))
    .description('permanently delete sessions that no client has open')
    .argument('<id...>', 'session ids, or unique prefixes of them')
    .action((ids, options) =>
      runAndExit(async () => (await import('../commands/delete.js')).runDeleteCommand(ids, options)),
    );
}
