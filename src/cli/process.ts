import { constants } from 'node:os';
import { waitWithTimeout } from '../os/async.js';
import { EXIT, getErrorExitCode, getErrorMessage } from './exit.js';
import { escapeControl } from './terminal/text.js';

// Exceeds the worst-case time to terminate dsh and its child processes.
const EXIT_TIMEOUT_MS = 30_000;
const FLUSH_TIMEOUT_MS = 2000;

export function printWarning(message: string): void {
  process.stderr.write(`hnx-tap: ${escapeControl(message)}\n`);
}

/** Runs a command, and exits with its code. */
export async function runAndExit(run: () => Promise<number>): Promise<never> {
  const exitCode = await run().catch((error) => {
    printWarning(getErrorMessage(error));
    return getErrorExitCode(error);
  });
  process.exit(exitCode);
}

/** Waits for `closing` up to `EXIT_TIMEOUT_MS`. Surviving processes remain listed in their process records. */
export async function waitForClose(closing: Promise<unknown>): Promise<void> {
  const closed = closing.then(() => true);
  if (!(await waitWithTimeout(EXIT_TIMEOUT_MS, closed))) printExitTimeoutWarning();
}

function printExitTimeoutWarning(): void {
  printWarning(`shutdown timed out after ${EXIT_TIMEOUT_MS / 1000} s. Run \`hnx-tap leaks --fix\`.`);
}

/** Replaces the default action of `signals`: calls `listener` with 128 plus the signal number. */
export function onTerminationSignal(
  listener: (exitCode: number) => void,
  signals: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'],
): void {
  for (const signal of signals) {
    const exitCode = 128 + constants.signals[signal];
    const forceExit = (): void => {
      printExitTimeoutWarning();
      process.exit(exitCode);
    };
    process.on(signal, () => {
      // Ctrl-C may only cancel a turn.
      if (signal !== 'SIGINT' || signals.length > 1) setTimeout(forceExit, EXIT_TIMEOUT_MS).unref();
      listener(exitCode);
    });
  }
}

/**
 * Resolves when `text` and all earlier output are flushed, or with the write error. `process.exit` would truncate
 * them.
 */
export function writeAndFlush(
  stream: NodeJS.WriteStream,
  text: string | Uint8Array = '',
): Promise<NodeJS.ErrnoException | null | undefined> {
  // The callback gets the same error.
  stream.once('error', () => {});
  return new Promise((resolve) => stream.write(text, resolve));
}

/** Flushes stdout and stderr. A pager may block indefinitely, so the wait is bounded after a signal or --timeout. */
export async function flushOutput(exitCode: number): Promise<void> {
  const flushed = Promise.all([writeAndFlush(process.stdout), writeAndFlush(process.stderr)]);
  await (exitCode >= EXIT.timeout ? waitWithTimeout(FLUSH_TIMEOUT_MS, flushed) : flushed);
}
