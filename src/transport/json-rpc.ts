/** JSON-RPC messages and connections. No field is validated or removed, so unknown fields pass through. */

export type RpcId = string | number | null;
export type JsonObject = Record<string, unknown>;

export interface RpcErrorBody {
  code: number;
  message: string;
  data?: unknown;
}

export interface RpcMessage {
  jsonrpc: '2.0';
  id?: RpcId;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: RpcErrorBody;
}

export const PARSE_ERROR = -32700;
export const INVALID_REQUEST = -32600;
export const METHOD_NOT_FOUND = -32601;
export const INVALID_PARAMS = -32602;
export const INTERNAL_ERROR = -32603;
export const NOT_FOUND = -32002;
const CANCEL_REQUEST = '$/cancel_request';

export class RpcError extends Error {
  override name = 'RpcError';
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }

  static from({ code, message, data }: RpcErrorBody): RpcError {
    return new RpcError(code, message, data);
  }
}

export const createInvalidParamsError = (message: string): RpcError =>
  new RpcError(INVALID_PARAMS, `hnx-tap: ${message}`);

export const createInternalError = (message: string): RpcError =>
  new RpcError(INTERNAL_ERROR, `hnx-tap: ${message}`);

/** The error for operations that are pending when a client's host is closed. */
export const createClosedError = (): RpcError => createInternalError('the channel was closed.');

export const createCancelledError = (): RpcError => new RpcError(-32800, 'Request cancelled');

export const createMethodNotFoundError = (method: string): RpcError =>
  new RpcError(METHOD_NOT_FOUND, 'Method not found', { method });

export function toErrorBody(error: unknown): RpcErrorBody {
  const { code, message, data } =
    error instanceof RpcError ? error : createInternalError(getErrorMessage(error));
  return { code, message, data };
}

/** The message of `error`, or `error` as a string, without the `hnx-tap: ` prefix. */
export const getErrorMessage = (error: unknown): string =>
  (error instanceof Error ? error.message : String(error)).replace(/^hnx-tap: /, '');

export interface IncomingRequest {
  method: string;
  params: unknown;
  /** Aborts when the sender cancels the request or disconnects. */
  signal: AbortSignal;
  /** Runs `action` immediately after the response is sent, for messages that must follow the response. */
  runAfterResponse(action: () => void): void;
}

export interface PeerHandlers {
  /** The return value becomes the response's result, and an exception becomes its error. */
  onRequest?(incoming: IncomingRequest): unknown;
  onNotification?(message: RpcMessage & { method: string }): void;
}

/** One end of a JSON-RPC connection. */
export class RpcPeer {
  readonly #outgoingRequests = new Map<RpcId, (response: Pick<RpcMessage, 'result' | 'error'>) => void>();
  readonly #incomingRequests = new Map<RpcId, AbortController>();
  #lastId = 0;
  #failure: RpcErrorBody | undefined;

  /** If `send` throws for a request, that request fails. */
  constructor(
    readonly send: (message: RpcMessage) => void,
    private readonly handlers: PeerHandlers = {},
  ) {}

  /** Aborting `signal` cancels the request, which then rejects. */
  request<Result = JsonObject>(method: string, params?: unknown, signal?: AbortSignal): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw RpcError.from(this.#failure);
      signal?.throwIfAborted();
      const id = ++this.#lastId;
      const cancelRequest = (): void => {
        this.#outgoingRequests.delete(id);
        this.notify(CANCEL_REQUEST, { requestId: id });
        reject(createCancelledError());
      };
      this.send({ jsonrpc: '2.0', id, method, params });
      signal?.addEventListener('abort', cancelRequest);
      this.#outgoingRequests.set(id, ({ result, error }) => {
        this.#outgoingRequests.delete(id);
        signal?.removeEventListener('abort', cancelRequest);
        if (error) reject(RpcError.from(error));
        else resolve(result as Result);
      });
    });
  }

  notify(method: string, params?: unknown): void {
    this.send({ jsonrpc: '2.0', method, params });
  }

  /** Handles a message from the remote peer. */
  receive(message: RpcMessage): void {
    const { id, method, params } = message;
    if (method === undefined) this.#outgoingRequests.get(id ?? null)?.(message);
    else if (id !== undefined) void this.#serveRequest(id, method, params);
    else if (method === CANCEL_REQUEST)
      this.#incomingRequests.get((params as { requestId: RpcId })?.requestId)?.abort();
    else this.handlers.onNotification?.({ ...message, method });
  }

  /** Call on disconnection. Rejects pending and future outgoing requests with `error`, and aborts incoming ones. */
  fail(error: RpcErrorBody): void {
    this.#failure ??= error;
    for (const handleResponse of this.#outgoingRequests.values()) handleResponse({ error });
    for (const request of this.#incomingRequests.values()) request.abort();
  }

  /** Responds to all pending incoming requests with `error`. The results of their handlers are discarded. */
  rejectIncomingRequests(error: RpcErrorBody): void {
    for (const id of this.#incomingRequests.keys()) this.send({ jsonrpc: '2.0', id, error });
    this.#incomingRequests.clear();
  }

  async #serveRequest(id: RpcId, method: string, params: unknown): Promise<void> {
    const controller = new AbortController();
    const actions: (() => void)[] = [];
    const runAfterResponse = (action: () => void): void => void actions.push(action);
    let response: Pick<RpcMessage, 'result' | 'error'>;
    this.#incomingRequests.set(id, controller);
    try {
      if (!this.handlers.onRequest) throw createMethodNotFoundError(method);
      const result = await this.handlers.onRequest({
        method,
        params,
        signal: controller.signal,
        runAfterResponse,
      });
      response = { result: result ?? null };
    } catch (error) {
      response = { error: toErrorBody(error) };
    }
    if (!this.#incomingRequests.delete(id)) return;
    this.send({ jsonrpc: '2.0', id, ...response });
    for (const action of actions) action();
  }
}
