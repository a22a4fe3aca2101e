import prettyMs from 'pretty-ms';
import { createDisplay, type Display, MAX_MEASURED_CHARS } from './display.js';
import type { LiveRegion } from './live-region.js';
import type { StreamRenderer } from './stream-renderer.js';
import { toSingleLine } from './text.js';
import type { Widget } from './widget.js';

const SPINNER_FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_INTERVAL_MS = 100;
// Distinguishes reasoning from the answer if colors are disabled.
const THOUGHT_BAR = '┊ ';

type TtyModule = typeof import('./tty.js');

/**
 * The terminal output. Completed lines are appended to the scrollback. On a live screen (a TTY that is not dumb),
 * the streaming text, command output, spinner and input are redrawn below them.
 */
export class Screen {
  readonly display: Display;
  #getPreviewLines: () => string[] = () => [];
  readonly #region: LiveRegion | undefined;
  /**
   * True if another process, such as `tee`, may write to this terminal. Only the cursor's row is then safe to
   * erase.
   */
  readonly #isShared = !process.stdout.isTTY;
  #atLineStart = true;
  #activeBlock: { id: string; renderer: StreamRenderer } | undefined;
  #spinner: { timer: NodeJS.Timeout; label: string; startedAt: number } | undefined;
  #spinnerHidden = false;
  #isDrawingSuspended = false;
  #input: Widget | undefined;
  /** Lines that the next draw prints. */
  readonly #pendingLines: string[] = [];
  #scheduledDraw: NodeJS.Immediate | undefined;
  /** Output that is deferred while the user types on a dumb terminal. */
  #deferredActions: (() => void)[] | undefined;

  constructor(
    stream: NodeJS.WriteStream,
    readonly tty: TtyModule | undefined,
  ) {
    this.display = createDisplay(stream, tty?.truncate);
    if (!tty || !stream.isTTY || process.env.TERM === 'dumb') return;
    this.#region = new tty.LiveRegion(stream);
    stream.on('resize', () => this.#draw());
  }

  get isLive(): boolean {
    return this.#region !== undefined;
  }

  /** `getLines` returns the transient lines that are drawn above the spinner. */
  setPreviewSource(getLines: () => string[]): void {
    this.#getPreviewLines = getLines;
  }

  /** Appends `text` to the block `id`. */
  streamText(type: 'text' | 'thought', id: string, text: string): void {
    const { display, tty } = this;
    const region = this.#region;
    const bar = type === 'thought' && !display.hasColors ? THOUGHT_BAR : '';
    if (!tty || !region || (this.#isShared && !this.#input)) {
      this.#runOrDefer(() => {
        this.clearLiveRegion();
        const prefixedText = text.replace(/\n(?!$)/g, `\n${bar}`);
        if (type === 'text') process.stdout.write(text);
        else display.stream.write((this.#atLineStart ? bar : '') + display.applyStyle('dim', prefixedText));
        this.#atLineStart = text.endsWith('\n');
      });
      return;
    }
    if (this.#activeBlock?.id !== id) {
      this.#activeBlock?.renderer.finalize();
      const rendererArgs = [
        display,
        (lines: string[]) => this.#bufferLines(lines),
        () => region.columns,
      ] as const;
      const renderer =
        type === 'text'
          ? new tty.MarkdownRenderer(...rendererArgs)
          : new tty.ThoughtRenderer(...rendererArgs, bar);
      this.#activeBlock = { id, renderer };
    }
    this.#activeBlock.renderer.add(text);
    this.refresh();
  }

  /** Terminates the current line, then prints `lines`. */
  printLines(lines: string[] = []): void {
    this.#runOrDefer(() => {
      this.#activeBlock?.renderer.finalize();
      if (!this.#atLineStart) this.#bufferLines(['']);
      this.#atLineStart = true;
      this.#bufferLines(lines);
      this.#draw();
    });
  }

  /** Writes to stdout, which may still reach this terminal, such as through `tee`. */
  writeStdout(text: string): void {
    this.#runOrDefer(() => {
      if (!this.#atLineStart) this.printLines();
      this.clearLiveRegion();
      process.stdout.write(text);
      if (!this.#isShared) this.refresh();
    });
  }

  /** Shows the spinner, or updates its label. The elapsed time counts from the first call. */
  showSpinner(label: string): void {
    if (this.#spinner) this.#spinner.label = label;
    else if (this.#region) {
      const timer = setInterval(() => this.#draw(true), FRAME_INTERVAL_MS).unref();
      this.#spinner = { timer, label, startedAt: performance.now() };
      if (this.#input) this.refresh();
    }
  }

  stopSpinner(): void {
    clearInterval(this.#spinner?.timer);
    this.#spinner = undefined;
    this.#draw();
  }

  hideSpinner(): Disposable {
    this.#spinnerHidden = true;
    return {
      [Symbol.dispose]: () => {
        this.#spinnerHidden = false;
      },
    };
  }

  showInput(input: Widget | undefined): void {
    this.#input = input;
    this.#draw();
  }

  /** Schedules one redraw for all changes in this event loop iteration. */
  refresh(): void {
    if (this.#region) this.#scheduledDraw ??= setImmediate(() => this.#draw());
  }

  /** Erases the live region until the next draw. */
  clearLiveRegion(): void {
    if (!this.#isDrawingSuspended) this.#region?.draw(this.#pendingLines.splice(0).join(''));
  }

  /** Erases the live region, and buffers all output until the result is disposed. */
  suspendDrawing(): Disposable {
    this.clearLiveRegion();
    this.#isDrawingSuspended = true;
    return {
      [Symbol.dispose]: () => {
        this.#isDrawingSuspended = false;
        this.#draw();
      },
    };
  }

  /** Erases the visible rows of a live screen, but not the scrollback. */
  clear(): void {
    if (!this.#region) return;
    this.printLines();
    this.clearLiveRegion();
    this.display.stream.write('\x1b[H\x1b[2J');
  }

  /** Defers all other output until `action` settles. For a screen that is not live. */
  async withExclusiveScreen<T>(action: () => Promise<T>): Promise<T> {
    this.printLines();
    const deferredActions: (() => void)[] = [];
    this.#deferredActions = deferredActions;
    try {
      return await action();
    } finally {
      this.#deferredActions = undefined;
      for (const deferredAction of deferredActions) deferredAction();
    }
  }

  #runOrDefer(action: () => void): void {
    if (this.#deferredActions) this.#deferredActions.push(action);
    else action();
  }

  #bufferLines(lines: string[]): void {
    for (const line of lines) this.#pendingLines.push(`${line}\n`);
  }

  #draw(isTick = false): void {
    clearImmediate(this.#scheduledDraw);
    this.#scheduledDraw = undefined;
    if (this.#isDrawingSuspended) return;
    const region = this.#region;
    const text = this.#pendingLines.splice(0).join('');
    if (!region) {
      if (text) this.display.stream.write(text);
      return;
    }
    const input = this.#input?.renderFrame(this.display, region.columns, region.height);
    const isSpinnerVisible = this.#spinner && !this.#spinnerHidden && this.#atLineStart;
    if (this.#isShared) {
      const spinner =
        isSpinnerVisible && isTick
          ? { rows: [this.#formatSpinner()], caret: { row: 0, column: 0 } }
          : undefined;
      region.draw(text, [], input ?? spinner);
      return;
    }
    const streamingRows = this.#activeBlock?.renderer.liveRows ?? [];
    const status =
      isSpinnerVisible && (input || streamingRows.length === 0)
        ? [...this.#getPreviewLines(), this.#formatSpinner()]
        : [];
    region.draw(text, [...streamingRows, ...(this.#input?.hasTopMargin ? [''] : []), ...status], input);
  }

  #formatSpinner(): string {
    const { applyStyle, truncateLine } = this.display;
    const { label = '', startedAt = 0 } = this.#spinner ?? {};
    const elapsedMs = performance.now() - startedAt;
    const frame = SPINNER_FRAMES.charAt(Math.floor(elapsedMs / FRAME_INTERVAL_MS) % SPINNER_FRAMES.length);
    const time = prettyMs(elapsedMs, { keepDecimalsOnWholeSeconds: true, subSecondsAsDecimals: true });
    const truncatedLabel = truncateLine(toSingleLine(label.slice(0, MAX_MEASURED_CHARS)), time.length + 4);
    return `${applyStyle('cyan', frame)} ${applyStyle('dim', `${truncatedLabel} ${time}`)}`;
  }
}

/** Loads the TTY libraries only if `stream` is a TTY, because they would slow the startup of a piped command. */
export async function openScreen(stream: NodeJS.WriteStream = process.stderr): Promise<Screen> {
  return new Screen(stream, stream.isTTY ? await import('./tty.js') : undefined);
}
