import { once } from 'node:events';
import type { HostFactory } from '../../daemon/connect.js';
import { newIdPrefix, type SessionEvent } from '../../mapper/events.js';
import type { PromptAccumulator } from '../../mapper/prompt-accumulator.js';
import { Transcript } from '../../mapper/transcript.js';
import {
  isImmediateCommand,
  isRunning,
  type PromptBlock,
  type PromptSettings,
  type Session,
  type SessionState,
  type UserRequest,
} from '../../session/api.js';
import { requestAnswer } from '../../session/client/answer.js';
import { EXIT, getOutcomeExitCode } from '../exit.js';
import { BackgroundJobs } from '../terminal/background-jobs.js';
import { hasTerminal } from '../terminal/input-reader.js';
import { ThroughputTimer } from '../terminal/throughput-timer.js';
import { type Inputs, readInputs, toImageError } from './inputs.js';
import { Invocation } from './invocation.js';
import { getSettingFlags, type TerminalOptions } from './options.js';
import { formatOutcomeError } from './outcome-error.js';
import { handleUserRequest } from './user-requests.js';

// After --timeout has cancelled a turn, the command exits even if dsh does not respond.
const CANCEL_TIMEOUT_MS = 5000;

/** Which events are shown: all, those of this command's prompts, or none. */
export type EventScope = 'all' | 'own' | 'none';

export type JoinMode = 'attach' | 'watch';

/** A prompt that this command has sent. */
interface ActivePrompt {
  id: string;
  accumulator: PromptAccumulator;
  throughputTimer: ThroughputTimer;
}

/** Connects the current session to the terminal: events, user requests and cancellation. */
export class Conversation extends Invocation {
  /** Set by the chat, to update its status line and the window title. */
  onStateChange: (() => void) | undefined;
  /** Returns true while the chat has an unsent message. */
  hasDraft: () => boolean = () => false;
  /** The events of the current session. They are retained only where a chat can use them. */
  transcript: Transcript | undefined;
  contextUsage: { used: number; size: number } | undefined;
  sessionTitle: string | undefined;
  #pendingCleanup: Promise<unknown> | undefined;
  /** Set if this command joined a live session. Ctrl-C then does not cancel other clients' turns. */
  #joinMode: JoinMode | undefined;
  #branchSessionId: string | undefined;
  #inputs: Inputs | undefined;
  #scope: EventScope = 'none';
  /** Aborted on each transition between idle and busy. */
  #activityController = new AbortController();
  #session: Session | undefined;
  #prompt: ActivePrompt | undefined;
  #jobs = new BackgroundJobs();
  #wasIdle = true;
  /** Takes precedence over the running turn's outcome, such as after a cancel or a timeout. */
  #exitCodeOverride: number | undefined;

  get isIdle(): boolean {
    return !this.#prompt && !(this.#session && isRunning(this.#session.state.status));
  }

  get hasJoined(): boolean {
    return this.#joinMode !== undefined;
  }

  /** The session that the latest prompt, such as /rewind, created for the client to continue in. */
  get branchSessionId(): string | undefined {
    return this.#branchSessionId;
  }

  /** A non-interactive command sends its flags with each prompt, so that no other client can change them. */
  get promptSettings(): PromptSettings | undefined {
    return this.#scope === 'all' ? undefined : getSettingFlags(this.options);
  }

  /** Aborts when a turn starts or ends, or when the command exits. */
  get activitySignal(): AbortSignal {
    return AbortSignal.any([this.#activityController.signal, this.exitSignal]);
  }

  /** Reads the files that the flags name, on the first call only. */
  async loadInputs(options: TerminalOptions): Promise<Inputs> {
    this.#inputs ??= await readInputs(this, options);
    return this.#inputs;
  }

  /** Returns the blocks of `--file` once. They are attached to the first prompt that is not a command. */
  takeFlagFiles(): PromptBlock[] {
    return this.#inputs?.files.splice(0) ?? [];
  }

  joinSession(createHost: HostFactory, kind: JoinMode, sessionId: string): Promise<Session> {
    this.#joinMode = kind;
    return this.connect(createHost).open({ kind, sessionId });
  }

  /** Disconnects from the current session after `open` has shown another. If `open` rejects, the current one stays. */
  async replaceSession(open: () => Promise<Session>): Promise<Session> {
    let hostToClose: 'old' | 'new' = 'new';
    try {
      const session = await open();
      hostToClose = 'old';
      this.#joinMode = undefined;
      return session;
    } finally {
      if (this.isIdle) this.screen.stopSpinner();
      await this.closeHost(hostToClose);
    }
  }

  /** Shows `history`, then subscribes to the session's events and user requests. */
  showSession(session: Session, scope: EventScope, history: readonly SessionEvent[] = []): void {
    this.screen.stopSpinner();
    this.#printEndingJobs();
    this.#session = session;
    this.#scope = scope;
    this.transcript = scope === 'all' && hasTerminal() ? new Transcript() : undefined;
    this.contextUsage = undefined;
    this.sessionTitle = undefined;
    this.showHistory({ ...session, history });
    const isShown = (): boolean => {
      if (session !== this.#session) return false;
      const { promptId } = session.state;
      return (
        !this.isExiting &&
        (scope === 'all' || (scope === 'own' && (!promptId || promptId === this.#prompt?.id)))
      );
    };
    session.subscribe({
      handleEvent: (event) => isShown() && this.#handleEvent(event, session.state),
      handleStateChange: ({ status }) => {
        if (session !== this.#session) return;
        if (status) this.#handleStatusChange(session.state);
        this.onStateChange?.();
      },
      handleUserRequest: async (request, context) =>
        isShown()
          ? handleUserRequest({ ...context, conversation: this, cwd: session.cwd }, request)
          : undefined,
    });
    this.#handleStatusChange(session.state, false);
  }

  showHistory({ id, cwd, history }: Pick<Session, 'id' | 'cwd' | 'history'>): void {
    this.view.startSession(id, cwd);
    this.#jobs = new BackgroundJobs();
    for (const event of history) {
      this.result.addForeignEvent(event);
      this.#showEvent(event);
    }
  }

  /** Runs one prompt and resolves with its exit code. See `Prompt.typed` for `typed`. */
  async runPrompt(
    session: Session,
    text: string,
    typed?: string,
    files: PromptBlock[] = [],
  ): Promise<number> {
    if (!this.isIdle && !this.canRunImmediately(text))
      this.printMessage('dim', 'Waiting for the turn that is running.');
    const accumulator = this.result.startPrompt();
    const prompt: ActivePrompt = { id: newIdPrefix(), accumulator, throughputTimer: new ThroughputTimer() };
    const flagFiles = typed === '' || !text.startsWith('/') ? this.takeFlagFiles() : [];
    const content = [{ type: 'text', text }, ...flagFiles, ...files];
    this.#prompt = prompt;
    this.#branchSessionId = undefined;
    this.#handleActivityChange();
    let timer = this.startTimeout('the turn', () => {
      this.#cancel(EXIT.timeout);
      timer = setTimeout(() => this.quit(EXIT.timeout), CANCEL_TIMEOUT_MS);
    });
    try {
      const { allow, maxSteps } = this.options;
      const schema = this.#inputs?.schema;
      const isCancelled = (): boolean => this.#isCancelled || this.isExiting;
      const { value, ...turnResult } = await requestAnswer(
        session,
        { id: prompt.id, content, typed, allow, maxSteps, settings: this.promptSettings },
        { accumulator, schema, isCancelled },
      );
      const { stopReason, unfinished } = turnResult;
      const exitCode =
        this.#exitCodeOverride ??
        (turnResult.commandFailed ? EXIT.failed : getOutcomeExitCode({ reason: stopReason, unfinished }));
      const isSchemaMismatch =
        schema && value === undefined && stopReason === 'end_turn' && exitCode === EXIT.incomplete;
      // During exit, `close` prints the result.
      if (this.isExiting) return exitCode;
      this.#branchSessionId = turnResult.branch;
      this.view.showResult(
        {
          ...this.result.buildResult(exitCode),
          ...turnResult,
          ...prompt.throughputTimer.throughput,
          ...(isSchemaMismatch && { cause: 'schema' }),
          sessionId: session.id,
          source: session.state.source,
        },
        this.#scope === 'all',
      );
      if (unfinished) this.printMessage('yellow', unfinished);
      return exitCode;
    } catch (error) {
      throw toImageError(error, content);
    } finally {
      clearTimeout(timer);
      this.#prompt = undefined;
      this.#handleActivityChange();
    }
  }

  /** True if `text` is a command that does not have to wait for the running turn. */
  canRunImmediately(text: string): boolean {
    const [, name = ''] = /^\/(\S+)/.exec(text) ?? [];
    return !this.isIdle && isImmediateCommand(name);
  }

  /** Runs a command for which `canRunImmediately` is true, and shows its reply. */
  async runImmediately(text: string): Promise<void> {
    await this.#session
      ?.prompt({ id: newIdPrefix(), content: [{ type: 'text', text }] })
      .catch((error) => this.reportError(error));
    this.view.flush?.();
  }

  /** Waits until the session is idle. Resolves with the exit code of the latest turn. */
  async waitForTurn(): Promise<number> {
    while (!this.isIdle && !this.isExiting) await once(this.activitySignal, 'abort');
    return this.#exitCodeOverride ?? getOutcomeExitCode(this.#session?.state.outcome);
  }

  /** Handles Ctrl-C: cancels the running turn, or exits if there is none or it is already cancelled. */
  interrupt(): void {
    if (this.isIdle || this.#isCancelled || (this.#joinMode && !this.#prompt)) this.quit(EXIT.cancelled);
    else {
      this.printMessage('dim', 'Cancelling. Press Ctrl-C again to quit.');
      this.#cancel(EXIT.cancelled);
    }
  }

  /** Handles Escape: cancels the running turn of any client, and never exits. */
  cancel(): void {
    if (!this.isIdle) this.#cancel(EXIT.cancelled);
  }

  /** Records a request that the user rejected, or that was rejected because there is no terminal. */
  recordRejection(request: UserRequest): void {
    this.result.addRejection(request);
    if (!hasTerminal()) this.#exitCodeOverride ??= EXIT.inputRequired;
  }

  /** Records the outcome of a turn that this command did not start, and reports its error, if any. */
  reportOutcome(outcome: SessionState['outcome']): void {
    this.result.addDetails({ outcome });
    if (outcome?.reason === 'error') this.reportError(formatOutcomeError(outcome));
  }

  /** Makes `close` wait for `cleanup`. */
  delayExit(cleanup: Promise<unknown>): void {
    this.#pendingCleanup = Promise.all([this.#pendingCleanup, cleanup]);
  }

  override async close(): Promise<void> {
    const state = this.#session && { ...this.#session.state };
    await Promise.all([super.close(() => this.#printEndingJobs(state)), this.#pendingCleanup]);
  }

  /** Closing the last client of a session that is not detached terminates its background jobs. */
  #printEndingJobs(state = this.#session?.state): void {
    if (state?.clients !== 1 || state.detached) return;
    const { applyStyle } = this.screen.display;
    this.screen.printLines(this.#jobs.terminationNotices.map((notice) => applyStyle('yellow', notice)));
  }

  get #isCancelled(): boolean {
    return this.#exitCodeOverride === EXIT.cancelled || this.#exitCodeOverride === EXIT.timeout;
  }

  #cancel(exitCode: number): void {
    this.#exitCodeOverride = exitCode;
    void this.#session?.cancel(this.#prompt?.id);
  }

  #handleStatusChange({ status, outcome }: SessionState, isTransition = true): void {
    if (!this.#prompt && status === 'failed' && isTransition) this.reportOutcome(outcome);
    if (status === 'waiting' && this.#joinMode === 'watch')
      this.printMessage(
        'yellow',
        `The agent is waiting for input. Respond with \`hnx-tap attach ${this.#session?.id}\` in a terminal.`,
      );
    // Deferred, so that a command waiting for the turn can set its own exit code first.
    if (status === 'closed') setImmediate(() => this.fail('the session was closed.'));
    if (this.isIdle) this.view.flush?.();
    this.#handleActivityChange();
  }

  #handleActivityChange(): void {
    if (this.isIdle === this.#wasIdle) return;
    this.#wasIdle = this.isIdle;
    if (!this.isIdle) this.#exitCodeOverride = undefined;
    this.screen.stopSpinner();
    this.#showActivity();
    const controller = this.#activityController;
    this.#activityController = new AbortController();
    controller.abort();
  }

  #showActivity(): void {
    if (!this.isIdle && !this.isExiting)
      this.screen.showSpinner(this.view.activity ?? 'Waiting for the model');
  }

  #handleEvent(event: SessionEvent, { promptId, source }: SessionState): void {
    if (promptId && promptId === this.#prompt?.id) {
      this.#prompt.throughputTimer.add(event, source);
      this.#prompt.accumulator.add(event);
    } else if (!this.#prompt) this.result.addForeignEvent(event);
    this.#showEvent(event);
    if (event.type === 'title') this.onStateChange?.();
    this.#showActivity();
  }

  #showEvent(event: SessionEvent): void {
    this.#jobs.add(event);
    this.transcript?.add(event);
    this.view.showEvent(event);
    if (event.type === 'title') this.sessionTitle = event.title;
    if (event.type !== 'context') return;
    this.contextUsage = event;
    if (this.transcript) this.screen.refresh();
  }
}
