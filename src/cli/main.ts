import { runAndExit } from './process.js';

// A closed stderr must not crash the process.
process.stderr.on('error', () => {});

const commandLine = process.argv.slice(2).join(' ');
// Editors and hnx-tap itself use these two command lines. They have no options, and loading the parser would delay
// dsh's spawn.
if (commandLine === 'acp') void runAndExit(async () => (await import('./commands/acp.js')).runAcpCommand({}));
else if (commandLine === 'daemon run' && process.env.HNX_DAEMON_BACKGROUND)
  void runAndExit(async () => (await import('./commands/daemon-run.js')).runDaemon({}).then(() => 0));
else void import('./command-line.js');
