import type { Command } from 'commander';
import { runAndExit } from '../process.js';

export function defineAgentsCommand(program: Command): void {
  program
    .command('agents')
    .description('watch live sessions and tasks; answer, attach, diff, apply or discard')
    .action(() => runAndExit(async () => (await import('../commands/agents.js')).runAgentsCommand()));
}
