import { EXIT } from '../exit.js';
import { flushOutput, onTerminationSignal, waitForClose } from '../process.js';
import { openScreen } from '../terminal/screen.js';
import { Conversation } from './conversation.js';
import type { TerminalOptions } from './options.js';

/** Runs `body` until it settles or a signal or error stops it. Resolves with the exit code after cleanup. */
export async function runConversation(
  options: TerminalOptions,
  body: (conversation: Conversation) => Promise<number>,
): Promise<number> {
  const conversation = new Conversation(options, await openScreen());
  const quit = (exitCode: number): void => conversation.quit(exitCode);
  let stdoutExitCode: number | undefined;
  onTerminationSignal(() => conversation.interrupt(), ['SIGINT']);
  onTerminationSignal(quit, ['SIGTERM', 'SIGHUP']);
  // `setRawMode` fails on a closed terminal, and dsh must still be terminated.
  if (process.stdin.isTTY) process.stdin.on('error', () => quit(EXIT.hangUp));
  process.stdout.on('error', ({ code, message }: NodeJS.ErrnoException) => {
    stdoutExitCode ??= code === 'EPIPE' ? EXIT.closedPipe : process.stdout.isTTY ? EXIT.hangUp : EXIT.failed;
    if (stdoutExitCode === EXIT.failed) conversation.reportError(`cannot write to stdout: ${message}.`);
    quit(stdoutExitCode);
  });

  void body(conversation).then(quit, (error) => conversation.fail(error));
  const exitCode = await conversation.exitCode;
  await waitForClose(conversation.close());
  // Wait until a slow reader has consumed all output, unless a signal arrives.
  const signalExitCode = new Promise<number>((resolve) => onTerminationSignal(resolve));
  return Promise.race([
    signalExitCode,
    flushOutput(exitCode).then(() => exitCode || (stdoutExitCode ?? exitCode)),
  ]);
}
