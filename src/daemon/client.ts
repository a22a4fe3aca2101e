import type { SessionEvent } from '../mapper/events.js';
import { waitWithTimeout } from '../os/async.js';
import type {
  Host,
  HostListener,
  OpenRequest,
  Session,
  SessionActions,
  SessionSubscriber,
} from '../session/api.js';
import { HOST_ACTIONS, type HostActions, type SessionState } from '../session/api.js';
import { createSessionHandle } from '../session/client/session-handle.js';
import { readMessages, toLine } from '../transport/json-lines.js';
import {
  createClosedError,
  createInternalError,
  type IncomingRequest,
  type JsonObject,
  type RpcErrorBody,
  RpcPeer,
  toErrorBody,
} from '../transport/json-rpc.js';
import type { DaemonSocket } from './dial.js';
import {
  ASK_METHOD,
  type AskParams,
  CALL_METHOD,
  type CallParams,
  HELLO_METHOD,
  type HelloParams,
  UPDATE_METHOD,
  type UpdateParams,
} from './protocol.js';

// Exceeds the time needed to cancel a turn and terminate its commands.
const CLOSE_TIMEOUT_MS = 15_000;

/** The client side of a daemon connection. */
export class DaemonClient {
  readonly #sessions = new Map<string, Session>();
  readonly #subscribers = new Map<string, SessionSubscriber>();
  /** Buffers `history` updates until the session's `opened` update arrives. */
  #history: SessionEvent[] = [];
  readonly #peer: RpcPeer;
  #hasFailed = false;
  #closing: Promise<void> | undefined;

  constructor(
    private readonly daemon: DaemonSocket,
    hello: HelloParams | undefined,
    private readonly listener: HostListener,
  ) {
    const { socket, pid } = daemon;
    this.#peer = new RpcPeer((message) => socket.writable && socket.write(toLine(message)), {
      onRequest: (request) => this.#handleRequest(request),
      onNotification: ({ method, params }) =>
        method === UPDATE_METHOD && this.#handleUpdate(params as UpdateParams),
    });
    if (hello) this.#peer.notify(HELLO_METHOD, hello);
    readMessages(socket, {
      onMessage: (message) => this.#peer.receive(message),
      // A killed daemon can leave a truncated last line. The `close` event reports that failure.
      onInvalid: (error, line) =>
        line || listener.warn(`a message from the daemon was dropped (${error.message})`),
    });
    const remedy =
      "Restart this client; the conversation is in dsh's log. `hnx-tap leaks` lists leaked files and processes.";
    const handleDisconnect = (): void =>
      this.#handleFailure(
        toErrorBody(
          new Error(`the daemon (pid ${pid}) has exited, and so have its dsh processes.\n${remedy}`),
        ),
      );
    if (socket.closed) queueMicrotask(handleDisconnect);
    else socket.on('close', handleDisconnect);
  }

  /** A `Host` that forwards each call to the daemon. */
  get host(): Host {
    return {
      ...this.#createProxies<HostActions>(HOST_ACTIONS),
      sessions: this.#sessions,
      open: (request) => this.#openSession(request),
      passThrough: (method, params, signal) =>
        this.#sendCall({ method: 'passThrough', args: [method, params] }, signal),
      // A disconnect is reported through `listener.failed`.
      passNotification: (message) =>
        void this.#sendCall({ method: 'passNotification', args: [message] }).catch(() => {}),
      close: () => this.close(),
    };
  }

  async #openSession(request: OpenRequest): Promise<Session> {
    const session = this.#sessions.get(await this.#sendCall({ method: 'open', args: [request] }));
    if (!session) throw createInternalError('the session was closed.');
    return session;
  }

  /** Sends a status, warm or stop request. */
  sendControlRequest<Result>(method: string, params?: JsonObject): Promise<Result> {
    return this.#peer.request<Result>(method, params);
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const { socket, pid, runDir } = this.daemon;
    // A killed daemon leaves its files behind, and its dsh processes are still exiting.
    if (socket.closed) await (await import('../os/leaks.js')).removeFilesOfOwner(runDir, pid);
    else if (this.#sessions.size > 0)
      await waitWithTimeout(
        CLOSE_TIMEOUT_MS,
        this.#sendCall({ method: 'close', args: [] }).catch(() => {}),
      );
    this.#peer.fail(toErrorBody(createClosedError()));
    socket.destroy();
  }

  #sendCall<Result>(call: CallParams, signal?: AbortSignal): Promise<Result> {
    return this.#peer.request<Result>(CALL_METHOD, call, signal);
  }

  #createProxies<Actions>(methods: readonly string[], sessionId?: string): Actions {
    const createProxy =
      (method: string) =>
      (...args: unknown[]) =>
        this.#sendCall({ sessionId, method, args });
    return Object.fromEntries(methods.map((method) => [method, createProxy(method)])) as Actions;
  }

  #handleUpdate(update: UpdateParams): void {
    if (update.kind === 'event') this.#subscribers.get(update.sessionId)?.handleEvent(update.event);
    else if (update.kind === 'history') this.#history.push(update.event);
    else if (update.kind === 'opened') this.#handleSessionOpened(update);
    else if (update.kind === 'changed') this.#handleStateChange(update.sessionId, update.changes);
    else if (update.kind === 'failed') this.#handleFailure(update.error);
    else if (update.kind === 'unknown') this.listener.onUnknownNotification(update.message);
    else if (update.kind === 'warn') this.listener.warn(update.text);
    else if (update.kind === 'stderr') this.listener.onStderr(update.text);
  }

  #handleSessionOpened(update: Extract<UpdateParams, { kind: 'opened' }>): void {
    const { sessionId, snapshot } = update;
    const actions = this.#createProxies<SessionActions>(update.actions, sessionId);
    // Callers do not await `cancel`, and a closed session has nothing to cancel.
    const cancel: SessionActions['cancel'] = (promptId) => actions.cancel(promptId).catch(() => {});
    const handle = createSessionHandle(snapshot, this.#history, { ...actions, cancel });
    this.#history = [];
    this.#sessions.set(sessionId, handle.session);
    this.#subscribers.set(sessionId, handle.bufferedSubscriber);
  }

  #handleStateChange(sessionId: string, changes: Partial<SessionState>): void {
    this.#subscribers.get(sessionId)?.handleStateChange(changes);
    if (changes.status !== 'closed') return;
    this.#sessions.delete(sessionId);
    this.#subscribers.delete(sessionId);
  }

  #handleRequest({ method, params, signal }: IncomingRequest): unknown {
    const request = params as AskParams;
    if (method === ASK_METHOD && 'ask' in request)
      return this.#subscribers
        .get(request.sessionId)
        ?.handleUserRequest(request.ask, { signal, isOwn: request.isOwn });
    return 'method' in request && this.listener.onUnknownRequest(request.method, request.params, signal);
  }

  #handleFailure(error: RpcErrorBody): void {
    if (!this.#hasFailed && !this.#closing) this.listener.onFailure(error);
    this.#hasFailed = true;
    this.#peer.fail(error);
  }
}
