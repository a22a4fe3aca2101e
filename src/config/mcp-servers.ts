/** Converts standard `mcpServers` entries to ACP's MCP server descriptions. */
import type { JsonObject } from '../transport/json-rpc.js';
import { ValueError } from './error.js';

export interface McpServer extends JsonObject {
  name: string;
}

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Expands `${NAME}` and `${NAME:-default}`, so that secrets need not be stored in the file. */
function expandString(path: (string | number)[], value: unknown, env?: NodeJS.ProcessEnv): string {
  if (!['string', 'number', 'boolean'].includes(typeof value)) throw new ValueError('must be a string', path);
  if (!env) return String(value);
  return String(value).replace(/\$\{(\w+)(?::-([^{}]*))?\}/g, (_, variable: string, fallback?: string) => {
    const expanded = env[variable] || (fallback ?? env[variable]);
    if (expanded === undefined)
      throw new ValueError(`references the variable ${variable}, which is not set`, path);
    return expanded;
  });
}

function parseNameValuePairs(field: string, values: unknown, env?: NodeJS.ProcessEnv): object[] {
  if (!isObject(values)) throw new ValueError('must be an object with string values', [field]);
  return Object.entries(values).map(([name, value]) => ({
    name,
    value: expandString([field, name], value, env),
  }));
}

/** Returns `undefined` for a disabled server. Without `env`, variables stay unexpanded. Throws a `ValueError`. */
export function parseMcpServer(name: string, entry: unknown, env?: NodeJS.ProcessEnv): McpServer | undefined {
  if (!isObject(entry)) throw new ValueError('must be an object');
  const { command, args, url, headers, disabled, cwd, type = url ? 'http' : 'stdio' } = entry;
  if (disabled === true) return undefined;
  if (type === 'http' || type === 'streamable-http') {
    const address = expandString(['url'], url, env);
    const isUnexpanded = !env && address.includes('${');
    if (!isUnexpanded && !/^https?:$/.test(URL.parse(address)?.protocol ?? ''))
      throw new ValueError('must be an http or https URL', ['url']);
    return { type: 'http', name, url: address, headers: parseNameValuePairs('headers', headers ?? {}, env) };
  }
  if (type !== 'stdio')
    throw new ValueError(`is ${JSON.stringify(type)}, but dsh supports only "stdio" and "http"`, ['type']);
  if (!command) throw new ValueError('requires either command or url');
  if (cwd)
    throw new ValueError("is not supported, because dsh starts each server in the session's directory", [
      'cwd',
    ]);
  const rawArgs = args ?? [];
  if (!Array.isArray(rawArgs)) throw new ValueError('must be an array of strings', ['args']);
  return {
    name,
    command: expandString(['command'], command, env),
    args: rawArgs.map((argument, index) => expandString(['args', index], argument, env)),
    env: parseNameValuePairs('env', entry.env ?? {}, env),
  };
}

/** Formats an error of `parseMcpServer`, such as `args[1] must be a string`. */
export function formatServerError({ path: [field = 'the entry', key], message }: ValueError): string {
  const suffix = typeof key === 'number' ? `[${key}]` : key === undefined ? '' : `.${key}`;
  return `${field}${suffix} ${message}`;
}

/** Parses the content of an `mcpServers` file. */
export function parseMcpServers(config: unknown, env: NodeJS.ProcessEnv = process.env): McpServer[] {
  if (!isObject(config) || !isObject(config.mcpServers))
    throw new Error('expected the format {"mcpServers": {"name": {"command": "…", "args": []}}}');
  return Object.entries(config.mcpServers).flatMap(([name, entry]) => {
    try {
      return parseMcpServer(name, entry, env) ?? [];
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      throw new Error(`in the server ${JSON.stringify(name)}, ${formatServerError(error)}`);
    }
  });
}
