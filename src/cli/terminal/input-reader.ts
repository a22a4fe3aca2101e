import { addAbortListener } from 'node:events';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { KeyDispatcher } from './key-dispatcher.js';
import type { Screen } from './screen.js';
import { escapeControl } from './text.js';
import type { InputResult, Widget } from './widget.js';

// Keys within this interval are type-ahead: the user cannot have read the question yet.
const TYPE_AHEAD_MS = 250;
// A question waits until typing has paused this long, so that the keys of a message cannot answer it.
const TYPING_PAUSE_MS = 1000;

export const hasTerminal = (): boolean => Boolean(process.stdin.isTTY && process.stderr.isTTY);

interface ReadOptions {
  prompt: string;
  signal: AbortSignal;
  /** Replaces the text field on a live screen. `hasTypeAhead` is true if keys arrived after the request was printed. */
  createWidget?: (onDone: (result: InputResult) => void, hasTypeAhead: boolean) => Widget;
}

const WITHDRAWN: InputResult = { kind: 'withdrawn', text: '' };

/** Reads terminal input. The terminal mode is changed only during a read. */
export class InputReader {
  readonly #keyDispatcher: KeyDispatcher | undefined;
  readonly #openWidgets = new Set<Promise<unknown>>();
  /** Allows one read at a time. */
  readonly #mutex = pLimit(1);
  #abortMessageRead: (() => void) | undefined;

  constructor(private readonly screen: Screen) {
    this.#keyDispatcher = screen.tty && screen.isLive ? new screen.tty.KeyDispatcher(screen) : undefined;
  }

  /** Shows a widget on a live screen until it calls `onDone`, or until `signal` aborts. */
  async runWidget<T>(
    createWidget: (onDone: (value: T) => void) => Widget,
    signal: AbortSignal,
    options?: { isRequest: boolean },
  ): Promise<T | undefined> {
    if (signal.aborted) return undefined;
    const { promise, resolve } = Promise.withResolvers<T | undefined>();
    using _open = this.#keyDispatcher?.open(createWidget(resolve), options);
    using _abortListener = addAbortListener(signal, () => resolve(undefined));
    this.#openWidgets.add(promise);
    try {
      return await promise;
    } finally {
      this.#openWidgets.delete(promise);
    }
  }

  /** Reads a message on a dumb terminal. `readAnswer` preempts it. */
  readMessage({ prompt, signal }: ReadOptions): Promise<InputResult> {
    const preemption = new AbortController();
    this.#abortMessageRead = () => preemption.abort();
    const options = { prompt, signal: AbortSignal.any([signal, preemption.signal]) };
    return this.#readExclusively(signal, () => this.screen.withExclusiveScreen(() => readPlainLine(options)));
  }

  /** Prints `lines` and reads an answer. Type-ahead is never part of the answer. */
  readAnswer(lines: string[], options: ReadOptions): Promise<InputResult> {
    this.#abortMessageRead?.();
    return this.#readExclusively(options.signal, async () => {
      this.screen.printLines(lines);
      if (this.#keyDispatcher) return this.#readAnswerField(this.#keyDispatcher, options);
      if ((await discardTypeAhead()).includes('\x03')) return { kind: 'interrupt', text: '' };
      return this.screen.withExclusiveScreen(() => readPlainLine(options));
    });
  }

  /** Runs `action`, which starts a program that uses the terminal. Output and requests wait until it settles. */
  withReleasedTerminal<T>(action: () => Promise<T>): Promise<T> {
    return this.#mutex(async () => {
      using _suspendedDrawing = this.screen.suspendDrawing();
      using _ignoredSignals = ignoreKeyboardSignals();
      using _pausedInput = this.#keyDispatcher?.pause();
      return await action();
    });
  }

  /** Resolves when the user has stopped typing, so that the next widget gets no key meant for the previous one. */
  async waitForTypingPause(signal: AbortSignal): Promise<void> {
    let readUntil: number;
    do readUntil = await waitForTypeAhead();
    while (
      this.#keyDispatcher &&
      readUntil - this.#keyDispatcher.lastKeyAt < TYPING_PAUSE_MS &&
      !signal.aborted
    );
  }

  /** Resolves when all reads have ended and the terminal mode is restored. */
  get released(): Promise<unknown> {
    return Promise.all([this.#mutex(() => {}), ...this.#openWidgets]);
  }

  async #readAnswerField(
    dispatcher: KeyDispatcher,
    { prompt, signal, createWidget }: ReadOptions,
  ): Promise<InputResult> {
    const printedAt = performance.now();
    const { createAnswerField, createInputBlocker } = await import('./tty.js');
    let isInterrupted = false;
    using _inputBlocker = dispatcher.isOpen
      ? undefined
      : dispatcher.open(createInputBlocker(() => (isInterrupted = true)));
    using _hiddenSpinner = this.screen.hideSpinner();
    let readUntil: number;
    do readUntil = await waitForTypeAhead();
    while (!isInterrupted && readUntil - dispatcher.lastKeyAt < TYPING_PAUSE_MS && !signal.aborted);
    if (isInterrupted) return { kind: 'interrupt', text: '' };
    const result = await this.runWidget<InputResult>(
      (onDone) =>
        createWidget?.(onDone, dispatcher.lastKeyAt > printedAt) ?? createAnswerField(prompt, onDone),
      signal,
      { isRequest: true },
    );
    if (result)
      this.screen.printLines([
        `${this.screen.display.applyStyle('cyan', prompt)} ${escapeControl(result.text)}`,
      ]);
    return result ?? WITHDRAWN;
  }

  #readExclusively(signal: AbortSignal, read: () => Promise<InputResult>): Promise<InputResult> {
    return this.#mutex(() => (signal.aborted ? WITHDRAWN : read()));
  }
}

/** Outside raw mode, Ctrl-C and Ctrl-\ signal the whole process group, although they are meant for the child. */
function ignoreKeyboardSignals(): Disposable {
  const ignoreSignal = (): void => {};
  const listeners = process.listeners('SIGINT');
  process.on('SIGINT', ignoreSignal).on('SIGQUIT', ignoreSignal);
  for (const listener of listeners) process.off('SIGINT', listener);
  return {
    [Symbol.dispose]() {
      for (const listener of listeners) process.on('SIGINT', listener);
      process.off('SIGINT', ignoreSignal).off('SIGQUIT', ignoreSignal);
    },
  };
}

/** Waits for type-ahead, and resolves with the time up to which all keys have been read. */
async function waitForTypeAhead(): Promise<number> {
  await sleep(TYPE_AHEAD_MS);
  const now = performance.now();
  // After an event loop stall, timers run before pending input is read.
  await nextTurn();
  return now;
}

async function discardTypeAhead(): Promise<string> {
  let typeAhead = '';
  const appendChunk = (chunk: Buffer): void => {
    typeAhead += chunk;
  };
  process.stdin.setRawMode(true).on('data', appendChunk).resume();
  await waitForTypeAhead();
  process.stdin.off('data', appendChunk).pause().setRawMode(false);
  return typeAhead;
}

/** Reads a line in canonical mode, for a dumb terminal. A trailing backslash continues the line. */
async function readPlainLine({ prompt, signal }: ReadOptions): Promise<InputResult> {
  const { createInterface } = await import('node:readline');
  if (signal.aborted) return WITHDRAWN;
  process.stderr.write(`${prompt} `);
  using lines = createInterface({ input: process.stdin, terminal: false, signal });
  let text = '';
  for await (const line of lines) {
    if (!line.endsWith('\\')) return { kind: 'line', text: text + line };
    text += `${line.slice(0, -1)}\n`;
  }
  process.stderr.write('\n');
  return { kind: signal.aborted ? 'withdrawn' : 'end', text };
}
