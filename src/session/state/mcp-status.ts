import type { DshSession } from '../../dsh/session/dsh-session.js';
import { readMcpServerNames, writeMcpServerNames } from '../../dsh/session/mcp-name-store.js';
import { getErrorMessage } from '../../transport/json-rpc.js';
import type { McpServerStatus, Workspace } from '../api.js';

/** Stores the names of the connected servers, and returns the names that were stored before. */
function updateStoredServerNames({ id, dsh, mcpServers, warn }: DshSession): string[] {
  const { env } = dsh.launchConfig;
  let previousNames: string[] = [];
  try {
    previousNames = readMcpServerNames(id, env);
    const connectedNames = mcpServers.filter(({ state }) => state === 'connected').map(({ name }) => name);
    const names = [...new Set([...previousNames, ...connectedNames])];
    if (names.length > previousNames.length) writeMcpServerNames(id, env, names);
  } catch (error) {
    warn(`a missing MCP server of this session will not be reported: ${getErrorMessage(error)}`);
  }
  return previousNames;
}

/**
 * Returns the state of each MCP server of a session that dsh has just opened. `notice` names the servers that the
 * session had and that were not requested again. A server that has failed has its own notice.
 */
export function resolveMcpStatuses(
  dshSession: DshSession,
  { skippedMcpServers = [] }: Workspace,
): { statuses: McpServerStatus[]; notice?: string } {
  const { mcpServers } = dshSession;
  const isNotRequested = (name: string): boolean => !mcpServers.some((server) => server.name === name);
  const absentNames = updateStoredServerNames(dshSession).filter(isNotRequested);
  const skippedServers = skippedMcpServers.filter(({ name }) => isNotRequested(name));
  const statuses: McpServerStatus[] = [
    ...mcpServers,
    ...skippedServers.map(({ name, reason }) => ({ name, state: 'skipped' as const, reason })),
    ...absentNames
      .filter((name) => !skippedServers.some((server) => server.name === name))
      .map((name) => ({ name, state: 'missing' as const })),
  ];
  if (absentNames.length === 0) return { statuses };
  const nameList = absentNames.map((name) => JSON.stringify(name)).join(', ');
  const [noun, pronoun] = absentNames.length === 1 ? ['server', 'it'] : ['servers', 'them'];
  const notice = `This session had the MCP ${noun} ${nameList}, and now lacks ${pronoun}. MCP servers are not stored with a session: add ${pronoun} to the configuration, and resume the session again.`;
  return { statuses, notice };
}
