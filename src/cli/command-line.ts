/** Parses `process.argv`, and runs the command that it selects. */
import { type Command, CommanderError } from 'commander';
import { escapeTextArguments, findCommand, isImplicitChat, unescapeTextArgument } from './arguments.js';
import { EXIT, getErrorMessage } from './exit.js';
import { printWarning, runAndExit, writeAndFlush } from './process.js';
import { createProgram } from './program.js';
import { selectBuild } from './select-build.js';
import { toJsonLine } from './terminal/text.js';

// To log in, an editor appends `--login` to the agent's arguments, or replaces them with it.
if (process.argv[2] === '--login') process.argv.splice(2, 0, 'acp');
const isLogin = process.argv[2] === 'acp' && process.argv.at(-1) === '--login';
if (isLogin) process.argv.pop();

// Arguments after `--` are passed to dsh.
const separatorIndex = process.argv.includes('--') ? process.argv.indexOf('--') : process.argv.length;
const dshArgs = process.argv.slice(separatorIndex + 1);
const args = process.argv.slice(2, separatorIndex);

/** Returns the session id that is the command's first argument, unless the command has several ids. */
function getSessionIdArgument(command: Command): string | undefined {
  const ids = command.registeredArguments[0]?.name() === 'id' ? [command.processedArgs[0]].flat() : [];
  return ids.length === 1 ? ids[0] : undefined;
}

async function runCommandLine(): Promise<void> {
  const program = createProgram({ isLogin }).hook('preAction', (_program, command) => {
    command.processedArgs = command.processedArgs.map(unescapeTextArgument);
    command.setOptionValue('args', dshArgs);
    return selectBuild(command.opts(), getSessionIdArgument(command));
  });
  const isTerminal = (): boolean =>
    [process.stdout, process.stderr, process.stdin].every(({ isTTY }) => isTTY);
  if (!findCommand(program, args[0]) && isTerminal() && isImplicitChat(program, args)) {
    args.unshift('chat');
    // `selectBuild` may pass the command line to a build that has no default command.
    process.argv.splice(2, 0, 'chat');
  }
  await program.parseAsync(escapeTextArguments(program, args), { from: 'user' });
}

async function reportParseError(error: unknown): Promise<number> {
  // commander has printed its own errors.
  if (!(error instanceof CommanderError)) printWarning(getErrorMessage(error));
  else if (error.exitCode === 0) return EXIT.ok;
  if (args.includes('--json') && ['run', 'chat', 'wait', 'attach'].includes(args[0] ?? '')) {
    const { createResultLine } = await import('./terminal/json-view.js');
    const resultLine = createResultLine({ exitCode: EXIT.usage, error: getErrorMessage(error) });
    await writeAndFlush(process.stdout, toJsonLine(resultLine));
  }
  return EXIT.usage;
}

runCommandLine().catch((error) => runAndExit(() => reportParseError(error)));
