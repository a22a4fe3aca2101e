import { StringDecoder } from 'node:string_decoder';
import { type InputEvent, KeyDecoder } from './key-decoder.js';
import { formatKeyName } from './key-names.js';
import type { Widget } from './widget.js';

const ENABLE_BRACKETED_PASTE = '\x1b[?2004h';
const DISABLE_BRACKETED_PASTE = '\x1b[?2004l';

interface WidgetScreen {
  showInput(widget: Widget | undefined): void;
  refresh(): void;
  clearLiveRegion(): void;
}

/**
 * Dispatches keys to the open request, or else to the most recently opened widget. Raw mode is enabled only while a
 * widget is open.
 */
export class KeyDispatcher {
  /** The `performance.now()` of the latest key press. */
  lastKeyAt = Number.NEGATIVE_INFINITY;
  readonly #widgets: Widget[] = [];
  readonly #requestWidgets = new WeakSet<Widget>();
  readonly #utf8Decoder = new StringDecoder();
  readonly #keyDecoder = new KeyDecoder((events) => this.#dispatchEvents(events));

  constructor(private readonly screen: WidgetScreen) {}

  get isOpen(): boolean {
    return this.#widgets.length > 0;
  }

  /** A widget with `isRequest` is never covered: once uncovered, it would receive keys meant for the other widget. */
  open(widget: Widget, { isRequest = false } = {}): Disposable {
    if (!this.isOpen) this.#acquireTerminal();
    if (isRequest) this.#requestWidgets.add(widget);
    const index = isRequest
      ? this.#widgets.length
      : this.#widgets.findLastIndex((openWidget) => !this.#requestWidgets.has(openWidget)) + 1;
    this.#widgets.splice(widget.isLowPriority ? 0 : index, 0, widget);
    this.screen.showInput(this.#widgets.at(-1));
    return {
      [Symbol.dispose]: () => {
        this.#widgets.splice(this.#widgets.indexOf(widget), 1);
        this.screen.showInput(this.#widgets.at(-1));
        if (!this.isOpen) this.#releaseTerminal();
      },
    };
  }

  /** Lets another program read the terminal until the result is disposed. */
  pause(): Disposable {
    this.#releaseTerminal();
    return {
      [Symbol.dispose]: () => {
        // The user has been typing in the other program.
        this.lastKeyAt = performance.now();
        if (this.isOpen) this.#acquireTerminal();
      },
    };
  }

  #acquireTerminal(): void {
    process.stdin.setRawMode(true).on('data', this.#handleData).resume();
    process.stderr.write(ENABLE_BRACKETED_PASTE);
  }

  #releaseTerminal(): void {
    process.stderr.write(DISABLE_BRACKETED_PASTE);
    process.stdin.off('data', this.#handleData).pause().setRawMode(false);
    this.#keyDecoder.reset();
  }

  readonly #handleData = (chunk: Buffer): void => {
    this.lastKeyAt = performance.now();
    this.#keyDecoder.write(this.#utf8Decoder.write(chunk));
  };

  #dispatchEvents(events: InputEvent[]): void {
    for (const event of events) {
      const widget = this.#widgets.at(-1);
      if (event.kind === 'text') widget?.insert(event.text, event.isPasted);
      else if (formatKeyName(event.key) === 'ctrl-z') this.#suspend();
      else widget?.handleKey(formatKeyName(event.key), event.key);
    }
    this.screen.refresh();
  }

  #suspend(): void {
    if (process.platform === 'win32') return;
    this.screen.clearLiveRegion();
    this.#releaseTerminal();
    // Returns after the process receives SIGCONT.
    process.kill(process.pid, 'SIGTSTP');
    this.#acquireTerminal();
  }
}
