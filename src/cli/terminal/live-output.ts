import { stripVTControlCharacters } from 'node:util';
import type { ToolCall } from '../../mapper/events.js';
import { getOutputTail } from '../../mapper/output-tail.js';
import { getCallTitle } from './cards.js';
import type { Display } from './display.js';
import { escapeControl, formatCount, toSingleLine } from './text.js';

/** A command that exits within this time of its first output is shown only as a card. */
const BATCH_MS = 50;
const MAX_BATCH_LINES = 50;
const MAX_LINE_CHARS = 1000;
const MAX_TITLE_CHARS = 30;
const TAIL_LINES = 4;
const MAX_RETAINED_CHARS = 1_000_000;

interface RunningCommand {
  title: string;
  lines: string[];
  omittedLineCount: number;
  /** The unterminated last line. */
  partialLine: string;
  isShown: boolean;
  /** The complete output, or its tail if it exceeds `MAX_RETAINED_CHARS`. */
  fullOutput: string;
  /** A background job's lines are not printed, because they would interleave with the answer. */
  isBackground?: boolean;
}

/** Keeps the text after the last carriage return, with which progress bars redraw a line. */
const applyCarriageReturns = (line: string): string =>
  line.slice(line.lastIndexOf('\r', line.length - 2) + 1).slice(0, MAX_LINE_CHARS);

const sanitizeLine = (line: string): string =>
  escapeControl(stripVTControlCharacters(line.replaceAll('\r', '')));

/** Returns the tail of a background job's output, for its card. */
export const getLastLines = (output = ''): string =>
  output.trimEnd().split('\n').slice(-TAIL_LINES).join('\n');

/** Prints the output of foreground commands line by line, below their titles. */
export class LiveOutput {
  readonly #commands = new Map<string, RunningCommand>();
  /** The command whose lines were printed last. */
  #lastPrinted: RunningCommand | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly display: Display,
    private readonly print: (lines: string[]) => void,
  ) {}

  /** Lines for the live region: unterminated lines, and the latest line of each background job. */
  get previewLines(): string[] {
    return [...this.#commands.values()].flatMap(({ title, partialLine, lines, isBackground }) => {
      const line = sanitizeLine(partialLine || (isBackground && lines.at(-1)) || '');
      return line
        ? this.display.applyStyle(
            'dim',
            isBackground ? `… ${toSingleLine(title).slice(0, MAX_TITLE_CHARS)}: ${line}` : `  ${line}`,
          )
        : [];
    });
  }

  /** The title of the oldest running foreground call. */
  get foregroundTitle(): string | undefined {
    return this.#commands.values().find(({ isBackground }) => !isBackground)?.title;
  }

  startCall(call: ToolCall): void {
    const state = { lines: [], omittedLineCount: 0, partialLine: '', isShown: false, fullOutput: '' };
    this.#commands.set(call.id, { ...state, ...this.#commands.get(call.id), title: getCallTitle(call) });
  }

  addOutput(callId: string, text: string): void {
    const command = this.#commands.get(callId);
    if (!command) return;
    command.fullOutput += text;
    if (command.fullOutput.length > 2 * MAX_RETAINED_CHARS)
      command.fullOutput = getOutputTail(command.fullOutput, MAX_RETAINED_CHARS);
    const lines = (command.partialLine + text).split('\n');
    command.partialLine = applyCarriageReturns(lines.pop() ?? '');
    command.omittedLineCount += Math.max(0, command.lines.length + lines.length - MAX_BATCH_LINES);
    command.lines = [...command.lines, ...lines.slice(-MAX_BATCH_LINES).map(applyCarriageReturns)].slice(
      -MAX_BATCH_LINES,
    );
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      for (const runningCommand of this.#commands.values()) this.#flush(runningCommand);
    }, BATCH_MS).unref();
  }

  /** Returns `call` with its complete output, because dsh's result contains only the tail. Call it before `endCall`. */
  withFullOutput(call: ToolCall): ToolCall {
    const output = this.#commands.get(call.id)?.fullOutput ?? '';
    return output.length > (call.output?.length ?? 0) ? { ...call, output } : call;
  }

  /** Prints the remaining output. Returns `call` for its card, without `output` if that was printed. */
  endCall(call: ToolCall): ToolCall {
    const command = this.#commands.get(call.id);
    this.#commands.delete(call.id);
    if (command?.isShown) {
      if (command.partialLine) command.lines.push(command.partialLine);
      this.#flush(command);
    }
    this.#lastPrinted = undefined;
    if (command && call.background === 'running')
      this.#commands.set(call.id, { ...command, partialLine: '', isShown: false, isBackground: true });
    return command?.isShown ? { ...call, output: '' } : call;
  }

  #flush(command: RunningCommand): void {
    if (command.lines.length === 0 || command.isBackground) return;
    const { applyStyle, truncateLine } = this.display;
    const title = `${applyStyle('cyan', '▸')} ${applyStyle('bold', truncateLine(toSingleLine(command.title), 3))}`;
    const omissionNotice =
      command.omittedLineCount > 0 ? [`… ${formatCount(command.omittedLineCount, 'line')} not shown`] : [];
    const lines = [...omissionNotice, ...command.lines].map(
      (line) => `  ${applyStyle('dim', truncateLine(sanitizeLine(line), 3))}`,
    );
    this.print(this.#lastPrinted === command ? lines : [title, ...lines]);
    this.#lastPrinted = Object.assign(command, { lines: [], omittedLineCount: 0, isShown: true });
  }
}
