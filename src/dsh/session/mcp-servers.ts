/** dsh's ACP server accepts only absolute commands, and opens no session if one of the client's MCP servers fails. */

import { createHash } from 'node:crypto';
import { findProgram, NO_CWD_LOOKUP_ENV } from '../../os/find-program.js';
import { decodeErrorCode } from '../../transport/error-codes.js';
import { type JsonObject, toErrorBody } from '../../transport/json-rpc.js';
import { getDetailedMessage } from '../failures.js';
import type { McpServerStatus } from '../types.js';

export interface McpServer {
  name: string;
  command?: string;
  env?: { name: string; value: string }[];
}

export const isMcpServer = (value: Partial<McpServer> | null): value is McpServer =>
  typeof value?.name === 'string';

/** Returns `server` with an absolute `command`, or undefined if the program is not found. */
function resolveCommand(server: McpServer, cwd: string, env: NodeJS.ProcessEnv): McpServer | undefined {
  if (typeof server.command !== 'string') return server;
  const entries = Array.isArray(server.env) ? server.env : [];
  const serverEnv = Object.fromEntries(entries.map((entry) => [entry?.name, entry?.value]));
  const command = findProgram(server.command, cwd, { ...env, ...serverEnv });
  if (!command) return undefined;
  if (process.platform !== 'win32') return { ...server, command };
  const envEntries = Object.entries<string>({ ...NO_CWD_LOOKUP_ENV, ...serverEnv });
  return { ...server, command, env: envEntries.map(([name, value]) => ({ name, value })) };
}

/** dsh appends a hash to a server name that has special characters. */
export const matchesNormalizedName = ({ name }: { name: string }, normalizedName: string): boolean =>
  name === normalizedName ||
  normalizedName.endsWith(`_${createHash('sha256').update(name).digest('hex').slice(0, 8)}`);

/** Returns the server that dsh's error `detail` names, or all servers if it is an MCP error that names none. */
function findFailedServers(servers: McpServer[], detail: string): McpServer[] {
  if (!/\bmcpServers\b|\bmcp-client\(/.test(detail)) return [];
  const [, index] = /mcpServers\[(\d+)\]/.exec(detail) ?? [];
  const [, normalizedName] = /(?:mcp-client\(|normalized name: )([\w-]+)/.exec(detail) ?? [];
  const failedServer = index
    ? servers[Number(index)]
    : servers.findLast((server) =>
        normalizedName ? matchesNormalizedName(server, normalizedName) : /^\s*$|\p{Cc}/u.test(server.name),
      );
  return failedServer ? [failedServer] : servers;
}

function describeFailure({ command }: McpServer, detail: string): string {
  const timeoutMs = decodeErrorCode('MCP_TIMEOUT', detail);
  if (timeoutMs)
    return `it did not respond within ${Number(timeoutMs) / 1000} s. ${command ? `Run ${command} manually to see the cause` : 'Check that it is running'}.`;
  if (!detail.includes('initial connection')) return `dsh rejected it (${detail}).`;
  return command
    ? `${command} exited, or did not respond as an MCP server. Run it manually to see the cause.`
    : 'its URL did not respond as an MCP server. Check that it is running, and check its headers.';
}

/**
 * Calls `send` with the `params` of a request that opens a session, and retries without each MCP server that fails.
 * `statuses` has the state of each server.
 */
export async function openWithMcpServers<Response>(
  params: JsonObject,
  env: NodeJS.ProcessEnv,
  send: (params: JsonObject) => Promise<Response>,
): Promise<{ response: Response; statuses: McpServerStatus[] }> {
  const { mcpServers: requestedServers, cwd } = params;
  const failures: McpServerStatus[] = [];
  // dsh reports the error for a malformed request.
  if (!Array.isArray(requestedServers) || !requestedServers.every(isMcpServer) || typeof cwd !== 'string')
    return { response: await send(params), statuses: [] };

  const skipServer = ({ name }: McpServer, reason: string): [] => {
    failures.push({ name, state: 'failed', reason });
    return [];
  };
  let servers = requestedServers.flatMap((server) => {
    const problem = /[\\/]/.test(server.command ?? '') ? 'is not a program' : 'is not on PATH';
    return (
      resolveCommand(server, cwd, env) ?? skipServer(server, `${JSON.stringify(server.command)} ${problem}.`)
    );
  });
  for (;;) {
    try {
      const response = await send({ ...params, mcpServers: servers });
      const connected = servers.map(({ name }): McpServerStatus => ({ name, state: 'connected' }));
      return { response, statuses: [...connected, ...failures] };
    } catch (error) {
      const detail = getDetailedMessage(toErrorBody(error));
      const failedServers = findFailedServers(servers, detail);
      if (failedServers.length === 0) throw error;
      servers = servers.flatMap((server) =>
        failedServers.includes(server) ? skipServer(server, describeFailure(server, detail)) : server,
      );
    }
  }
}
