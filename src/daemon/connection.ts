import type { Socket } from 'node:net';
import { isAbsolute } from 'node:path';
import type { LaunchConfig } from '../dsh/launch-config.js';
import { Trace } from '../dsh/trace.js';
import { HOST_ACTIONS, type HostListener, type Session, type UserResponse } from '../session/api.js';
import { EventWriter, type RenderEvent } from '../session/client/event-writer.js';
import { LocalHost } from '../session/host/local-host.js';
import type { SessionRegistry } from '../session/host/session-registry.js';
import { readMessages } from '../transport/json-lines.js';
import {
  createInvalidParamsError,
  createMethodNotFoundError,
  type IncomingRequest,
  type RpcErrorBody,
  type RpcMessage,
  RpcPeer,
  toErrorBody,
} from '../transport/json-rpc.js';
import { isInOtherDaemon } from './connect.js';
import {
  ASK_METHOD,
  type AskParams,
  CALL_METHOD,
  type CallParams,
  FEED_METHOD,
  HELLO_METHOD,
  type HelloParams,
  UPDATE_METHOD,
  type UpdateParams,
} from './protocol.js';
import type { SessionFeed } from './session-feed.js';

const HOST_METHODS = [...HOST_ACTIONS, 'open', 'passThrough', 'passNotification', 'close'];

const createUpdateMessage = (params: UpdateParams): RpcMessage => ({
  jsonrpc: '2.0',
  method: UPDATE_METHOD,
  params,
});

export function validateLaunch(launch: LaunchConfig | undefined): LaunchConfig {
  if (typeof launch?.cwd === 'string' && isAbsolute(launch.cwd) && launch.env instanceof Object)
    return launch;
  throw createInvalidParamsError(
    '`launch.cwd` must be an absolute path, and `launch.env` must be an object.',
  );
}

/** Serves a `LocalHost` to one `DaemonClient`. Forwards calls and events without interpreting them. */
export class ClientConnection {
  #host: LocalHost | undefined;
  #trace: Trace | undefined;
  #unsubscribeFromFeed: (() => void) | undefined;
  readonly #peer: RpcPeer;
  readonly #writer: EventWriter;
  readonly #publishedSessions = new WeakSet<Session>();

  /** `handleControlRequest` responds to status, watch, warm and stop requests. */
  constructor(
    private readonly socket: Socket,
    private readonly registry: SessionRegistry,
    handleControlRequest: (request: IncomingRequest) => unknown,
  ) {
    this.#writer = new EventWriter(socket, (error) => this.closeWithError(error));
    this.#peer = new RpcPeer((message) => this.#writer.writeMessage(message), {
      onRequest: (request) =>
        request.method === CALL_METHOD ? this.#handleCall(request) : handleControlRequest(request),
      onNotification: ({ method, params }) =>
        method === HELLO_METHOD && this.#handleHello((params ?? {}) as HelloParams),
    });
    readMessages(socket, {
      onMessage: (message) => this.#peer.receive(message),
      onInvalid: (error, _line, id = null) =>
        this.#writer.writeMessage({ jsonrpc: '2.0', id, error: toErrorBody(error) }),
    });
    socket.on('close', () => this.#releaseClient());
  }

  /** True once the peer has sent `HELLO_METHOD`. A peer that sends only control requests is not a client. */
  get isClient(): boolean {
    return this.#host !== undefined;
  }

  /** True if the peer only reads the session feed. */
  get isWatcher(): boolean {
    return this.#unsubscribeFromFeed !== undefined && !this.isClient;
  }

  subscribeToFeed(feed: SessionFeed): void {
    this.#unsubscribeFromFeed ??= feed.subscribe((update) => this.#peer.notify(FEED_METHOD, update));
  }

  /** Sends `error` and closes the connection. */
  closeWithError(error: RpcErrorBody): void {
    this.#sendUpdate({ kind: 'failed', error });
    void this.#writer.end();
    this.socket.end();
    // Deferred, because a buffer overflow occurs during a broadcast. A client that is not reading never closes the
    // socket.
    queueMicrotask(() => this.#releaseClient());
  }

  #releaseClient(): void {
    this.#unsubscribeFromFeed?.();
    // Close the host first, so that the rejection of this client's pending user requests does not count as a response.
    void this.#host?.close().finally(() => this.#trace?.close());
    this.#peer.fail(toErrorBody(new Error('the client has disconnected.')));
  }

  #sendUpdate(params: UpdateParams): void {
    this.#writer.writeMessage(createUpdateMessage(params));
  }

  #sendRequest<Result>(request: AskParams, signal: AbortSignal): Promise<Result> {
    return this.#peer.request<Result>(ASK_METHOD, request, signal);
  }

  #handleHello({ launch, mayReturn, trace }: HelloParams): void {
    const listener: HostListener = {
      warn: (text) => this.#sendUpdate({ kind: 'warn', text }),
      onStderr: (text) => this.#sendUpdate({ kind: 'stderr', text }),
      onFailure: (error) => this.#sendUpdate({ kind: 'failed', error }),
      onUnknownNotification: (message) => this.#sendUpdate({ kind: 'unknown', message }),
      onUnknownRequest: (method, params, signal) => this.#sendRequest({ method, params }, signal),
    };
    try {
      this.#trace ??= trace && new Trace(trace);
      this.#host ??= new LocalHost(this.registry, listener, {
        launch: launch && validateLaunch(launch),
        canReconnect: mayReturn,
        isInDaemon: launch && ((id) => isInOtherDaemon(id, launch.env)),
        trace: this.#trace,
      });
    } catch (error) {
      this.closeWithError(toErrorBody(error));
    }
  }

  async #handleCall({ params, signal }: IncomingRequest): Promise<unknown> {
    const { sessionId, method, args } = (params ?? {}) as CallParams;
    const host = this.#host;
    if (!host) throw createInvalidParamsError(`send ${HELLO_METHOD} first.`);
    const target: object | undefined = sessionId === undefined ? host : host.sessions.get(sessionId);
    if (!target) throw createInvalidParamsError(`session ${sessionId} has been closed.`);
    const isCallable = target === host ? HOST_METHODS.includes(method) : Object.hasOwn(target, method);
    const action: unknown = isCallable && Reflect.get(target, method);
    if (typeof action !== 'function' || !Array.isArray(args)) throw createMethodNotFoundError(method);
    // JSON encodes an omitted argument as null.
    const callArgs = args.map((arg) => arg ?? undefined);
    if (method === 'passThrough') callArgs.push(signal);
    const result: unknown = await action.apply(target, callArgs);
    if (target === host) for (const session of host.sessions.values()) this.#publishSession(session);
    return method === 'open' ? (result as Session).id : result;
  }

  /** Sends the data from which the client creates its session handle, and then forwards the session's events. */
  #publishSession(session: Session): void {
    if (this.#publishedSessions.has(session)) return;
    this.#publishedSessions.add(session);
    const { id: sessionId, cwd, state, joined, extra, history, subscribe, ...actions } = session;
    for (const event of history) this.#sendUpdate({ kind: 'history', sessionId, event });
    this.#sendUpdate({
      kind: 'opened',
      sessionId,
      snapshot: { id: sessionId, cwd, state: { ...state }, joined, extra },
      actions: Object.keys(actions),
    });
    const render: RenderEvent = (event) => [createUpdateMessage({ kind: 'event', sessionId, event })];
    subscribe({
      handleEvent: (event) => this.#writer.writeEvent(render, event),
      handleStateChange: (changes) => this.#sendUpdate({ kind: 'changed', sessionId, changes }),
      handleUserRequest: async (ask, { signal, isOwn }) =>
        (await this.#sendRequest<UserResponse | null>({ sessionId, ask, isOwn }, signal)) ?? undefined,
    });
  }
}
