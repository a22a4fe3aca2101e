import { type AcpUpdate, newIdPrefix, type SessionEvent, type TurnEnd } from '../../mapper/events.js';
import type { BackgroundJob } from '../../mapper/job-tracker.js';
import { SessionMapper } from '../../mapper/session-mapper.js';
import { Subagent } from '../../mapper/subagent.js';
import { waitWithTimeout } from '../../os/async.js';
import { type Endpoint, openEndpoint } from '../../transport/endpoint.js';
import type { RpcErrorBody } from '../../transport/json-rpc.js';
import type { LogHeader, SessionRecord, ToolsReport } from '../../transport/records.js';
import { formatUnreadableRowWarning } from '../failures.js';
import type { DshProcess } from '../process/dsh-process.js';
import type { RoutedSession } from '../process/message-router.js';
import { REQUEST_TIMEOUT_MS, TapConnection, type TapState } from '../tap-connection.js';
import type {
  AcpPermissionRequest,
  McpServerStatus,
  SessionConfig,
  UserRequest,
  UserResponse,
} from '../types.js';
import { SessionConfigClient } from './config-client.js';
import { SessionConfigState } from './config-state.js';
import { OrderBarrier } from './order-barrier.js';
import { readStoredPlanMode } from './plan-mode-guard.js';
import type { SessionContext } from './session-context.js';
import { SourceSelector } from './source-selector.js';
import { TurnTracker } from './turn-tracker.js';
import { UserRequestHandler } from './user-requests.js';

export interface DshSessionListener {
  onEvent(event: SessionEvent): void;
  /** The modes, config options or commands may have changed. */
  onConfigChange(config: SessionConfig): void;
  warn(message: string): void;
  onUserRequest(request: UserRequest, signal: AbortSignal): Promise<UserResponse>;
  /** dsh has logged a user message or a command under `messageId`. */
  onUserMessage(messageId: string): void;
  /** A tool that may change files has ended, or is about to run and waits for the returned promise. */
  onToolsReport(report: ToolsReport, signal?: AbortSignal): Promise<void>;
  /** Called after the open turn and tool calls have been ended. */
  onDshExit(error: RpcErrorBody): void;
}

/** One session while it is open in a dsh process. Merges its tap records, log rows and ACP updates into typed events. */
export class DshSession implements RoutedSession {
  readonly mapper: SessionMapper;
  /** The session's own socket, which its subagents share. */
  readonly tap: TapConnection;
  readonly sourceSelector: SourceSelector;
  readonly config = new SessionConfigState();
  readonly configClient: SessionConfigClient;
  /** The MCP servers of the request that opened the session. Only `attachSession` sets it. */
  mcpServers: readonly McpServerStatus[] = [];
  readonly #barrier = new OrderBarrier();
  readonly #turnTracker = new TurnTracker();
  readonly #userRequestHandler: UserRequestHandler;
  readonly #subagents = new Map<string, Subagent>();
  #storedPlanMode: Promise<boolean> | undefined;
  #isAfterCompaction = false;
  #hasStartedTap = false;
  #isReleased = false;
  #listener: DshSessionListener | undefined;
  readonly #pendingListener = Promise.withResolvers<DshSessionListener>();
  /** The events from before `listen`. */
  readonly #bufferedEvents: SessionEvent[] = [];

  constructor(
    readonly dsh: DshProcess,
    readonly id: string,
    readonly cwd: string,
    /** The endpoint for the tap, if the caller has already opened one. */
    private readonly endpoint?: Endpoint,
  ) {
    const { emit, warn } = this;
    this.mapper = new SessionMapper({
      cwd,
      idPrefix: newIdPrefix(),
      emit: (event) => this.#handleMapperEvent(event),
      onUnreadable: (row) => warn(formatUnreadableRowWarning(id, row)),
      onUserMessage: (messageId) => this.#listener?.onUserMessage(messageId),
    });
    this.tap = new TapConnection({
      record: (header, record) => this.#handleTapRecord(header, record),
      ask: (requestId, request) => void this.#userRequestHandler.handlePluginRequest(requestId, request),
      withdraw: (requestId) => this.#userRequestHandler.abortPluginRequest(requestId),
      onStateChange: (previousState) => this.#handleTapStateChange(previousState),
      isBusy: () => this.isInTurn,
      ping: () => dsh.ping(),
    });
    const context: SessionContext = { id, cwd, dsh, tap: this.tap, mapper: this.mapper, emit, warn };
    this.sourceSelector = new SourceSelector(context, this.#barrier);
    this.configClient = new SessionConfigClient(context, this.config);
    this.#userRequestHandler = new UserRequestHandler(context, {
      subagents: this.#subagents,
      sourceSelector: this.sourceSelector,
      requestUserResponse: async (request, signal) =>
        (await this.#pendingListener.promise).onUserRequest(request, signal),
      reportTools: (report, signal) => this.#reportTools(report, signal),
    });
    dsh.router.addSession(this);
  }

  /** By session id, at any depth. */
  get subagents(): ReadonlyMap<string, Subagent> {
    return this.#subagents;
  }

  /** False without both the tap and the log tail, because `turn_end` would never arrive for a turn that dsh started. */
  get isInTurn(): boolean {
    return this.#turnTracker.isInTurn && (this.tap.isConnected || this.sourceSelector.isTailing);
  }

  get lastTurnEnd(): TurnEnd | undefined {
    return this.#turnTracker.lastTurnEnd;
  }

  get hasUsedTools(): boolean {
    return this.#turnTracker.hasUsedTools;
  }

  get isResumed(): boolean {
    return this.sourceSelector.isResumed;
  }

  /** True while a background job of the session or of a subagent runs. */
  get hasRunningJobs(): boolean {
    return this.listBackgroundJobs().length > 0;
  }

  /** True while a background job or a subagent's turn runs. */
  get hasBackgroundWork(): boolean {
    return this.hasRunningJobs || this.#subagents.values().some(({ isInTurn }) => isInTurn);
  }

  /** The session's own jobs come first, and then those of its subagents. */
  listBackgroundJobs(): (BackgroundJob & { sessionId: string })[] {
    return [[this.id, this] as const, ...this.#subagents].flatMap(([sessionId, { mapper }]) =>
      mapper.cards.jobs.background.map((job) => ({ ...job, sessionId })),
    );
  }

  /** Whether dsh's log ends in plan mode. The log is read once. */
  getStoredPlanMode(): Promise<boolean> {
    this.#storedPlanMode ??= readStoredPlanMode(this);
    return this.#storedPlanMode;
  }

  /** Prevents new tool calls from getting one of `ids`, which the clients already have. */
  reserveToolCallIds(ids: Iterable<string>): void {
    for (const id of ids) this.mapper.cards.reserve(id);
  }

  readonly emit = (event: SessionEvent): void => {
    this.dsh.writeTrace((trace) => trace.writeEvent(this.id, event));
    if (this.#listener) this.#listener.onEvent(event);
    else this.#bufferedEvents.push(event);
  };

  readonly warn = (message: string): void => {
    if (!this.dsh.isTerminating && !this.#isReleased)
      void this.#pendingListener.promise.then((listener) => listener.warn(message));
  };

  /** Delivers the buffered events to `listener`, and then each new event. */
  listen(listener: DshSessionListener): void {
    this.#listener = listener;
    this.#pendingListener.resolve(listener);
    this.configClient.setChangeListener(() => listener.onConfigChange(this.config.current));
    for (const event of this.#bufferedEvents.splice(0)) listener.onEvent(event);
    this.sourceSelector.selectSource();
  }

  /** Opens the session's socket and requests a connection from the plugin. Does nothing before the control socket is connected. */
  connectTap(): void {
    const { controlSocket, runDir } = this.dsh;
    if (this.#hasStartedTap || this.#isReleased) return;
    if (controlSocket.state.kind === 'ended') this.tap.close(controlSocket.state.cause);
    if (!controlSocket.isConnected) return;
    this.#hasStartedTap = true;
    const openSocket = async (): Promise<void> => {
      const endpoint = this.endpoint ?? (await openEndpoint(runDir));
      if (this.#isReleased) return endpoint.close();
      this.tap.listen(endpoint);
      await controlSocket.request('connect', this.id, endpoint.address);
    };
    openSocket().catch((error: Error) =>
      this.tap.close(`the session's tap cannot be opened (${error.message})`),
    );
  }

  /** Waits for the tap's handshake. Resolves immediately if the control socket is not connected. */
  async waitForTap(): Promise<void> {
    this.connectTap();
    if (this.#hasStartedTap) await waitWithTimeout(REQUEST_TIMEOUT_MS, this.tap.handshakeComplete);
  }

  runAfterQueuedMessages(action: () => void): void {
    this.#barrier.enqueue(action);
  }

  waitForQueuedMessages(): Promise<unknown> {
    return new Promise((resolve) => this.#barrier.enqueue(resolve));
  }

  /** `extra` has the fields of the notification other than `sessionId` and `update`. */
  handleAcpUpdate(update: AcpUpdate, extra: object): void {
    const fields = Object.keys(extra).length > 0 ? extra : undefined;
    const isLogged = (): boolean => this.mapper.isReadyFor(update);
    this.sourceSelector.runAfterLog(isLogged, () => {
      const { sessionUpdate, used, size, ...otherFields } = update;
      if (sessionUpdate === 'usage_update' && !fields && Object.keys(otherFields).length === 0)
        this.emit({ type: 'context', used: Number(used), size: Number(size) });
      else if (update.configOptions) this.configClient.handleAcpOptions(update.configOptions);
      else this.mapper.wire(update, fields);
    });
  }

  handlePermissionRequest(request: AcpPermissionRequest, signal: AbortSignal): Promise<UserResponse> {
    return this.#userRequestHandler.handleAcpRequest(request, signal);
  }

  /** Resets the state that describes the previous prompt. */
  beginPrompt(): void {
    this.#turnTracker.beginPrompt();
    this.mapper.beginPrompt();
  }

  /** Ends the open turn with `turnEnd`, for use when the log cannot report its end. */
  abandonTurn(turnEnd: TurnEnd): void {
    this.mapper.abandonTurn(Date.now(), turnEnd.error?.split('\n')[0] ?? 'the turn ended');
    if (this.#turnTracker.isInTurn) this.#handleMapperEvent(turnEnd);
    this.#turnTracker.setDefaultTurnEnd(turnEnd);
  }

  async handleDshExit(error: RpcErrorBody): Promise<void> {
    this.tap.close('dsh has exited');
    await this.waitForQueuedMessages();
    this.abandonTurn({ type: 'turn_end', reason: 'error', error: error.message });
    this.release();
    // dsh can exit while the session is still opening, before `listen`.
    if (this.#listener) this.#listener.onDshExit(error);
    else void this.#pendingListener.promise.then((listener) => listener.onDshExit(error));
  }

  /** Stops receiving the session's messages, and removes its socket. */
  release(): void {
    this.#isReleased = true;
    this.dsh.router.removeSession(this);
    this.tap.close('the session was closed');
    this.endpoint?.close();
    this.sourceSelector.close();
  }

  async #reportTools(report: ToolsReport, signal?: AbortSignal): Promise<void> {
    await this.#listener?.onToolsReport(report, signal);
  }

  #handleMapperEvent(event: SessionEvent): void {
    this.#turnTracker.handleEvent(event);
    // The model or the user may have added a skill during the turn.
    if (event.type === 'turn_end') this.configClient.scheduleSkillsRefresh();
    const isSentOverAcp =
      event.type === 'context' && this.dsh.features.contextUsage && !this.#isAfterCompaction;
    if (event.type === 'mode') this.configClient.handleModeChange(event);
    else if (!isSentOverAcp) this.emit(event);
    this.#isAfterCompaction = event.type === 'compaction' && event.status === 'completed';
  }

  #handleTapRecord(header: LogHeader, record: SessionRecord): void {
    this.dsh.writeTrace((trace) => trace.writeRecord(header.id, record));
    if (header.id === this.id) this.sourceSelector.handleTapRecord(header, record);
    else {
      const parent = this.#subagents.get(header.parentSession ?? '') ?? this;
      this.#subagents
        .getOrInsertComputed(header.id, () => new Subagent(header, parent.mapper, parent.emit))
        .tap(record);
    }
    if (record[0] === 'event' || record[0] === 'settled') this.#barrier.processQueue();
  }

  #handleTapStateChange(previousState: TapState): void {
    const { kind } = this.tap.state;
    if (kind !== previousState.kind && this.#listener && !this.#isReleased && !this.dsh.isTerminating) {
      this.sourceSelector.selectSource(previousState);
      if (previousState.kind === 'absent') void this.configClient.refresh();
    }
    if (kind === 'ended') {
      this.#userRequestHandler.abortAllPluginRequests();
      void this.#reportTools({ running: false });
      // The tap is the only source of a subagent's events, so its tool calls would otherwise stay open.
      for (const subagent of this.#subagents.values())
        subagent.abandon(this.dsh.isTerminating ? 'dsh has exited' : 'the tap ended');
    }
    this.#barrier.processQueue();
  }
}
