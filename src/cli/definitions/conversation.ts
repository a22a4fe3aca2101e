import { type Command, Option } from 'commander';
import { runAndExit } from '../process.js';
import {
  addDaemonOptions,
  addDshAndTraceOptions,
  addOutputOptions,
  appendValue,
  parsePositiveInteger,
  parseSeconds,
} from './options.js';

/** Adds the options of `run` and `chat`. */
function addConversationOptions(command: Command): Command {
  const hasPicker = command.name() === 'chat';
  command
    .option(
      `-r, --resume ${hasPicker ? '[id]' : '<id>'}`,
      `resume a session by its id or a unique prefix${hasPicker ? '; omit the id to open a picker' : ''}`,
    )
    .addOption(new Option('-c, --continue', "resume this directory's latest session").conflicts('resume'))
    .addOption(new Option('--fork <id>', 'continue in a copy of a session').conflicts(['resume', 'continue']))
    .addOption(
      new Option('-w, --worktree', 'start in a new git worktree and branch, from HEAD').conflicts([
        'resume',
        'continue',
        'fork',
      ]),
    )
    .option('--name <name>', "name the session, and its worktree's branch")
    .option('--mode <mode>', 'read-only, workspace-write, danger-full-access or plan')
    .option('-m, --model <model>', 'model name, or provider/name')
    .option('--effort <effort>', 'reasoning effort, such as off, low, high or max')
    .option('--cwd <directory>', "working directory (default: the current one, or a resumed session's)")
    .option('--detach', 'keep the session in the daemon; `run` then prints its id and exits immediately')
    .option(
      '--allow <rule>',
      "allow tool calls that match the rule, such as 'bash(npm test *)'; repeatable",
      appendValue,
    )
    .option('-f, --file <path>', 'add a text file or an image to the prompt; repeatable', appendValue)
    .option('--system-prompt <text>', "append the text to dsh's system prompt")
    .option('--mcp-config <file>', 'use the MCP servers of this mcpServers file; repeatable', appendValue)
    .option('--max-steps <n>', 'maximum number of agent steps per turn', parsePositiveInteger)
    .option('--timeout <seconds>', 'timeout for startup and for each turn', parseSeconds);
  return addDaemonOptions(addDshAndTraceOptions(addOutputOptions(command)));
}

export function defineConversationCommands(program: Command): void {
  addConversationOptions(program.command('run'))
    .description('run one turn; piped stdin is appended to the prompt')
    .argument('[prompt...]')
    .option('--schema <file>', 'print only JSON that is valid against this JSON Schema')
    .usage('[options] [prompt...] [-- <more arguments for dsh>]')
    .action((words, options) =>
      runAndExit(async () => (await import('../commands/run.js')).runPromptCommand(words, options)),
    );

  addConversationOptions(program.command('chat'))
    .description('start an interactive chat in the terminal')
    .argument('[prompt...]')
    .usage('[options] [prompt...] [-- <more arguments for dsh>]')
    .action((words, options) =>
      runAndExit(async () => (await import('../commands/chat.js')).runChatCommand(words, options)),
    );
}
