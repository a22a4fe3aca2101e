import { styleText } from 'node:util';
import type { LaunchOptions } from '../../dsh/launch-config.js';
import type { CheckResult } from '../doctor/check-result.js';
import { runChecks } from '../doctor/checks.js';
import { EXIT } from '../exit.js';
import { onTerminationSignal, writeAndFlush } from '../process.js';
import { openScreen } from '../terminal/screen.js';
import { escapeControl, toJsonLine } from '../terminal/text.js';

const NAME_COLUMNS = 14;
const MARKS = {
  ok: ['green', '✓'],
  skipped: ['dim', '-'],
  warning: ['yellow', '!'],
  failed: ['red', '✗'],
} as const;

function formatCheckResult(name: string, result: CheckResult): string {
  const [style, mark] = MARKS[result.status];
  const text = escapeControl('remedy' in result ? `${result.detail}\n→ ${result.remedy}` : result.detail);
  const indented = text.replaceAll('\n', `\n${' '.repeat(NAME_COLUMNS + 2)}`);
  return `${styleText(style, mark)} ${name.padEnd(NAME_COLUMNS)}${indented}\n`;
}

/** `hnx-tap doctor`. Resolves with 1 if a check has failed. */
export async function runDoctorCommand(
  options: LaunchOptions & { json?: boolean; selfTest?: boolean },
): Promise<number> {
  const generateResults = options.selfTest ? (await import('../doctor/self-test.js')).runSelfTest : runChecks;
  const screen = await openScreen();
  let exitCode: number = EXIT.ok;
  let signalExitCode: number | undefined;
  const stop = new Promise<number>((resolve) => onTerminationSignal(resolve)).then(
    (signal) => (signalExitCode = signal),
  );
  // The exit code must still report the result if stdout is closed.
  process.stdout.on('error', () => {});
  screen.showSpinner('Checking');
  try {
    for await (const [name, result] of generateResults(options, stop)) {
      if (signalExitCode) break;
      screen.writeStdout(
        options.json ? toJsonLine({ check: name, ...result }) : formatCheckResult(name, result),
      );
      if (result.status === 'failed') exitCode = EXIT.failed;
    }
  } finally {
    screen.stopSpinner();
  }
  await writeAndFlush(process.stdout);
  return signalExitCode ?? exitCode;
}
