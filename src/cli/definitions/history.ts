import { type Command, Option } from 'commander';
import { runAndExit } from '../process.js';

const STATES = ['waiting', 'busy', 'idle', 'failed', 'interrupted', 'stored'];

/** Defines the commands that read all sessions. */
export function defineHistoryCommands(program: Command): void {
  program
    .command('sessions')
    .description('list stored and live sessions, newest first')
    .option('--cwd <directory>', 'list only the sessions of this directory')
    .option('--search <text>', 'list only the sessions whose messages or title contain this text')
    .addOption(new Option('--state <state>', 'list only the sessions in this state').choices(STATES))
    .option('--json', 'print one JSON object per line')
    .action((options) =>
      runAndExit(async () => (await import('../commands/sessions.js')).runSessionsCommand(options)),
    );

  program
    .command('usage')
    .description("show tokens and the cache hit rate, from dsh's logs")
    .addOption(
      new Option('--by <group>', 'what each row sums').choices(['day', 'model', 'session']).default('day'),
    )
    .option('--since <date>', 'count only the requests from this local day on, as YYYY-MM-DD')
    .option('--cwd <directory>', 'count only the sessions of this directory')
    .option('--json', 'print one JSON object per line')
    .action((options) =>
      runAndExit(async () => (await import('../commands/usage.js')).runUsageCommand(options)),
    );
}
