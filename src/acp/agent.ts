import type { Readable, Writable } from 'node:stream';
import type { InitializeRequest } from '@agentclientprotocol/sdk';
import type { Host, HostListener, Session, Trace } from '../session/api.js';
import { EventWriter } from '../session/client/event-writer.js';
import { readMessages } from '../transport/json-lines.js';
import {
  INVALID_REQUEST,
  type IncomingRequest,
  type JsonObject,
  RpcError,
  type RpcErrorBody,
  type RpcMessage,
  RpcPeer,
  toErrorBody,
} from '../transport/json-rpc.js';
import { AuthStatusNotifier } from './auth-status-notifier.js';
import { AcpClientProfile } from './client-profile.js';
import type { AcpClientConnection } from './connection.js';
import { handleNotification, handleRequest } from './methods.js';
import { V1SessionView } from './v1/session-view.js';
import type { V2Adapter } from './v2/adapter.js';

export interface AgentOptions {
  input: Readable;
  output: Writable;
  trace?: Trace;
  warn(message: string): void;
  stderr(text: string): void;
  /** Called when the agent has failed permanently and the error has been sent to the client. */
  onFailure(): void;
}

/** Serves a `Host` as an ACP agent on `input` and `output`. Uses ACP v1 unless the client requests a later version. */
export class AcpAgent {
  readonly host: Host;
  #connection: AcpClientConnection;
  #v2Adapter: Promise<V2Adapter> | undefined;
  readonly #sessionViews = new WeakMap<Session, V1SessionView>();
  readonly #authStatusNotifier: AuthStatusNotifier;
  /** The number of `initialize` and `_hnx/attach` requests that are pending or have succeeded. */
  #initializeCount = 0;
  #hasFailed = false;

  constructor(
    connectHost: (listener: HostListener) => Host,
    private readonly options: AgentOptions,
  ) {
    const { input, output, trace, warn, stderr, onFailure } = options;
    const writer = new EventWriter(output, (error) => {
      peer.rejectIncomingRequests(error);
      this.#handleFailure(error);
      onFailure();
    });
    const peer = new RpcPeer((message) => this.#sendMessage(message), {
      onRequest: (request) => this.#handleRequest(request),
      // Requests wait for the adapter to load. `session/cancel` must wait too, or it would precede its prompt.
      onNotification: (message) =>
        this.#v2Adapter
          ? this.#v2Adapter.then(() => handleNotification(this.host, message))
          : handleNotification(this.host, message),
    });
    this.#connection = { peer, writer, capabilities: {}, clientProfile: new AcpClientProfile() };
    this.host = connectHost({
      warn,
      onStderr: stderr,
      onFailure: (error) => this.#handleFailure(error),
      onUnknownRequest: (method, params, signal) => peer.request(method, params, signal),
      onUnknownNotification: (message) => this.#sendMessage(message),
    });
    this.#authStatusNotifier = new AuthStatusNotifier(this.host, peer);
    readMessages(input, {
      onMessage: (message) => {
        trace?.writeMessage('from-client', message);
        peer.receive(message);
      },
      onInvalid: (error, _line, id = null) =>
        this.#sendMessage({ jsonrpc: '2.0', id, error: toErrorBody(error) }),
    });
  }

  get hasFailed(): boolean {
    return this.#hasFailed;
  }

  /** Resolves when all buffered output has been written to the client. */
  flush(): Promise<void> {
    return this.#connection.writer.end();
  }

  #sendMessage(message: RpcMessage): void {
    this.options.trace?.writeMessage('to-client', message);
    const { writer, clientProfile } = this.#connection;
    writer.writeMessage(
      message.error ? { ...message, error: clientProfile.formatError(message.error) } : message,
    );
    // Exit only after a request has received the error. The editor can then restart the agent.
    if (message.error) setImmediate(() => this.#hasFailed && this.options.onFailure());
  }

  #handleFailure(error: RpcErrorBody): void {
    this.#hasFailed = true;
    this.options.stderr(`${error.message}\n`);
    void this.#v2Adapter?.then((adapter) => adapter.handleFailure(error));
  }

  async #handleRequest(request: IncomingRequest): Promise<unknown> {
    const { method } = request;
    // `initialize` leases a dsh process, which a client that only attaches does not need.
    if (method === 'initialize' || method === '_hnx/attach') {
      this.#initializeCount++;
      return this.#dispatchRequest(request).catch((error) => {
        this.#initializeCount--;
        throw error;
      });
    }
    if (this.#initializeCount === 0)
      throw new RpcError(INVALID_REQUEST, `hnx-tap: initialize must precede ${method}.`);
    return this.#authStatusNotifier.observeResponse(method, this.#dispatchRequest(request));
  }

  #dispatchRequest(request: IncomingRequest): Promise<unknown> {
    const { method, signal } = request;
    const params = (request.params ?? {}) as JsonObject & Partial<InitializeRequest>;
    if (method === 'initialize') {
      const capabilities = params.clientCapabilities ?? {};
      this.#connection = {
        ...this.#connection,
        capabilities,
        clientProfile: new AcpClientProfile(params.clientInfo),
      };
      if (Number.isInteger(params.protocolVersion) && Number(params.protocolVersion) >= 2)
        this.#v2Adapter ??= import('./v2/adapter.js').then(
          ({ V2Adapter }) => new V2Adapter(this.host, { ...this.#connection }),
        );
    }
    if (this.#v2Adapter) return this.#v2Adapter.then((adapter) => adapter.handleRequest(request));
    const handleV1Request = (): Promise<unknown> =>
      handleRequest(this.host, request, (openedSession) => this.#createSessionView(openedSession, request));
    const session = this.host.sessions.get(params.sessionId as string);
    const sessionView = session && this.#sessionViews.get(session);
    if (sessionView && method === 'session/prompt')
      return sessionView.handlePrompt(params.prompt, signal, handleV1Request);
    if (method === '_session/steering') sessionView?.recordClientMessage();
    return handleV1Request();
  }

  /** Writes the history before the response that opens the session, and live updates after it. */
  #createSessionView(session: Session, { runAfterResponse }: IncomingRequest): void {
    const sessionView = new V1SessionView(session, this.#connection);
    this.#sessionViews.set(session, sessionView);
    runAfterResponse(() => sessionView.subscribe());
  }
}
