import { once } from 'node:events';
import { type HostFactory, SILENT_LISTENER } from '../../daemon/connect.js';
import type { Host } from '../../session/api.js';
import { EXIT, getErrorExitCode, getErrorMessage } from '../exit.js';
import type { Style } from '../terminal/display.js';
import { InputReader } from '../terminal/input-reader.js';
import { createJsonView } from '../terminal/json-view.js';
import type { Screen } from '../terminal/screen.js';
import { escapeControl } from '../terminal/text.js';
import { TextView } from '../terminal/text-view.js';
import type { View } from '../terminal/view.js';
import type { TerminalOptions } from './options.js';
import { ResultCollector } from './result-collector.js';

/** One invocation of a command: its terminal, host connections, error reporting and exit code. */
export class Invocation {
  readonly inputReader: InputReader;
  readonly view: View;
  readonly #exitController = new AbortController();
  readonly exitSignal: AbortSignal = this.#exitController.signal;
  /** Resolves at the first call of `quit`. */
  readonly exitCode: Promise<number> = once(this.exitSignal, 'abort').then(
    () => this.exitSignal.reason.exitCode,
  );
  /** The data for the final `--json` line. */
  readonly result: ResultCollector = new ResultCollector();
  /** Contains two hosts during a session switch. */
  readonly #hosts: Host[] = [];
  #closing: Promise<unknown> | undefined;
  #lastError = '';

  constructor(
    readonly options: Readonly<TerminalOptions>,
    readonly screen: Screen,
  ) {
    this.inputReader = new InputReader(screen);
    this.view = options.json ? createJsonView(screen) : new TextView(screen, options.schema !== undefined);
  }

  get isExiting(): boolean {
    return this.exitSignal.aborted;
  }

  connect(createHost: HostFactory): Host {
    const host: Host = createHost({
      ...SILENT_LISTENER,
      warn: (message) => this.printMessage('yellow', `hnx-tap: ${message}`),
      // Deferred, so that a command whose turn has just ended can set its own exit code first.
      onFailure: ({ message }) => setImmediate(() => (this.#hosts[0] ?? host) === host && this.fail(message)),
    });
    this.#hosts.push(host);
    // `quit` was called while connecting.
    if (this.isExiting) void host.close();
    return host;
  }

  /** Starts the --timeout timer for `operation`, if the flag is set. */
  startTimeout(
    operation: string,
    onTimeout = (): void => this.quit(EXIT.timeout),
  ): NodeJS.Timeout | undefined {
    const { timeout } = this.options;
    if (timeout === undefined) return undefined;
    return setTimeout(() => {
      this.reportError(`${operation} timed out after ${timeout} s. Increase --timeout to wait longer.`);
      onTimeout();
    }, timeout * 1000);
  }

  printMessage(style: Style, text: string): void {
    this.screen.printLines([this.screen.display.applyStyle(style, escapeControl(text))]);
  }

  reportError(error: unknown): void {
    const message = getErrorMessage(error);
    // dsh's exit fails both the prompt and the host with one message, and our own exit rejects all pending calls.
    if (message === this.#lastError || this.isExiting) return;
    this.#lastError = message;
    this.result.addDetails({ error: message });
    this.view.showError?.(message);
    this.printMessage('red', `hnx-tap: ${message}`);
  }

  /** Allows the next error to be shown even if it equals the previous one. */
  clearLastError(): void {
    this.#lastError = '';
  }

  fail(error: unknown): void {
    this.reportError(error);
    this.quit(getErrorExitCode(error));
  }

  /** Only the first call sets the exit code. */
  quit(exitCode: number): void {
    this.#exitController.abort({ exitCode });
  }

  /** Call after `quit`. Closes the hosts, which ends this command's turn, and restores the terminal. */
  async close(printFinalLines?: () => void): Promise<void> {
    const closed = Promise.all([this.#closing, ...this.#hosts.map((host) => host.close())]);
    await this.inputReader.released;
    this.screen.stopSpinner();
    this.screen.printLines();
    printFinalLines?.();
    if (!this.options.omitsResult) this.view.handleExit?.(this.result.buildResult(await this.exitCode));
    await closed;
  }

  /** Closes one of the two hosts of a session switch. */
  protected async closeHost(target: 'old' | 'new'): Promise<void> {
    const [host] = this.#hosts.splice(target === 'old' ? 0 : 1, 1);
    this.#closing = Promise.all([this.#closing, host?.close()]);
    await this.#closing;
  }
}
