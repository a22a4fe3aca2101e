/** The commands and their options. Each command's code is loaded only when it runs. */
import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { defineAcpCommand } from './definitions/acp.js';
import { defineAgentsCommand } from './definitions/agents.js';
import { defineCompletionCommands } from './definitions/completion.js';
import { defineConfigCommands } from './definitions/config.js';
import { defineConversationCommands } from './definitions/conversation.js';
import { defineHistoryCommands } from './definitions/history.js';
import { defineMaintenanceCommands } from './definitions/maintenance.js';
import { defineSessionCommands } from './definitions/session.js';
import { defineWorktreeCommands } from './definitions/worktree.js';

/** Defines every command, and parses nothing. A parse error is thrown as a `CommanderError`. */
export function createProgram({ isLogin = false } = {}): Command {
  const program = new Command('hnx-tap')
    .description('DeepSeek Harness (dsh), token by token, for editors, the terminal and programs.')
    .usage('[command] [options]')
    .addHelpText('after', '\nOn a terminal, `chat` is the default command: `hnx-tap`, `hnx-tap -c`.')
    .version(manifest.version)
    .showHelpAfterError('Add --help to see the options.')
    .exitOverride();
  defineAcpCommand(program, isLogin);
  defineConversationCommands(program);
  defineAgentsCommand(program);
  defineHistoryCommands(program);
  defineSessionCommands(program);
  defineWorktreeCommands(program);
  defineConfigCommands(program);
  defineMaintenanceCommands(program);
  defineCompletionCommands(program);
  return program;
}
