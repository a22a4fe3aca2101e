/** Opens and closes sessions in a dsh. */

import { setTimeout as sleep } from 'node:timers/promises';
import type { SessionEvent } from '../../mapper/events.js';
import { waitWithTimeout } from '../../os/async.js';
import type { ProcessSelection } from '../../os/owned-process.js';
import { openEndpoint } from '../../transport/endpoint.js';
import { createInternalError, type JsonObject, toErrorBody } from '../../transport/json-rpc.js';
import { createSessionNotFoundError, matchesError } from '../failures.js';
import type { DshProcess } from '../process/dsh-process.js';
import type { McpServerStatus, Workspace } from '../types.js';
import { getReopenMethod, NO_ADAPTER_PATTERN, UNKNOWN_SESSION_PATTERN } from '../versions.js';
import { DshSession } from './dsh-session.js';
import { readHistory } from './history.js';
import { openWithMcpServers } from './mcp-servers.js';

const ADAPTER_RETRY_DELAYS_MS = [20, 100, 300, 600, 1200];
const CLOSE_TIMEOUT_MS = 10_000;

export interface OpenedSession {
  session: DshSession;
  history: SessionEvent[];
  /** The unknown fields of dsh's response. */
  extra: JsonObject;
}

/** dsh's response, and the state of each requested MCP server. */
interface OpenResult {
  response: JsonObject;
  statuses?: McpServerStatus[];
}

async function requestWithAdapterRetry(
  dsh: DshProcess,
  method: string,
  params: JsonObject,
): Promise<JsonObject> {
  for (let attempt = 0; ; attempt++) {
    try {
      return (await dsh.request<JsonObject | null>(method, params)) ?? {};
    } catch (error) {
      const delayMs = ADAPTER_RETRY_DELAYS_MS[attempt];
      if (!delayMs || !matchesError(toErrorBody(error), NO_ADAPTER_PATTERN)) throw error;
      await sleep(delayMs);
    }
  }
}

async function requestOpen(
  dsh: DshProcess,
  method: string,
  { cwd, mcpServers = [], extra }: Workspace,
  sessionId?: string,
): Promise<OpenResult> {
  await dsh.assertWorkspaceGuarded(cwd);
  return openWithMcpServers({ ...extra, sessionId, cwd, mcpServers }, dsh.launchConfig.env, (params) =>
    requestWithAdapterRetry(dsh, method, params),
  );
}

/** Connects the tap and loads the configuration of a session that dsh has just opened. */
export async function attachSession(
  session: DshSession,
  { response, statuses = [] }: OpenResult,
): Promise<OpenedSession> {
  const { sessionId: _id, configOptions, ...extra } = response;
  session.configClient.handleAcpOptions(configOptions);
  await session.waitForTap();
  await session.configClient.refresh();
  session.mcpServers = statuses;
  for (const { name, state, reason } of statuses)
    if (state === 'failed')
      session.emit({ type: 'notice', text: `The MCP server ${JSON.stringify(name)} was skipped: ${reason}` });
  return { session, history: [], extra };
}

export async function createSession(dsh: DshProcess, workspace: Workspace): Promise<OpenedSession> {
  const [session, openResult] = await dsh.router.trackCreation(async () => {
    const pendingResult = requestOpen(dsh, 'session/new', workspace);
    // The socket is opened concurrently with the request. If that fails, the session retries and reports the error.
    const pendingEndpoint = dsh.controlSocket.isConnected
      ? openEndpoint(dsh.runDir).catch(() => undefined)
      : undefined;
    using cleanup = new DisposableStack();
    cleanup.defer(() => void pendingEndpoint?.then((endpoint) => endpoint?.close()));
    const [openResult, endpoint] = await Promise.all([pendingResult, pendingEndpoint]);
    const { sessionId } = openResult.response;
    if (typeof sessionId !== 'string') throw createInternalError('dsh opened a session without an id.');
    cleanup.move();
    return [new DshSession(dsh, sessionId, workspace.cwd, endpoint), openResult] as const;
  });
  return attachSession(session, openResult);
}

/** Resumes before it reads the log, so that dsh repairs a log after a crash, and a failed resume returns no history. */
export async function reopenSession(
  dsh: DshProcess,
  sessionId: string,
  workspace: Workspace,
  withHistory: boolean,
): Promise<OpenedSession> {
  const method = getReopenMethod(dsh.features, withHistory);
  const session = new DshSession(dsh, sessionId, workspace.cwd);
  const openResult = await requestOpen(dsh, method, workspace, sessionId).catch((error) => {
    session.release();
    throw matchesError(toErrorBody(error), UNKNOWN_SESSION_PATTERN)
      ? createSessionNotFoundError(sessionId)
      : error;
  });
  session.sourceSelector.markResumed();
  try {
    const openedSession = await attachSession(session, openResult);
    await session.configClient.restoreStoredSettings();
    return { ...openedSession, history: withHistory ? await readHistory(session, session.warn) : [] };
  } catch (error) {
    await closeSession(session);
    throw error;
  }
}

/** Selects the running processes of the session's commands. dsh sets DSH_SESSION_ID for each command. */
export async function findSessionProcesses(session: DshSession): Promise<ProcessSelection | undefined> {
  const ids = [session.id, ...session.subagents.keys()];
  return session.hasUsedTools
    ? session.dsh.acpConnection.process.selectByVariable('DSH_SESSION_ID', ids)
    : undefined;
}

/** Closes the session in dsh, which ends its turn and jobs. Then terminates the remaining processes of its commands. */
export async function closeSession(session: DshSession): Promise<void> {
  const { dsh, id } = session;
  try {
    // The request fails only if dsh has exited or no longer has the session.
    if (dsh.features.close)
      await waitWithTimeout(
        CLOSE_TIMEOUT_MS,
        dsh.request('session/close', { sessionId: id }).catch(() => {}),
      );
    await new Promise((resolve) => session.sourceSelector.runAfterLog(() => false, resolve));
    session.abandonTurn({ type: 'turn_end', reason: 'cancelled' });
    await (await findSessionProcesses(session))?.terminate();
  } finally {
    session.release();
  }
}
