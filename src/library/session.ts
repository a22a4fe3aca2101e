import { newIdPrefix, type SessionEvent, type SourceKind } from '../mapper/events.js';
import { PromptAccumulator } from '../mapper/prompt-accumulator.js';
import type {
  Command,
  ConfigOption,
  McpServerStatus,
  PromptBlock,
  PromptSettings,
  Restored,
  RestoreOptions,
  RestorePoint,
  RewindOptions,
  Session as SessionHandle,
  Status,
  SteerOutcome,
  TurnDiff,
  UserRequest,
  UserRequestContext,
  UserResponse,
} from '../session/api.js';
import { describeRejectedRequest, type RejectedRequest } from '../session/approvals/rejected-request.js';
import { requestAnswer } from '../session/client/answer.js';
import { getChoiceName } from '../session/settings/choices.js';
import { type Callbacks, invokeIsolated, isRefusal, respondToUserRequest } from './callbacks.js';
import { type PromptOptions, Turn, type TurnResult } from './turn.js';
import type { Worktree } from './worktree.js';

type SessionEventListener = (event: SessionEvent) => void;

const toPromptBlocks = (input: string | PromptBlock[]): PromptBlock[] =>
  typeof input === 'string' ? [{ type: 'text', text: input }] : input;

/** One conversation with dsh. */
export class Session {
  readonly id: string;
  /** Set if the session works in a task's worktree. */
  readonly worktree: Worktree | undefined;
  /** The events that were replayed when the session was loaded. */
  history: readonly SessionEvent[] = [];
  #sessionHandle: SessionHandle;
  readonly #callbacks: Callbacks;
  readonly #listeners = new Set<SessionEventListener>();
  /** The `refused` list of each unfinished prompt, by prompt id. */
  readonly #refusedRequests = new Map<string | null, RejectedRequest[]>();
  /** The number of `cancel` calls. It lets `cancel` apply to a prompt that has not reached the session handle yet. */
  #cancelCount = 0;
  readonly #loadFork: (sessionId: string) => Promise<Session>;

  constructor(
    sessionHandle: SessionHandle,
    callbacks: Callbacks,
    loadFork: (sessionId: string) => Promise<Session>,
    worktree?: Worktree,
  ) {
    this.worktree = worktree;
    this.#loadFork = loadFork;
    this.id = sessionHandle.id;
    this.#sessionHandle = sessionHandle;
    this.#callbacks = callbacks;
    Session.follow(this, sessionHandle);
  }

  /** Subscribes `session` to `sessionHandle`, which replaces its previous handle. */
  static follow(session: Session, sessionHandle: SessionHandle): void {
    const callbacks = session.#callbacks;
    const emitToChannel: SessionEventListener = (event) =>
      invokeIsolated(() => callbacks.onEvent?.(sessionHandle.id, event));
    session.#sessionHandle = sessionHandle;
    session.history = sessionHandle.history.length > 0 ? [{ type: 'replay' }, ...sessionHandle.history] : [];
    for (const pastEvent of session.history) emitToChannel(pastEvent);
    sessionHandle.subscribe({
      handleEvent(event) {
        for (const listener of session.#listeners) invokeIsolated(() => listener(event));
        emitToChannel(event);
      },
      handleStateChange: () => {},
      handleUserRequest: (request, context) => session.#handleUserRequest(request, context),
    });
  }

  get status(): Status {
    return this.#sessionHandle.state.status;
  }

  /** The number of prompts that are queued behind the running one. */
  get queued(): number {
    return this.#sessionHandle.state.queued;
  }

  get source(): SourceKind {
    return this.#sessionHandle.state.source;
  }

  get mode(): string | undefined {
    return this.#sessionHandle.state.modes?.currentModeId;
  }

  /** The current model, by the name that `--model` takes. */
  get model(): string | undefined {
    return getChoiceName(this.#sessionHandle.state, 'model');
  }

  get effort(): string | undefined {
    return getChoiceName(this.#sessionHandle.state, 'effort');
  }

  get mcpServers(): readonly McpServerStatus[] {
    return this.#sessionHandle.state.mcpServers ?? [];
  }

  get modes(): readonly string[] {
    return this.#sessionHandle.state.modes?.availableModes.map(({ id }) => id) ?? [];
  }

  get commands(): readonly Command[] {
    return this.#sessionHandle.state.commands ?? [];
  }

  get configOptions(): readonly ConfigOption[] {
    return this.#sessionHandle.state.configOptions ?? [];
  }

  /**
   * Calls `listener` for every later event, including those of other clients' turns. Returns an unsubscribe function.
   */
  subscribe(listener: SessionEventListener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Sends text, a slash command or ACP content blocks. */
  prompt(
    input: string | PromptBlock[],
    { signal, schema: jsonSchema, allow, maxSteps, mode, model, effort, systemPrompt }: PromptOptions = {},
  ): Turn {
    const id = newIdPrefix();
    const content = toPromptBlocks(input);
    let isPromptCancelled = signal?.aborted === true;
    const cancelPrompt = (): void => {
      isPromptCancelled = true;
      void this.#sessionHandle.cancel(id);
    };
    const runPrompt = async (pushEvent: SessionEventListener): Promise<TurnResult> => {
      const accumulator = new PromptAccumulator();
      using cleanup = new DisposableStack();
      cleanup.defer(() => signal?.removeEventListener('abort', cancelPrompt));
      signal?.addEventListener('abort', cancelPrompt);
      const initialCancelCount = this.#cancelCount;
      const wasCancelled = (): boolean => isPromptCancelled || this.#cancelCount !== initialCancelCount;
      const schema =
        jsonSchema === undefined
          ? undefined
          : new (await import('../session/client/answer-schema.js')).AnswerSchema(jsonSchema);
      const refused: RejectedRequest[] = [];
      if (wasCancelled()) return { stopReason: 'cancelled', ...accumulator.totals, refused };
      this.#refusedRequests.set(id, refused);
      cleanup.defer(() => void this.#refusedRequests.delete(id));
      cleanup.defer(
        this.subscribe((event) => {
          if (this.#sessionHandle.state.promptId !== id) return;
          accumulator.add(event);
          pushEvent(event);
        }),
      );
      const settings = { mode, model, effort, systemPrompt };
      const prompt = { id, content, allow: allow && [...allow], maxSteps, settings };
      const result = await requestAnswer(this.#sessionHandle, prompt, {
        accumulator,
        schema,
        isCancelled: wasCancelled,
      });
      return { ...result, refused };
    };
    return new Turn(runPrompt, cancelPrompt);
  }

  /** Adds a message to the next step of the running turn. If no turn consumes it, it runs as the next prompt. */
  steer(input: string | PromptBlock[]): Promise<SteerOutcome> {
    return this.#sessionHandle.steer({ id: newIdPrefix(), content: toPromptBlocks(input) });
  }

  cancel(): void {
    this.#cancelCount++;
    void this.#sessionHandle.cancel();
  }

  /** Sets the mode, the model or the effort by the names that the command line takes. */
  async configure({ mode, model, effort }: Omit<PromptSettings, 'systemPrompt'>): Promise<void> {
    await this.#sessionHandle.configure({ mode, model, effort });
  }

  setMode(modeId: string): Promise<void> {
    return this.#sessionHandle.setMode(modeId);
  }

  setConfigOption(configId: string, value: string): Promise<void> {
    return this.#sessionHandle.setOption(configId, value);
  }

  /** Opens an independent session that has a copy of the completed turns. */
  async fork(): Promise<Session> {
    return this.#loadFork(await this.#sessionHandle.fork());
  }

  /** Returns the file changes of the latest turn, or with `all` of the whole session. `null` if there is no turn. */
  diff(options: { all?: boolean } = {}): Promise<TurnDiff | null> {
    return this.#sessionHandle.diff(options);
  }

  /** Restores the files of the latest turn that changed any. Resolves with `null` if there is nothing to undo. */
  undo(options: RestoreOptions = {}): Promise<Restored | null> {
    return this.#sessionHandle.undo(options);
  }

  redo(options: RestoreOptions = {}): Promise<Restored | null> {
    return this.#sessionHandle.redo(options);
  }

  /** Lists each undo, redo and recovery that replaced files, oldest first. */
  restorePoints(): Promise<RestorePoint[]> {
    return this.#sessionHandle.restorePoints();
  }

  /** Restores the file versions that `restorePoint`, an entry of `restorePoints()`, replaced. */
  recover(restorePoint: number, options: RestoreOptions = {}): Promise<Restored | null> {
    return this.#sessionHandle.recover(restorePoint, options);
  }

  /** Lists the beginning of each past prompt. `rewind` takes a 1-based index into this list. */
  pastPrompts(): Promise<string[]> {
    return this.#sessionHandle.pastPrompts();
  }

  /**
   * Reverts to the state before `prompt`. Continue in the returned `session`: a fork, unless only files were rewound.
   */
  async rewind(
    prompt: number,
    options: RewindOptions = {},
  ): Promise<{ session: Session; restored: Restored | null }> {
    const { branch, restored } = await this.#sessionHandle.rewind(prompt, options);
    return { session: branch ? await this.#loadFork(branch) : this, restored };
  }

  /**
   * Releases the session for other processes, unless other clients are attached. Closing the channel also does this.
   */
  close(): Promise<void> {
    return this.#sessionHandle.close();
  }

  async #handleUserRequest(
    request: UserRequest,
    context: UserRequestContext,
  ): Promise<UserResponse | undefined> {
    const refused = this.#refusedRequests.get(this.#sessionHandle.state.promptId);
    // The core treats an exception as a dismissal.
    let response: UserResponse | undefined = {};
    try {
      response = await respondToUserRequest(this.#callbacks, this.id, request, context);
      return response;
    } finally {
      if (response && !context.signal.aborted && isRefusal(request, response))
        refused?.push(describeRejectedRequest(request));
    }
  }
}
