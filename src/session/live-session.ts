import type { DshSession } from '../dsh/session/dsh-session.js';
import type { OpenedSession } from '../dsh/session/lifecycle.js';
import { formatRejectionMessage } from '../dsh/session/rejection-message.js';
import { newIdPrefix, type SessionEvent } from '../mapper/events.js';
import { waitWithTimeout } from '../os/async.js';
import {
  createClosedError,
  createInternalError,
  getErrorMessage,
  type RpcErrorBody,
} from '../transport/json-rpc.js';
import {
  isRunning,
  type OpenRequest,
  type Session,
  type SessionSnapshot,
  type SessionState,
  type UserRequest,
  type UserResponse,
} from './api.js';
import type { Client } from './client/client.js';
import { createSessionHandle } from './client/session-handle.js';
import { listAllCommands } from './commands/command-registry.js';
import type { DshBinding } from './host/dsh-binding.js';
import { type ActionDependencies, createSessionActions } from './session-actions.js';
import { createSessionComponents, type SessionComponents } from './session-components.js';
import { type ActivityTracker, describeUserRequest } from './state/activity-tracker.js';
import { resolveMcpStatuses } from './state/mcp-status.js';
import type { ReplayBuffer } from './state/replay-buffer.js';
import type { TaskOutcome } from './state/status-tracker.js';

// dsh stores a turn's partial text only if it ends the turn itself, which normally takes milliseconds.
const CANCEL_TIMEOUT_MS = 3000;

export type JoinRequest = Exclude<OpenRequest, { kind: 'new' }>;

export interface CloseOptions {
  /** Completes the sentence "…, because" in the notice to the clients. */
  reason?: string;
  /** Evaluated under the session lock, since a client may join while the lock is awaited. True keeps the session. */
  unless?(): boolean;
}

export interface SessionObserver {
  /** Called when a session is added or removed, and when its clients or status may have changed. */
  onChange(session: LiveSession): void;
  /** Called when a session's title or activity may have changed. */
  onActivity(session: LiveSession): void;
  onTaskEnd(session: LiveSession, outcome: TaskOutcome): void;
}

export interface LiveSessionOwner {
  readonly observer?: SessionObserver;
  /** Called when the session's clients or status may have changed. */
  handleSessionChange(session: LiveSession): void;
  closeSession(session: LiveSession, options: CloseOptions): Promise<void>;
}

/** A client that loads a session would otherwise add the past usage to that of its own prompts. */
const omitUsage = (history: SessionEvent[]): SessionEvent[] => history.filter(({ type }) => type !== 'usage');

/** One conversation, shared by all of its clients. It connects the session's components to the registry and to dsh. */
export class LiveSession {
  readonly #binding: DshBinding;
  readonly #replayBuffer: ReplayBuffer;
  readonly #owner: LiveSessionOwner;
  readonly #components: SessionComponents;
  readonly #actionDependencies: ActionDependencies;
  #isStopped = false;

  constructor(binding: DshBinding, replayBuffer: ReplayBuffer, owner: LiveSessionOwner) {
    this.#binding = binding;
    this.#replayBuffer = replayBuffer;
    this.#owner = owner;
    this.#components = createSessionComponents({
      sessionId: this.id,
      cwd: this.cwd,
      env: binding.launch.env,
      replayBuffer,
      getDshSession: () => this.dshSession,
      ensureDshSession: () => this.ensureDshSession(),
      isWorking: () => this.isWorking,
      onChange: () => owner.handleSessionChange(this),
      onActivity: () => owner.observer?.onActivity(this),
      onTaskEnd: (outcome) => owner.observer?.onTaskEnd(this, outcome),
    });
    this.#actionDependencies = {
      ...this.#components,
      binding,
      canDetach: binding.isShared,
      closeHandle: (client) => this.#closeHandle(client),
      closeSession: (reason) => owner.closeSession(this, { reason }),
    };
  }

  get id(): string {
    return this.#binding.id;
  }

  get cwd(): string {
    return this.#binding.workspace.cwd;
  }

  get title(): string | undefined {
    return this.#components.stateStore.title;
  }

  get state(): Readonly<SessionState> {
    return this.#components.stateStore.state;
  }

  get activity(): Omit<ActivityTracker, 'handleEvent'> {
    return this.#components.activityTracker;
  }

  /** The oldest user request that waits for a client's response. */
  get openRequest(): UserRequest | undefined {
    return this.#components.dispatcher.openRequest;
  }

  /** Describes `openRequest`. */
  get waitingFor(): string | undefined {
    const request = this.openRequest;
    return request && describeUserRequest(request);
  }

  get clientCount(): number {
    return this.#components.subscribers.size;
  }

  /** Undefined while no dsh process has the session open. */
  get dshSession(): DshSession | undefined {
    return this.#binding.dshSession;
  }

  /** True while a turn or a background job runs. */
  get isWorking(): boolean {
    return isRunning(this.state.status) || this.dshSession?.hasBackgroundWork === true;
  }

  get queuedPromptTexts(): string[] {
    return this.#components.journal.queuedPromptTexts;
  }

  hasClient(client: Client): boolean {
    return this.#components.subscribers.get(client) !== undefined;
  }

  /** Subscribes the client that opened the session, and starts to receive dsh's events. Call it once. */
  start(client: Client, { session, history, extra }: OpenedSession): Session {
    const handle = this.#createHandle(client, omitUsage(history), { extra });
    this.#attachDshSession(session);
    return handle;
  }

  /** Subscribes another client. A client that is already subscribed gets a new handle that replaces its old one. */
  async join(client: Client, request: JoinRequest): Promise<Session> {
    const { launch, wasUnloaded } = this.#binding;
    const { kind } = request;
    if ('cwd' in request) client.warnIfLaunchDiffers(launch);
    const needsHistory = kind !== 'resume';
    const needsLog = !this.#replayBuffer.isComplete || (kind === 'load' && wasUnloaded);
    const readsLog = needsHistory && needsLog && !isRunning(this.state.status);
    const idleDshSession = readsLog ? await this.ensureDshSession().catch(() => undefined) : undefined;
    const getHistory = needsHistory && (await this.#replayBuffer.prepareHistory(idleDshSession, client.warn));
    this.#components.scheduler.echoRunningPrompt();
    const { events, partial } = getHistory ? getHistory() : { events: [], partial: false };
    const lacksServers = 'cwd' in request && this.#binding.lacksMcpServers(request);
    const joined = { partial, ...(lacksServers && { lacksServers }) };
    return this.#createHandle(
      client,
      kind === 'load' ? omitUsage(events) : events,
      { joined },
      kind === 'watch',
    );
  }

  /** Unsubscribes a client that has disconnected, and rejects the results that it awaits. */
  removeClient(client: Client): void {
    this.#components.scheduler.rejectResults(client, createClosedError());
    this.#unsubscribe(client);
  }

  /** Resumes the session first if no dsh process has it open, which may boot one. */
  async ensureDshSession(): Promise<DshSession> {
    if (this.#isStopped) throw createInternalError('the session was closed.');
    return this.#binding.ensureDshSession((dshSession) => this.#attachDshSession(dshSession));
  }

  canUnload(): Promise<boolean> {
    return this.#binding.canUnload();
  }

  unload(): Promise<void> {
    return this.#binding.unload();
  }

  /** Stores the pending work as interrupted by `cause`. Call it before `stop`, which treats that work as cancelled. */
  recordInterruption(cause: string): void {
    this.#components.journal.close(cause);
  }

  /** Rejects further prompts, and cancels the running turn so that dsh stores its text. */
  async stop(reason?: string): Promise<void> {
    const { eventBus, subscribers, scheduler, journal, recorder } = this.#components;
    this.#isStopped = true;
    journal.close();
    scheduler.cancelSteering();
    if (isRunning(this.state.status)) {
      if (reason) eventBus.emitNotice(`The turn is cancelled, because ${reason}.`);
      scheduler.cancel();
      await waitWithTimeout(CANCEL_TIMEOUT_MS, scheduler.waitUntilDrained());
    } else if (reason) subscribers.notifyEditors(`This thread has ended, because ${reason}.`);
    await waitWithTimeout(
      CANCEL_TIMEOUT_MS,
      recorder.flush().then(() => recorder.waitUntilIdle()),
    );
  }

  /** Call this after `stop`, once dsh has closed the session. */
  removeAllClients(): void {
    const { stateStore, subscribers } = this.#components;
    stateStore.update({ status: 'closed', promptId: null });
    for (const client of subscribers.clients) subscribers.remove(client);
  }

  #createHandle(
    client: Client,
    history: SessionEvent[],
    details: Pick<SessionSnapshot, 'joined' | 'extra'>,
    isWatcher = false,
  ): Session {
    const { idempotencyStore, subscribers } = this.#components;
    const { session, bufferedSubscriber } = createSessionHandle(
      { id: this.id, cwd: this.cwd, state: this.state, ...details },
      idempotencyStore.restoreMessageIds(history),
      createSessionActions(this.#actionDependencies, client),
    );
    subscribers.add(client, bufferedSubscriber, isWatcher);
    return session;
  }

  /** Waits for the client's running prompt to end, so that the client receives the end of its turn. */
  async #closeHandle(client: Client): Promise<void> {
    await this.#owner.closeSession(this, { unless: () => this.clientCount > 1 });
    const promptEnd = this.#components.scheduler.cancelClientPrompts(client);
    await (promptEnd && waitWithTimeout(CANCEL_TIMEOUT_MS, promptEnd));
    this.#unsubscribe(client);
  }

  /** The prompts of a detached session continue, and so does the running prompt of a client that can reconnect. */
  #unsubscribe(client: Client): void {
    const { scheduler, subscribers } = this.#components;
    if (!this.state.detached)
      scheduler.cancel(({ sender }, isCurrent) => sender === client && !(isCurrent && client.canReconnect));
    subscribers.remove(client);
  }

  #attachDshSession(dshSession: DshSession): void {
    const { eventBus, stateStore, subscribers, scheduler, settings, recorder } = this.#components;
    for (const client of subscribers.clients) client.subscribeToDsh(dshSession.dsh);
    dshSession.reserveToolCallIds(this.#replayBuffer.toolCallIds);
    const { statuses, notice } = resolveMcpStatuses(dshSession, this.#binding.workspace);
    stateStore.update({
      source: dshSession.sourceSelector.current.source,
      mcpServers: statuses.length > 0 ? statuses : undefined,
    });
    // The clients have seen the notice already if the session was only unloaded.
    if (notice && !this.#binding.wasUnloaded) dshSession.emit({ type: 'notice', text: notice });
    settings.attach(dshSession);
    dshSession.listen({
      onEvent: (event) => eventBus.emit(event),
      onUserMessage: (logId) => scheduler.handleMessageLogged(logId),
      onConfigChange(config) {
        settings.handleConfigChange();
        stateStore.update({ ...config, commands: listAllCommands(dshSession) });
      },
      warn: (message) => subscribers.sendWarning(message),
      onUserRequest: (request, signal) => this.#requestUserResponse(request, signal),
      onToolsReport: (report, signal) => recorder.handleToolsReport(report, signal),
      onDshExit: (error) => this.#handleDshExit(error),
    });
    this.#owner.handleSessionChange(this);
  }

  /** The reason for a rejection is steered before dsh receives the response, so the model's next step has both. */
  async #requestUserResponse(request: UserRequest, signal: AbortSignal): Promise<UserResponse> {
    const { dispatcher, scheduler, subscribers, eventBus } = this.#components;
    const response = await dispatcher.dispatch(request, signal);
    const text = formatRejectionMessage(request, response);
    // Only a message from the active client has the settings of the running turn.
    const sender = scheduler.activeClient ?? subscribers.clients.next().value;
    if (!text || !sender) return response;
    const steering = scheduler
      .steer({ id: newIdPrefix(), content: [{ type: 'text', text }] }, sender, {})
      .catch((error) =>
        eventBus.emitNotice(`The reason was not sent to the model: ${getErrorMessage(error)}`),
      );
    // Between turns, `steer` waits for the next one, which a background subagent starts only after this response.
    if (this.dshSession?.isInTurn) await steering;
    return response;
  }

  #handleDshExit(error: RpcErrorBody): void {
    const { subscribers, dispatcher, scheduler, journal } = this.#components;
    // The journal detects the exit only while the session is still bound to that process.
    journal.update();
    dispatcher.dismissRequests();
    subscribers.clearWarnings();
    this.#binding.markDisconnected();
    journal.update();
    if (!this.#binding.isShared || this.#isStopped) return;
    const [cause] = getErrorMessage(error.message).split('\n');
    const text = `${cause} The next prompt resumes the session in a new dsh.`;
    for (const client of subscribers.clients) client.warn(text);
    if (!scheduler.runningPrompt) subscribers.notifyEditors(text);
  }
}
