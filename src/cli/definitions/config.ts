import { Argument, type Command } from 'commander';
import { runAndExit } from '../process.js';
import { addDshOptions } from './options.js';

/** Defines the commands that change the user's configuration and credentials. */
export function defineConfigCommands(program: Command): void {
  program
    .command('config')
    .description('read and edit ~/.hnx/config.yaml')
    .addArgument(new Argument('<action>').choices(['get', 'set', 'unset', 'list']))
    .argument('[key]', 'model, effort, mode, mcpServers, claw, dsh or notify; a dot selects a nested key')
    .argument('[value]', 'the value for `set`')
    .usage('<get|set|unset|list> [options] [key] [value]')
    .option('--project', "use the overrides of the directory's project")
    .option('--cwd <directory>', 'project directory (default: the current one)')
    .option('--json', 'print JSON')
    .action((action, key, value, options) =>
      runAndExit(async () =>
        (await import('../commands/config.js')).runConfigCommand(action, key, value, options),
      ),
    );

  program
    .command('mcp')
    .description("approve or reject the MCP servers of the project's .mcp.json")
    .addArgument(new Argument('<action>').choices(['approve', 'reject']))
    .usage('<approve|reject> [options]')
    .option('--sha256 <hash>', 'approve without prompting, if the content has this hash')
    .option('--cwd <directory>', 'project directory (default: the current one)')
    .action((action, options) =>
      runAndExit(async () => (await import('../commands/mcp.js')).runMcpCommand(action, options)),
    );

  addDshOptions(program.command('login'))
    .description('store an API key in dsh; prompts for the key, or reads it from stdin')
    .option('--provider <name>', "provider of the key (default: dsh's default provider)")
    // commander's error for an excess argument would print the key.
    .allowExcessArguments()
    .action((options, { args }) =>
      runAndExit(async () => (await import('../commands/login.js')).runLoginCommand(options, args)),
    );

  addDshOptions(program.command('logout'))
    .description('remove the API key that is stored in dsh')
    .option('--provider <name>', "provider of the key (default: dsh's default provider)")
    .action((options) =>
      runAndExit(async () => (await import('../commands/logout.js')).runLogoutCommand(options)),
    );
}
