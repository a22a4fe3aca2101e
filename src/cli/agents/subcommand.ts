/** Runs hnx-tap's own commands as child processes. Each selects the build of its session's daemon by itself. */

import { spawn } from 'node:child_process';
import { addAbortListener, once } from 'node:events';
import type { Readable } from 'node:stream';
import type { Invocation } from '../conversation/invocation.js';

const MAX_OUTPUT_CHARS = 1_000_000;

interface CapturedOutput {
  text: string;
  /** True if the output exceeded `MAX_OUTPUT_CHARS`. */
  isTruncated: boolean;
}

export interface SubcommandResult {
  /** `null` if a signal has terminated the command. */
  exitCode: number | null;
  stdout: CapturedOutput;
  stderr: CapturedOutput;
}

interface SubcommandOptions {
  input?: string;
  cwd?: string;
}

const toNodeArguments = (args: string[]): string[] => [...process.execArgv, process.argv[1] ?? '', ...args];

async function captureOutput(stream: Readable): Promise<CapturedOutput> {
  let text = '';
  for await (const chunk of stream.setEncoding('utf8')) if (text.length <= MAX_OUTPUT_CHARS) text += chunk;
  return { text: text.slice(0, MAX_OUTPUT_CHARS), isTruncated: text.length > MAX_OUTPUT_CHARS };
}

/** Runs `hnx-tap <args>` without a terminal, with `input` on its stdin. */
async function runSubcommand(
  args: string[],
  { input = '', cwd }: SubcommandOptions,
): Promise<SubcommandResult> {
  const child = spawn(process.execPath, toNodeArguments(args), { cwd });
  // A command that exits before it reads stdin reports its own error.
  child.stdin.on('error', () => {}).end(input);
  const [[exitCode], stdout, stderr] = await Promise.all([
    once(child, 'exit'),
    captureOutput(child.stdout),
    captureOutput(child.stderr),
  ]);
  return { exitCode, stdout, stderr };
}

export const joinOutput = ({ stdout, stderr }: SubcommandResult): string =>
  (stdout.text + stderr.text).trimEnd();

/** Resolves with `undefined` if the command has failed, after printing its output. */
export async function runCheckedSubcommand(
  invocation: Invocation,
  args: string[],
  options: SubcommandOptions,
): Promise<SubcommandResult | undefined> {
  invocation.screen.showSpinner(`hnx-tap ${args[0]}`);
  const result = await runSubcommand(args, options).finally(() => invocation.screen.stopSpinner());
  if (result.exitCode === 0) return result;
  invocation.printMessage('red', joinOutput(result) || `hnx-tap ${args[0]} was terminated.`);
  return undefined;
}

/** Runs `hnx-tap <args>` on this terminal. `signal` terminates it. */
export async function runInteractiveSubcommand(args: string[], signal: AbortSignal): Promise<void> {
  const child = spawn(process.execPath, toNodeArguments(args), { stdio: 'inherit' });
  using _abortListener = addAbortListener(signal, () => child.kill());
  await once(child, 'exit');
}
