import { resolve } from 'node:path';
import { type ConfigProblem, formatProblem, readConfigFile } from '../../config/document.js';
import { assertKnownKey, setConfigValue, unsetConfigValue } from '../../config/edit.js';
import { ConfigError, formatKeyPath } from '../../config/error.js';
import { isObject } from '../../config/mcp-servers.js';
import { describeExposure, getConfigPath, resolveProject } from '../../config/paths.js';
import { hasConfigFile, readVariableLayer, selectFileLayers } from '../../config/resolve.js';
import type { ConfigLayer } from '../../config/schema.js';
import { tryStat } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { EXIT, UsageError } from '../exit.js';
import { printWarning, writeAndFlush } from '../process.js';
import { escapeControl, toJsonLine } from '../terminal/text.js';

const USAGE = { get: 'get <key>', set: 'set <key> <value>', unset: 'unset <key>', list: 'list' };
const KEY_SEGMENT = /"(?:[^"\\]|\\.)*"|[^."]+/g;

interface ConfigOptions {
  project?: boolean;
  cwd?: string;
  json?: boolean;
}

/** An effective value. Each MCP server is a separate entry, because layers are merged by server name. */
interface ConfigEntry {
  path: string[];
  value: unknown;
  scope: ConfigLayer['scope'];
  origin: string;
}

function parseKeyPath(key: string): string[] {
  const segments = key.match(KEY_SEGMENT) ?? [];
  const path = tryOrUndefined(() => segments.map((text) => (text.startsWith('"') ? JSON.parse(text) : text)));
  if (path?.length && segments.join('.') === key) return path;
  throw new UsageError(
    `invalid key ${JSON.stringify(key)}. Expected a key such as model or mcpServers.notes.`,
  );
}

function readEntries(
  cwd: string,
  onlyProject = false,
): { entries: ConfigEntry[]; problems: ConfigProblem[] } {
  const { env } = process;
  const file = readConfigFile(env);
  const exposure = hasConfigFile(env) && describeExposure(cwd, env);
  if (exposure) printWarning(`sessions in this directory do not load ${getConfigPath(env)}: ${exposure}`);
  const layers = [...selectFileLayers(file, cwd, env), readVariableLayer(env)];
  const entries = new Map<string, ConfigEntry>();
  for (const { scope, values, getOrigin } of layers) {
    if (onlyProject && scope !== 'project') continue;
    const addEntry = (path: string[], value: unknown): unknown =>
      entries.set(formatKeyPath(path), { path, value, scope, origin: getOrigin(...path) });
    const { mcpServers = {}, ...otherValues } = values;
    for (const [key, value] of Object.entries(otherValues)) addEntry([key], value);
    for (const [name, server] of Object.entries(mcpServers)) addEntry(['mcpServers', name], server);
  }
  const origin = 'HN_ACP_COMMAND_DEEPSEEK';
  if (env[origin]?.trim() && !onlyProject)
    entries.set('dsh', { path: ['dsh'], value: env[origin], scope: 'variable', origin });
  return { entries: [...entries.values()], problems: file.problems };
}

function findValue(entries: ConfigEntry[], keyPath: string[]): unknown {
  const serverEntries = entries.flatMap(({ path: [, name], value }) =>
    name === undefined ? [] : [[name, value]],
  );
  const values = {
    ...Object.fromEntries(entries.map(({ path: [key], value }) => [key, value])),
    mcpServers: serverEntries.length > 0 ? Object.fromEntries(serverEntries) : undefined,
  };
  return keyPath.reduce<unknown>(
    (parent, key) => (isObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined),
    values,
  );
}

/** Masks the values of a server's `env` and `headers`, since a listing is often pasted into a bug report. */
function maskSecrets(value: unknown): unknown {
  if (!isObject(value)) return value;
  const maskValues = (mapping: unknown): unknown =>
    isObject(mapping) ? Object.fromEntries(Object.keys(mapping).map((name) => [name, '***'])) : undefined;
  return { ...value, env: maskValues(value.env), headers: maskValues(value.headers) };
}

const formatValue = (value: unknown): string =>
  escapeControl(typeof value === 'string' ? value : JSON.stringify(value));

function formatEntry({ path, value, scope, origin }: ConfigEntry, json = false): string {
  const key = formatKeyPath(path);
  if (json) return toJsonLine({ key, value: maskSecrets(value), scope, origin });
  return `${escapeControl(key)}: ${formatValue(maskSecrets(value))}  # ${scope}, ${escapeControl(origin)}\n`;
}

function printProblems(problems: ConfigProblem[]): void {
  for (const problem of problems) printWarning(formatProblem(problem));
}

/** `hnx-tap config <action>`. With an invalid key in the file, each action still handles the valid ones. */
export async function runConfigCommand(
  action: keyof typeof USAGE,
  key: string | undefined,
  value: string | undefined,
  options: ConfigOptions,
): Promise<number> {
  if ((key === undefined) !== (action === 'list') || (value === undefined) === (action === 'set'))
    throw new UsageError(`usage: hnx-tap config ${USAGE[action]}`);
  const cwd = resolve(options.cwd ?? '.');
  const path = key === undefined ? [] : parseKeyPath(key);
  if (action === 'set' || action === 'unset') {
    if (options.cwd !== undefined && !options.project)
      throw new UsageError(`config ${action} takes --cwd only with --project.`);
    if (action === 'set' && !tryStat(cwd)?.isDirectory())
      throw new ConfigError(`cannot use ${cwd} as a project: no such directory. Check --cwd.`);
    const target = {
      path,
      project: options.project ? resolveProject(cwd, process.env) : undefined,
      env: process.env,
    };
    printProblems(await (value === undefined ? unsetConfigValue(target) : setConfigValue(target, value)));
    return EXIT.ok;
  }

  if (action === 'get') assertKnownKey(path[0]);
  const { entries, problems } = readEntries(cwd, options.project);
  printProblems(problems);
  const foundValue = findValue(entries, path);
  if (action === 'list')
    await writeAndFlush(process.stdout, entries.map((entry) => formatEntry(entry, options.json)).join(''));
  else if (foundValue === undefined) printWarning(`${key} is not set.`);
  else
    await writeAndFlush(
      process.stdout,
      options.json ? toJsonLine(foundValue) : `${formatValue(foundValue)}\n`,
    );
  if (problems.length > 0) return EXIT.usage;
  return foundValue === undefined ? EXIT.failed : EXIT.ok;
}
