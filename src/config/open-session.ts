/** Applies the configuration to a session that a terminal, an editor or a program opens. */
import { existsSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Host, OpenRequest, PromptSettings, Session, Workspace } from '../session/api.js';
import { getErrorMessage, INVALID_PARAMS, RpcError } from '../transport/json-rpc.js';
import { ConfigError, ValueError } from './error.js';
import { formatServerError, type McpServer, parseMcpServer } from './mcp-servers.js';
import type { ProjectMcpFile } from './project-file.js';
import { type Config, findLayer, loadConfig } from './resolve.js';

export interface ConfigContext {
  env?: NodeJS.ProcessEnv;
  warn(message: string): void;
  /** The flags or explicit options, which take precedence over the configuration. */
  overrides?: PromptSettings;
  /**
   * Called if `.mcp.json` needs a decision. `servers` are those that would be added. Resolves with true if the user
   * approved them. Without this callback, they are skipped with a warning.
   */
  requestApproval?(file: ProjectMcpFile, servers: McpServer[]): Promise<boolean>;
}

export const describeUnapprovedFile = ({ path, status }: ProjectMcpFile): string =>
  `the MCP servers of ${path} are skipped, because ${status === 'changed' ? 'the file has changed' : 'it is not approved'}. To review and approve it, run \`hnx-tap mcp approve\` in its directory.`;

async function tryReadProjectFile(cwd: string, context: ConfigContext): Promise<ProjectMcpFile | undefined> {
  if (!existsSync(join(cwd, '.mcp.json'))) return undefined;
  try {
    return (await import('./project-file.js')).readProjectMcpFile(cwd, context.env ?? process.env);
  } catch (error) {
    // The agent can write the file, so an invalid one must not prevent a session.
    if (!(error instanceof ConfigError)) throw error;
    context.warn(`${error.message} Its MCP servers are skipped.`);
    return undefined;
  }
}

/**
 * Adds the configured MCP servers to `workspace`. For equal names, the precedence is: `workspace`, the project's
 * overrides, `.mcp.json`, the top level of config.yaml.
 */
export async function resolveMcpServers(
  { cwd, mcpServers }: Workspace,
  config: Config,
  context: ConfigContext,
): Promise<Pick<Workspace, 'mcpServers' | 'skippedMcpServers'>> {
  const { env = process.env, warn, requestApproval } = context;
  // dsh reports the error for a malformed request.
  if (mcpServers != null && !Array.isArray(mcpServers)) return { mcpServers };
  const servers = [...(mcpServers ?? [])];
  const usedNames = new Set(servers.map((server) => (server as McpServer | null)?.name));
  const skippedServers: { name: string; reason: string }[] = [];

  function addLayers(layers: Config): void {
    for (const { values, getOrigin } of layers.toReversed())
      for (const [name, entry] of Object.entries(values.mcpServers ?? {})) {
        if (usedNames.has(name)) continue;
        usedNames.add(name);
        try {
          const server = parseMcpServer(name, entry, env);
          if (server) servers.push(server);
        } catch (error) {
          if (!(error instanceof ValueError)) throw error;
          const reason = `${formatServerError(error)} (${getOrigin('mcpServers', name)}).`;
          skippedServers.push({ name, reason });
          warn(`the MCP server ${JSON.stringify(name)} is skipped: ${reason}`);
        }
      }
  }

  addLayers(config.filter(({ scope }) => scope === 'project'));
  const file = await tryReadProjectFile(cwd, context);
  const fileServers = file?.servers.filter(({ name }) => !usedNames.has(name)) ?? [];
  if (file && fileServers.length > 0) {
    const isUndecided = file.status === 'new' || file.status === 'changed';
    if (isUndecided && !requestApproval) warn(describeUnapprovedFile(file));
    const isApproved = isUndecided ? await requestApproval?.(file, fileServers) : file.status === 'approved';
    if (isApproved) servers.push(...fileServers);
    if (isApproved) for (const { name } of fileServers) usedNames.add(name);
    const reason = `${file.path} is not approved. Run \`hnx-tap mcp approve\`.`;
    const hasFallback = (name: string): boolean =>
      config.some(({ values }) => Object.hasOwn(values.mcpServers ?? {}, name));
    if (!isApproved)
      skippedServers.push(...fileServers.flatMap(({ name }) => (hasFallback(name) ? [] : { name, reason })));
  }
  addLayers(config.filter(({ scope }) => scope === 'file'));
  return {
    mcpServers: servers.length > 0 ? servers : mcpServers,
    ...(skippedServers.length > 0 && { skippedMcpServers: skippedServers }),
  };
}

/** Applies the configured model, effort and mode to a new session, except those that `overrides` has. */
export async function applySessionConfig(
  session: Session,
  config: Config,
  { overrides = {}, warn }: ConfigContext,
): Promise<void> {
  for (const key of ['mode', 'model', 'effort'] as const) {
    const layer = findLayer(config, key);
    if (!layer || overrides[key] !== undefined) continue;
    // The available efforts depend on the model.
    if (key === 'effort' && overrides.model !== undefined)
      await session.configure({ model: overrides.model });
    try {
      await session.configure({ [key]: layer.values[key] });
    } catch (error) {
      if (!(error instanceof RpcError) || error.code !== INVALID_PARAMS) throw error;
      const message = `${layer.getOrigin(key)}: cannot apply ${key}: ${getErrorMessage(error)}`;
      const modelLayerIndex = config.findLastIndex(({ values }) => values.model !== undefined);
      const isModelOverridden = overrides.model !== undefined || modelLayerIndex > config.indexOf(layer);
      // An effort that was chosen for another model must not make this model unusable.
      if (key === 'effort' && isModelOverridden) warn(`${message} The model's default effort applies.`);
      else throw new ConfigError(message);
    }
  }
}

/** Like `host.open`, with the configuration applied. A session that is not new keeps its model, effort and mode. */
export async function openConfiguredSession(
  host: Pick<Host, 'open'>,
  request: OpenRequest,
  context: ConfigContext,
): Promise<Session> {
  // The host reports an invalid `cwd`.
  if (!('cwd' in request) || typeof request.cwd !== 'string' || !isAbsolute(request.cwd))
    return host.open(request);
  const config = await loadConfig(request.cwd, context.env ?? process.env, context.warn);
  const session = await host.open({ ...request, ...(await resolveMcpServers(request, config, context)) });
  try {
    if (request.kind === 'new') await applySessionConfig(session, config, context);
    return session;
  } catch (error) {
    await session.close();
    throw error;
  }
}
