/** Handles ACP v2 requests. A method that differs from v1 only in its name is delegated to the v1 handler. */
import type * as v2 from '@agentclientprotocol/sdk/experimental/v2';
import {
  ACP_VERSION,
  createSessionNotFoundError,
  type Host,
  type PromptBlock,
  type Session,
} from '../../session/api.js';
import {
  createInvalidParamsError,
  createMethodNotFoundError,
  type IncomingRequest,
  type JsonObject,
  type RpcErrorBody,
} from '../../transport/json-rpc.js';
import type { AcpClientConnection } from '../connection.js';
import { initializeAgent } from '../initialize.js';
import { getOpenSession, handleRequest } from '../methods.js';
import { toV1McpServer, toV2Commands, toV2ConfigOptions, toV2InitializeResponse } from './codec.js';
import { V2SessionView } from './session-view.js';

const V1_ONLY_METHODS = ['authenticate', 'logout', 'session/load', 'session/set_mode', '_session/steering'];
const V1_METHOD_NAMES: Record<string, string> = { 'auth/login': 'authenticate', 'auth/logout': 'logout' };

export class V2Adapter {
  readonly #sessionViews = new WeakMap<Session, V2SessionView>();

  constructor(
    private readonly host: Host,
    private readonly connection: AcpClientConnection,
  ) {}

  async handleRequest(request: IncomingRequest): Promise<unknown> {
    const { method, signal } = request;
    const params = (request.params ?? {}) as JsonObject;
    if (V1_ONLY_METHODS.includes(method)) throw createMethodNotFoundError(method);
    switch (method) {
      case 'initialize':
        return this.#initialize(params as v2.InitializeRequest);
      case 'session/new':
      case 'session/resume':
      case 'session/fork':
      case '_hnx/attach':
        return this.#openSession(request, params);
      case 'session/prompt': {
        const { sessionId: _id, prompt, idempotencyKey, ...extra } = params;
        const sessionView = this.#getSessionView(getOpenSession(this.host, params));
        if (!Array.isArray(prompt) || prompt.length === 0)
          throw createInvalidParamsError('prompt must be a non-empty array of content blocks.');
        const key = (idempotencyKey ?? undefined) as string | undefined;
        return { messageId: await sessionView.submitPrompt(prompt as PromptBlock[], key, extra, signal) };
      }
      case 'session/set_config_option': {
        const { sessionId: _id, configId, value, type, ...extra } = params;
        const session = getOpenSession(this.host, params);
        await session.setOption(String(configId), value, type === 'id' ? extra : { ...extra, type });
        return { configOptions: toV2ConfigOptions(session.state.configOptions) };
      }
      case 'session/options': {
        const { cwd, sessionId } = params as v2.SessionOptionsRequest;
        const { configOptions } = await this.host.getOptions({ cwd, sessionId: sessionId ?? undefined });
        return { configOptions: toV2ConfigOptions(configOptions) };
      }
      case 'terminal/cancel':
        await getOpenSession(this.host, params).endJob(String(params.terminalId));
        return {};
      case 'tool_call/cancel':
        getOpenSession(this.host, params);
        throw createInvalidParamsError(
          'tool_call/cancel is not supported. Use session/cancel or terminal/cancel.',
        );
      default:
        return handleRequest(
          this.host,
          { ...request, method: V1_METHOD_NAMES[method] ?? method },
          (session) => this.#createSessionView(session, request, false),
        );
    }
  }

  /** Reports a host failure as a state update, because no v2 request stays pending until the end of a turn. */
  handleFailure(error: RpcErrorBody): void {
    for (const session of this.host.sessions.values()) this.#sessionViews.get(session)?.handleFailure(error);
  }

  /** Translates `initialize` to ACP v1, which dsh's ACP server uses. */
  async #initialize({ info, capabilities, ...extra }: v2.InitializeRequest): Promise<JsonObject> {
    this.connection.capabilities = capabilities ?? {};
    const clientCapabilities = { auth: { terminal: Boolean(capabilities?.auth?.terminal) } };
    const params = { ...extra, protocolVersion: ACP_VERSION, clientInfo: info, clientCapabilities };
    return toV2InitializeResponse(await initializeAgent(this.host, params));
  }

  async #openSession(
    request: IncomingRequest,
    { replayFrom, mcpServers, ...rest }: JsonObject,
  ): Promise<JsonObject> {
    const isResume = request.method === 'session/resume';
    const isLoad = isResume && replayFrom != null;
    if (isLoad && (replayFrom as JsonObject).type !== 'start')
      throw createInvalidParamsError(
        `replayFrom must be {"type":"start"}, not ${JSON.stringify(replayFrom)}.`,
      );
    const params = {
      ...rest,
      mcpServers: Array.isArray(mcpServers) ? mcpServers.map(toV1McpServer) : (mcpServers ?? []),
    };
    const openedSession = Promise.withResolvers<Session>();
    const method = isLoad ? 'session/load' : request.method;
    const response = await handleRequest(this.host, { ...request, method, params }, openedSession.resolve);
    const session = await openedSession.promise;
    this.#createSessionView(session, request, isLoad || method === '_hnx/attach');
    return {
      ...(response as JsonObject),
      modes: undefined,
      configOptions: toV2ConfigOptions(session.state.configOptions),
      availableCommands: toV2Commands(session.state.commands),
    };
  }

  /** If the client already has the session id, the history and state precede the response. Otherwise they follow it. */
  #createSessionView(
    session: Session,
    { method, runAfterResponse }: IncomingRequest,
    shouldReplay: boolean,
  ): void {
    const sessionView = new V2SessionView(session, this.connection, shouldReplay);
    this.#sessionViews.set(session, sessionView);
    if (shouldReplay || method === 'session/resume')
      sessionView.subscribe(new Promise(runAfterResponse), true);
    else runAfterResponse(() => sessionView.subscribe(Promise.resolve(), false));
  }

  #getSessionView(session: Session): V2SessionView {
    const sessionView = this.#sessionViews.get(session);
    if (sessionView) return sessionView;
    throw createSessionNotFoundError(
      session.id,
      'It is still opening. Wait for the response to the request that opens it.',
    );
  }
}
