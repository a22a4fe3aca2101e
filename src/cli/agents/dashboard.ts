import type { Invocation } from '../conversation/invocation.js';
import { EXIT } from '../exit.js';
import { AttentionTracker } from '../terminal/attention-tracker.js';
import { createInputBlocker } from '../terminal/text-field.js';
import { TerminalWindow } from '../terminal/window.js';
import { createRowActions, promptForNewTask, type RowActions } from './actions.js';
import { AgentList, type ListAction } from './agent-list.js';
import { readText } from './input.js';
import { RowStore } from './row-store.js';
import { formatStateCounts } from './rows.js';

// Only redraws the ages. It reads no state.
const REDRAW_INTERVAL_MS = 1000;

/** The interactive loop of `hnx-tap agents`. */
export class Dashboard {
  readonly #store: RowStore;
  readonly #list: AgentList;
  readonly #rowActions: RowActions;
  readonly #window: TerminalWindow;
  readonly #attentionTracker = new AttentionTracker();
  #isListShown = false;
  /** The session of an attached chat, which sets the title and sends that session's notifications itself. */
  #attachedId: string | undefined;
  #isLoaded = false;

  constructor(private readonly invocation: Invocation) {
    this.#store = new RowStore({
      onChange: () => this.#handleChange(),
      onError: (error) => invocation.reportError(error),
      signal: invocation.exitSignal,
    });
    this.#list = new AgentList(
      () => this.#store.rows,
      (rows) => void this.#store.lineCounter.scanRows(rows),
    );
    this.#rowActions = createRowActions(invocation);
    this.#window = new TerminalWindow(invocation.screen.display.stream);
  }

  /** Resolves when the user quits. */
  async run(): Promise<void> {
    const { invocation } = this;
    const { inputReader, screen, exitSignal } = invocation;
    // Keeps raw mode enabled between two widgets, so that keys are discarded instead of echoed and delivered later.
    void inputReader.runWidget(() => createInputBlocker(() => invocation.quit(EXIT.cancelled)), exitSignal);
    await this.#store.startWatching();
    this.#isLoaded = true;
    // The requests that are open at startup are on the screen, and need no notification.
    this.#attentionTracker.update(this.#store.rows);
    using _redrawTimer = setInterval(() => this.#isListShown && screen.refresh(), REDRAW_INTERVAL_MS);
    for (;;) {
      this.#isListShown = true;
      this.#handleChange();
      const action = await inputReader.runWidget<ListAction>(
        (onDone) => this.#list.createWidget(onDone),
        exitSignal,
      );
      this.#isListShown = false;
      if (!action || action.kind === 'quit') return;
      invocation.clearLastError();
      await this.#runAction(action).catch((error) => invocation.reportError(error));
      this.#attachedId = undefined;
      this.#store.lineCounter.invalidateCounts();
    }
  }

  async #runAction(action: ListAction): Promise<void> {
    const list = this.#list;
    if ('row' in action) {
      // `attach` runs in the build of the session's daemon.
      const kind = action.kind === 'answer' && !action.row.isOwnBuild ? 'attach' : action.kind;
      if (kind === 'attach') {
        this.#attachedId = action.row.sessionId;
        this.#window.restoreTitle();
      }
      await this.#rowActions[kind](action.row);
    } else if (action.kind === 'filter') {
      list.filter = (await readText(this.invocation, 'Filter:')) ?? list.filter;
      list.selectSession(undefined);
    } else {
      const sessionId = await promptForNewTask(this.invocation);
      if (!sessionId) return;
      list.filter = '';
      list.selectSession(sessionId);
    }
  }

  #handleChange(): void {
    if (!this.#isLoaded || this.invocation.isExiting) return;
    const { rows } = this.#store;
    if (!this.#attachedId) this.#window.setTitle(formatStateCounts(rows) || 'agents');
    const trackedRows = rows.filter(({ sessionId }) => sessionId !== this.#attachedId);
    const [message, ...otherMessages] = this.#attentionTracker.update(trackedRows);
    if (message)
      this.#window.sendNotification(
        otherMessages.length > 0 ? `${message} (+${otherMessages.length} more)` : message,
      );
    if (this.#isListShown) this.invocation.screen.refresh();
  }
}
