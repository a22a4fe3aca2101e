import { matchesNormalizedName } from '../../dsh/session/mcp-servers.js';
import type { McpServerStatus } from '../api.js';
import { type CommandCall, toInlineCode } from './command.js';

const formatToolCount = (count: number): string => `${count} ${count === 1 ? 'tool' : 'tools'}`;

/** dsh names each tool `mcp__<normalized server name>__<tool>`. */
function findServerName(toolName: string, servers: McpServerStatus[]): string {
  const [, normalizedName = ''] = /^mcp__(.+?)__/.exec(toolName) ?? [];
  const server = servers.find(
    (candidate) =>
      toolName.startsWith(`mcp__${candidate.name}__`) || matchesNormalizedName(candidate, normalizedName),
  );
  return server?.name ?? normalizedName;
}

/** `toolCount` is undefined if dsh cannot list the tools. */
function describeState({ state, reason = '' }: McpServerStatus, toolCount: number | undefined): string {
  if (state === 'missing') return 'missing. The session had it before it was resumed.';
  if (state !== 'connected') return `${state}: ${toInlineCode(reason)}`;
  if (toolCount === undefined) return 'connected when the session opened';
  if (toolCount === 0) return 'no tools. It offers none, or has disconnected since the session opened.';
  return `connected, ${formatToolCount(toolCount)}`;
}

export async function runMcpCommand({ context }: CommandCall): Promise<string> {
  const { tap, id } = await context.ensureDshSession();
  const servers = context.state.mcpServers ?? [];
  const toolNames = await tap.request('mcpTools', id).catch(() => null);
  const connectedServers = servers.filter(({ state }) => state === 'connected');
  const toolsByServer = Map.groupBy(toolNames ?? [], (toolName) =>
    findServerName(toolName, connectedServers),
  );
  const lines = servers.map((server) => {
    const toolCount = toolNames ? (toolsByServer.get(server.name)?.length ?? 0) : undefined;
    return `- ${toInlineCode(server.name)}: ${describeState(server, toolCount)}`;
  });
  for (const [name, tools] of toolsByServer)
    if (!connectedServers.some((server) => server.name === name))
      lines.push(`- ${toInlineCode(name)}: connected, ${formatToolCount(tools.length)}, from dsh's settings`);
  if (lines.length > 0) return `MCP servers:\n\n${lines.join('\n')}`;
  return "This session has no MCP servers. Add them to `mcpServers` in `~/.hnx/config.yaml`, or to the project's `.mcp.json`.";
}
