import { Argument, type Command } from 'commander';
import { runAndExit } from '../process.js';
import { addDshAndTraceOptions, addDshOptions, parsePositiveInteger } from './options.js';

export function defineMaintenanceCommands(program: Command): void {
  addDshOptions(program.command('daemon'))
    .description('keep a booted dsh ready, and sessions alive; `run` stays in the foreground')
    .addArgument(new Argument('<action>').choices(['start', 'stop', 'status', 'run']))
    .usage('<start|stop|status|run> [options] [-- <more arguments for dsh>]')
    .option('--json', 'print one JSON object')
    .action((action, options) =>
      runAndExit(async () => (await import('../commands/daemon.js')).runDaemonCommand(action, options)),
    );

  addDshAndTraceOptions(program.command('doctor'))
    .description('check the requirements for streaming, without using tokens')
    .usage('[options] [-- <more arguments for dsh>]')
    .option('--self-test', 'test approvals, plan mode, undo and more against a scripted model')
    .option('--json', 'print one JSON object for each check')
    .action((options) =>
      runAndExit(async () => (await import('../commands/doctor.js')).runDoctorCommand(options)),
    );

  program
    .command('prune')
    .description('report the disk use of ~/.hnx, and remove caches and unused data')
    .option('-n, --dry-run', 'only report')
    .option('--snapshots', 'also delete the snapshots that /undo and /recover restore, after a confirmation')
    .option(
      '--older-than <days>',
      'with --snapshots, keep the snapshots of the last <days> days',
      parsePositiveInteger,
    )
    .option('-y, --yes', 'confirm --snapshots without prompting')
    .option('--json', 'print one JSON object')
    .action((options) =>
      runAndExit(async () => (await import('../commands/prune.js')).runPruneCommand(options)),
    );

  program
    .command('leaks')
    .description('list the orphaned processes and stale files of killed hnx-tap processes')
    .option('--json', 'print one JSON object')
    .option('--fix', 'terminate those processes and remove those files')
    .action((options) =>
      runAndExit(async () => (await import('../commands/leaks.js')).runLeaksCommand(options)),
    );
}
