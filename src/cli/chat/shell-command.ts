/** Runs the user's own `!command`, outside dsh's sandbox. */

import { addAbortListener } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import { newIdPrefix, type ToolCall } from '../../mapper/events.js';
import { getOutputTail } from '../../mapper/output-tail.js';
import { spawnOwnedProcess } from '../../os/owned-process.js';
import { openRunDir } from '../../os/run-dir.js';
import type { Conversation } from '../conversation/conversation.js';
import { escapeControl } from '../terminal/text.js';
import type { Widget } from '../terminal/widget.js';

/** The `name` of the `ToolCall` that records a `!command`. */
export const USER_SHELL_TOOL = '!';

const MAX_OUTPUT_CHARS = 1_000_000;
const MAX_PRINTED_LINES = 500;
const MAX_LINE_CHARS = 2000;
const TERMINATION_GRACE_MS = 1000;

const getShellArgv = (command: string): string[] =>
  process.platform === 'win32'
    ? ['powershell.exe', '-NoProfile', '-Command', command]
    : [process.env.SHELL || '/bin/sh', '-c', command];

/** Prints the first `MAX_PRINTED_LINES` lines of the text that is passed to `write`. */
function createOutputPrinter({ screen }: Conversation): { write(text: string): void; end(): void } {
  let partialLine = '';
  let lineCount = 0;
  function printLines(lines: string[]): void {
    const visibleLines = lines
      .slice(0, Math.max(0, MAX_PRINTED_LINES - lineCount))
      // A progress bar redraws its line after a carriage return.
      .map((line) => line.slice(line.lastIndexOf('\r', line.length - 2) + 1).replace(/\r$/, ''))
      .map((line) => `  ${escapeControl(stripVTControlCharacters(line.slice(0, MAX_LINE_CHARS)))}`);
    lineCount += lines.length;
    if (visibleLines.length > 0) screen.printLines(visibleLines);
  }
  return {
    write(text) {
      const lines = (partialLine + text).split('\n');
      partialLine = (lines.pop() ?? '').slice(-MAX_LINE_CHARS);
      printLines(lines);
    },
    end() {
      if (partialLine) printLines([partialLine]);
      const note = `  … ${lineCount - MAX_PRINTED_LINES} more; /show 1 prints the output`;
      if (lineCount > MAX_PRINTED_LINES) screen.printLines([screen.display.applyStyle('dim', note)]);
    },
  };
}

/** Wraps `input`, so that the user can keep typing while Esc and Ctrl-C call `onCancel`. */
const createCancelWidget = (input: Widget, onCancel: () => void): Widget => ({
  hasTopMargin: input.hasTopMargin,
  insert: (...args) => input.insert(...args),
  handleKey: (name, key) =>
    name === 'escape' || name === 'ctrl-c' ? onCancel() : input.handleKey(name, key),
  renderFrame(display, columns, height) {
    const { rows, caret } = input.renderFrame(display, columns, height);
    const note = display.truncateLine('Running your command. Esc terminates it.', 1);
    return { rows: [display.applyStyle('dim', note), ...rows], caret: { ...caret, row: caret.row + 1 } };
  },
});

/** Runs `command` in `cwd` with an empty stdin, and prints its output. Resolves when it and its descendants have exited. */
export async function runShellCommand(
  conversation: Conversation,
  input: Widget,
  { command, cwd }: { command: string; cwd: string },
): Promise<ToolCall> {
  const child = spawnOwnedProcess({
    argv: getShellArgv(command),
    cwd,
    env: process.env,
    runDir: openRunDir(),
    graceMs: TERMINATION_GRACE_MS,
  });
  child.stdin.end();
  conversation.delayExit(child.exited);
  const terminateCommand = (): void => void child.terminate();
  using _exitListener = addAbortListener(conversation.exitSignal, terminateCommand);
  const printer = createOutputPrinter(conversation);
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding('utf8').on('data', (text: string) => {
      output += text;
      if (output.length > 2 * MAX_OUTPUT_CHARS) output = getOutputTail(output, MAX_OUTPUT_CHARS);
      printer.write(text);
    });
  await conversation.inputReader.runWidget<unknown>((onDone) => {
    void child.exited.then(onDone);
    return createCancelWidget(input, terminateCommand);
  }, conversation.exitSignal);
  const { code, signal, error } = await child.exited;
  printer.end();
  if (error) throw new Error(`cannot run the command in ${cwd}: ${error.message}`);
  return {
    id: newIdPrefix(),
    name: USER_SHELL_TOOL,
    title: command,
    kind: 'execute',
    status: code === 0 ? 'completed' : 'failed',
    input: { command },
    output: getOutputTail(output, MAX_OUTPUT_CHARS),
    exitCode: code ?? undefined,
    signal: signal ?? undefined,
  };
}
