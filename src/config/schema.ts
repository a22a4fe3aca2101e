/** The keys of config.yaml. Scalars arrive as strings, so that YAML converts neither `1.10` nor `off`. */
import { isAbsolute } from 'node:path';
import { closestMatch } from 'leven';
import type { JsonObject } from '../transport/json-rpc.js';
import { parseChild, ValueError } from './error.js';
import { isObject, parseMcpServer } from './mcp-servers.js';
import { expandHome } from './paths.js';

const MODES = ['read-only', 'workspace-write', 'danger-full-access', 'plan'];
const SERVER_KEYS = ['command', 'args', 'env', 'url', 'headers', 'type', 'disabled'];

export interface KeyDefinition {
  /** Throws a `ValueError` if `value` is invalid. */
  parse(value: unknown, env: NodeJS.ProcessEnv): unknown;
  /** The environment variable that takes precedence over the file. */
  variable?: string;
  /** True if the value is a sequence or a mapping, which `config set` parses as YAML. */
  isCollection?: boolean;
  /** True if a project cannot override the key. */
  isGlobal?: boolean;
}

/** Returns a sentence with the candidate that `input` probably misspells, or with all candidates. */
export function formatSuggestion(input: string, candidates: string[]): string {
  const lowerInput = input.toLowerCase();
  const sortLetters = (text: string): string => [...text.toLowerCase()].sort().join('');
  const match =
    // The edit distance counts a transposition twice, so `modle` would be closer to `mode` than to `model`.
    candidates.find((candidate) => sortLetters(candidate) === sortLetters(input)) ??
    closestMatch(lowerInput, candidates, { maxDistance: Math.max(2, Math.floor(input.length / 3)) }) ??
    candidates.find((candidate) => input.length > 2 && candidate.startsWith(lowerInput));
  return match ? `Did you mean "${match}"?` : `Choose from: ${candidates.join(', ')}`;
}

export const createUnknownKeyError = (key: string, knownKeys: string[]): ValueError =>
  new ValueError(`is an unknown key. ${formatSuggestion(key, knownKeys)}`, [key]);

function parseString(value: unknown): string {
  if (typeof value === 'string' && value.trim()) return value.trim();
  throw new ValueError('must be a non-empty string. Set a value, or remove the key');
}

function parseBoolean(value: unknown): boolean {
  if (typeof value === 'string' && /^(true|yes|on|1)$/i.test(value)) return true;
  if (typeof value === 'string' && /^(false|no|off|0)$/i.test(value)) return false;
  throw new ValueError(`must be true or false${typeof value === 'string' ? `, not "${value}"` : ''}`);
}

function parseMode(value: unknown): string {
  const mode = parseString(value);
  if (MODES.includes(mode.toLowerCase())) return mode.toLowerCase();
  throw new ValueError(`has the unknown value "${mode}". ${formatSuggestion(mode, MODES)}`);
}

/** A relative path would resolve inside the workspace, which the agent can write. */
function parseProgram(value: unknown, env: NodeJS.ProcessEnv): string {
  const program = expandHome(parseString(value), env);
  if (isAbsolute(program) || !/[\\/]/.test(program)) return program;
  throw new ValueError(`must be an absolute path, a path under ~/ or a name on PATH, not "${program}"`);
}

/** A command that runs without a shell, so `~/` is expanded here. */
function parseCommand(value: unknown, env: NodeJS.ProcessEnv): string[] {
  if (!Array.isArray(value) || value.length === 0 || value.some((item) => typeof item !== 'string'))
    throw new ValueError('must be a list of a program and its arguments, such as [notify-send, hnx-tap]');
  const [program, ...args] = value as string[];
  return [parseProgram(program, env), ...args.map((arg) => expandHome(arg, env))];
}

export function parseMapping(value: unknown): JsonObject {
  if (value == null || isObject(value)) return value ?? {};
  throw new ValueError('must be a mapping. Write one `key: value` per line');
}

/** Validates an entry, and returns it with its variables unexpanded. */
function parseServerEntry(name: string, value: unknown): JsonObject {
  const entry = { ...parseMapping(value) };
  const unknownKey = Object.keys(entry).find((key) => !SERVER_KEYS.includes(key));
  if (unknownKey !== undefined) throw createUnknownKeyError(unknownKey, SERVER_KEYS);
  if ('disabled' in entry) entry.disabled = parseChild('disabled', () => parseBoolean(entry.disabled));
  parseMcpServer(name, entry);
  return entry;
}

function parseServerEntries(value: unknown): Record<string, JsonObject> {
  const entries = Object.entries(parseMapping(value));
  return Object.fromEntries(
    entries.map(([name, entry]) => [name, parseChild(name, () => parseServerEntry(name, entry))]),
  );
}

const KEY_DEFINITIONS = {
  model: { parse: parseString, variable: 'HNX_MODEL' },
  effort: { parse: parseString, variable: 'HNX_EFFORT' },
  mode: { parse: parseMode, variable: 'HNX_MODE' },
  mcpServers: { parse: parseServerEntries, isCollection: true },
  claw: { parse: parseBoolean, variable: 'HNX_CLAW' },
  dsh: { parse: parseProgram },
  notify: { parse: parseCommand, isCollection: true, isGlobal: true },
};

export type ConfigKey = keyof typeof KEY_DEFINITIONS;
export type ConfigValues = { [Key in ConfigKey]?: ReturnType<(typeof KEY_DEFINITIONS)[Key]['parse']> };

export const CONFIG_KEYS: ReadonlyMap<string, KeyDefinition> = new Map(Object.entries(KEY_DEFINITIONS));

/** The values of one source. */
export interface ConfigLayer {
  scope: 'file' | 'project' | 'variable';
  values: ConfigValues;
  /** Returns the origin of the value at `path`: `<file>:<line>`, or the name of a variable. */
  getOrigin(...path: string[]): string;
}
