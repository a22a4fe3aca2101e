import { EXIT } from '../exit.js';
import type { Screen } from './screen.js';
import { toJsonLine } from './text.js';
import type { CommandResult, View } from './view.js';

const CAUSES_BY_EXIT_CODE: Record<number, string> = {
  [EXIT.ok]: 'completed',
  [EXIT.failed]: 'failed',
  [EXIT.usage]: 'bad_input',
  [EXIT.incomplete]: 'unfinished',
  [EXIT.inputRequired]: 'refused',
  [EXIT.timeout]: 'timeout',
  [EXIT.cancelled]: 'cancelled',
  [EXIT.closedPipe]: 'closed_pipe',
};

/** These fields are present on every exit path, so scripts need not check for them. */
export function createResultLine({
  cause,
  usage,
  durationMs = performance.now(),
  ...result
}: CommandResult): object {
  const { exitCode, stopReason = 'end_turn' } = result;
  const hasReachedLimit = exitCode === EXIT.incomplete && stopReason !== 'end_turn';
  return {
    type: 'result',
    cause: cause ?? (hasReachedLimit ? stopReason : (CAUSES_BY_EXIT_CODE[exitCode] ?? 'signal')),
    text: '',
    answer: '',
    refused: [],
    ...result,
    usage: usage ?? { inputTokens: 0, outputTokens: 0 },
    durationMs: Math.round(durationMs),
  };
}

export function createJsonView(screen: Screen): View {
  let sessionId: string | undefined;
  /** Set while the last line is a result. */
  let reportedExitCode: number | undefined;

  function printLine(line: object): void {
    screen.writeStdout(toJsonLine(line));
    reportedExitCode = undefined;
  }

  function showResult(result: CommandResult): void {
    printLine({ type: 'result', sessionId, ...createResultLine(result) });
    reportedExitCode = result.exitCode;
  }

  return {
    startSession(id, cwd) {
      sessionId = id;
      printLine({ type: 'session', sessionId, cwd });
    },
    showEvent: printLine,
    showResult,
    handleExit: (result) => result.exitCode === reportedExitCode || showResult(result),
    showError: (message) => printLine({ type: 'error', message }),
  };
}
