import type { Command } from 'commander';
import { runAndExit } from '../process.js';
import { addDaemonOptions, addDshAndTraceOptions } from './options.js';

/** @param isLogin True if an editor passed `--login`, which runs `login` with the agent's options. */
export function defineAcpCommand(program: Command, isLogin: boolean): void {
  addDaemonOptions(addDshAndTraceOptions(program.command('acp')))
    .description('run an ACP agent on stdio, as a replacement for `dsh --profile acp`')
    .usage('[options] [-- <more arguments for dsh>]')
    .action((options) =>
      runAndExit(async () =>
        isLogin
          ? (await import('../commands/login.js')).runLoginCommand({ ...options, trace: undefined })
          : (await import('../commands/acp.js')).runAcpCommand(options),
      ),
    );
}
