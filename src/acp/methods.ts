/** Dispatches ACP requests and notifications to a `Host`. Unknown methods are forwarded to dsh unchanged. */
import type { AgentRequestParamsByMethod } from '@agentclientprotocol/sdk';
import { newIdPrefix } from '../mapper/events.js';
import { toAcpUsage } from '../mapper/usage.js';
import {
  createSessionNotFoundError,
  type Host,
  isRunning,
  type ListRequest,
  type OpenRequest,
  type PromptBlock,
  type PromptResult,
  type Session,
  type Workspace,
} from '../session/api.js';
import {
  createInvalidParamsError,
  type IncomingRequest,
  type JsonObject,
  type RpcMessage,
} from '../transport/json-rpc.js';
import {
  assertAuthenticated,
  LOGIN_METHOD_ID,
  openAuthenticatedSession,
  toAuthStatusResponse,
} from './auth.js';
import { prefixChoiceNames } from './client-profile.js';
import { initializeAgent } from './initialize.js';
import { applySessionSetup, parseSessionSetup } from './session-setup.js';

const SETUP_METHODS = ['session/new', 'session/load', 'session/resume', 'session/fork', '_hnx/attach'];

type Request = Pick<IncomingRequest, 'method' | 'params' | 'signal'>;

/** The assumed parameter types. Only `sessionId` and `prompt` are validated here; dsh validates the others. */
type ParamsByMethod = AgentRequestParamsByMethod & {
  'session/fork': Workspace & { sessionId: string; cursorId?: string | null };
  'session/list': ListRequest;
  'session/prompt': { prompt: PromptBlock[] };
  '_session/steering': {
    sessionId: string;
    prompt: PromptBlock[];
    _meta?: { steering?: { idleBehavior?: string } };
  };
  '_hnx/attach': { sessionId: string; watch?: boolean };
  '_hnx/detach': { sessionId: string };
};

type ParsedRequest = {
  [Method in keyof ParamsByMethod]: { method: Method; params: ParamsByMethod[Method] };
}[keyof ParamsByMethod];

function toWorkspace(
  params: Workspace & { sessionId?: string; systemPrompt?: unknown; configOptions?: unknown },
): Workspace {
  const {
    sessionId: _id,
    systemPrompt: _prompt,
    configOptions: _options,
    cwd,
    mcpServers,
    ...extra
  } = params;
  return { cwd, mcpServers, extra };
}

function assertSessionId(sessionId: unknown): asserts sessionId is string {
  if (typeof sessionId !== 'string')
    throw createInvalidParamsError(`sessionId must be a string, not ${JSON.stringify(sessionId)}.`);
}

export function getOpenSession(host: Host, { sessionId }: { sessionId?: unknown }): Session {
  assertSessionId(sessionId);
  const session = host.sessions.get(sessionId);
  if (session) return session;
  throw createSessionNotFoundError(sessionId, 'Load or resume it on this connection first.');
}

const toPromptResponse = ({ stopReason, unfinished, usage, branch, extra }: PromptResult): JsonObject => ({
  ...(usage && { usage: toAcpUsage(usage) }),
  ...extra,
  // dsh retains a turn that a hook has blocked, but `refusal` would make the editor remove it from the conversation.
  stopReason: stopReason === 'refusal' ? (extra?.stopReason ?? 'end_turn') : stopReason,
  ...((unfinished || branch) && { _meta: { ...(extra?._meta as JsonObject), hnx: { unfinished, branch } } }),
});

/** `onOpened` is called with each session that `request` opens, before the response is returned. */
export async function handleRequest(
  host: Host,
  request: Request,
  onOpened: (session: Session) => void,
): Promise<unknown> {
  const { method, params } = { method: request.method, params: request.params ?? {} } as ParsedRequest;

  const setup = SETUP_METHODS.includes(method) ? parseSessionSetup(params as JsonObject) : undefined;

  async function openSession(openRequest: OpenRequest): Promise<JsonObject> {
    if (openRequest.kind !== 'new') assertSessionId(openRequest.sessionId);
    const session = await (openRequest.kind === 'new'
      ? openAuthenticatedSession(host, openRequest)
      : host.open(openRequest));
    if (setup) await applySessionSetup(session, setup);
    const { id, cwd, joined, extra, state } = session;
    const { modes } = state;
    const configOptions = prefixChoiceNames(state.configOptions);
    onOpened(session);
    const joinInfo = joined && { ...joined, cwd, busy: isRunning(state.status) };
    const joinFields = method === '_hnx/attach' ? joinInfo : joinInfo && { _meta: { hnx: joinInfo } };
    return {
      ...extra,
      ...(openRequest.kind === 'new' && { sessionId: id }),
      ...(modes && { modes }),
      configOptions,
      ...joinFields,
    };
  }

  switch (method) {
    case 'initialize':
      return initializeAgent(host, { ...params });
    case 'authenticate':
      if (params.methodId !== LOGIN_METHOD_ID) break;
      await assertAuthenticated(host);
      return {};
    case 'auth/status':
      return toAuthStatusResponse(await host.authStatus());
    case 'logout':
      await host.setKey(undefined);
      return {};
    case 'session/new':
      return openSession({ kind: 'new', ...toWorkspace(params) });
    case 'session/load':
      return openSession({ kind: 'load', sessionId: params.sessionId, ...toWorkspace(params) });
    case 'session/resume':
      return openSession({ kind: 'resume', sessionId: params.sessionId, ...toWorkspace(params) });
    case '_hnx/attach':
      return openSession({ kind: params.watch ? 'watch' : 'attach', sessionId: params.sessionId });
    case 'session/fork': {
      const { cursorId, ...rest } = params;
      if (cursorId != null)
        throw createInvalidParamsError('cursorId is not supported by session/fork. Omit it.');
      const sessionId = await host.fork(params.sessionId, String(params.cwd));
      return { ...(await openSession({ kind: 'resume', sessionId, ...toWorkspace(rest) })), sessionId };
    }
    case 'session/options': {
      const sessionId = params.sessionId ?? undefined;
      if (sessionId !== undefined) assertSessionId(sessionId);
      const { modes, configOptions } = await host.getOptions({ cwd: params.cwd, sessionId });
      return { modes, configOptions: prefixChoiceNames(configOptions) };
    }
    case 'session/set_title':
      return { title: await host.rename(params.sessionId, params.title) };
    case 'session/delete':
      await host.delete(params.sessionId);
      return {};
    case 'session/list':
      return host.list(params);
    case 'session/prompt': {
      const { sessionId: _id, prompt: content, ...extra } = params;
      const session = getOpenSession(host, params);
      if (!Array.isArray(content))
        throw createInvalidParamsError('prompt must be an array of content blocks.');
      const id = newIdPrefix();
      request.signal.addEventListener('abort', () => void session.cancel(id));
      return toPromptResponse(await session.prompt({ id, content, extra }));
    }
    case '_session/steering': {
      const session = getOpenSession(host, params);
      if (!Array.isArray(params.prompt))
        throw createInvalidParamsError('prompt must be an array of content blocks.');
      const onlyInTurn = params._meta?.steering?.idleBehavior === 'promptRequired';
      return { outcome: await session.steer({ id: newIdPrefix(), content: params.prompt }, { onlyInTurn }) };
    }
    case 'session/set_mode':
      await getOpenSession(host, params).setMode(params.modeId);
      return {};
    case 'session/set_config_option': {
      const { sessionId: _id, configId, value, ...extra } = params;
      const session = getOpenSession(host, params);
      await session.setOption(configId, value, extra);
      return { configOptions: prefixChoiceNames(session.state.configOptions) ?? [] };
    }
    case '_hnx/detach':
      await getOpenSession(host, params).detach();
      return {};
    case 'session/close':
      assertSessionId(params.sessionId);
      await host.sessions.get(params.sessionId)?.close();
      return {};
  }

  const knownSessionIds = new Set(host.sessions.keys());
  const result = await host.passThrough(request.method, request.params, request.signal);
  const openedSession = host.sessions.get(String((result as JsonObject | null)?.sessionId));
  if (openedSession && !knownSessionIds.has(openedSession.id)) onOpened(openedSession);
  return result;
}

export function handleNotification(host: Host, message: RpcMessage): void {
  if (message.method !== 'session/cancel') host.passNotification(message);
  else void host.sessions.get(String((message.params as JsonObject | undefined)?.sessionId))?.cancel();
}
