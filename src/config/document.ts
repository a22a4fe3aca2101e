/** Parses and validates config.yaml. This module loads the YAML library, so import it only if the file exists. */
import { lstatSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { getErrorMessage } from '../transport/json-rpc.js';
import { ConfigError, formatKeyPath, type KeyPath, parseChild, ValueError } from './error.js';
import { expandHome, getConfigPath, resolveProject } from './paths.js';
import { readTextFile } from './read-file.js';
import { CONFIG_KEYS, type ConfigLayer, createUnknownKeyError, parseMapping } from './schema.js';

export const FORMAT_VERSION = '1';
export const MAX_CONFIG_BYTES: number = 2 ** 20;

export interface ConfigProblem {
  path: KeyPath;
  /** `<file>:<line>`. */
  origin: string;
  /** Names the key, the cause and the remedy. */
  description: string;
}

/** The valid parts of the file, and a problem for each invalid key. */
export interface ConfigFile {
  document: Document;
  globalLayer: ConfigLayer;
  projects: { key: string; directory: string; layer: ConfigLayer }[];
  problems: ConfigProblem[];
}

export const formatProblem = ({ origin, description }: ConfigProblem): string => `${origin}: ${description}`;

export const describeValueError = ({ path, message }: ValueError): string =>
  `${formatKeyPath(path) || 'the file'} ${message}${message.endsWith('?') ? '' : '.'}`;

/** With `prettyErrors`, a message would quote the source line, which may contain a secret. */
export const parseYaml = (text: string, lineCounter?: LineCounter): Document =>
  parseDocument(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    prettyErrors: false,
    logLevel: 'error',
    lineCounter,
  });

/** Returns the offset of the deepest key of `path` that the source contains. */
function findOffset(node: unknown, [key, ...rest]: KeyPath): number | undefined {
  if (key === undefined) return undefined;
  const pair = isMap(node) && node.items.find((item) => isScalar(item.key) && item.key.value === key);
  const item = isSeq(node) ? node.items[Number(key)] : undefined;
  const [keyNode, valueNode] = pair ? [pair.key, pair.value] : [item, item];
  return isNode(keyNode) ? (findOffset(valueNode, rest) ?? keyNode.range?.[0]) : undefined;
}

/** Throws a `ConfigError` if `text` is not YAML. */
export function parseConfigFile(text: string, env: NodeJS.ProcessEnv): ConfigFile {
  const lineCounter = new LineCounter();
  const document = parseYaml(text, lineCounter);
  const formatOrigin = (offset = 0): string =>
    `${getConfigPath(env)}:${Math.max(1, lineCounter.linePos(offset).line)}`;
  const getOrigin = (path: KeyPath): string => formatOrigin(findOffset(document.contents, path));
  const createSyntaxError = (message: string, offset?: number): ConfigError =>
    new ConfigError(`${formatOrigin(offset)}: invalid YAML (${message}). Correct it in a text editor.`);
  const [syntaxError] = document.errors;
  if (syntaxError) throw createSyntaxError(syntaxError.message, syntaxError.pos[0]);
  let content: unknown;
  try {
    content = document.toJS();
  } catch (error) {
    throw createSyntaxError(getErrorMessage(error));
  }

  const problems: ConfigProblem[] = [];
  function tryParse<T>(prefix: KeyPath, parse: () => T): T | undefined {
    try {
      return parse();
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      const path = [...prefix, ...error.path];
      const description = describeValueError(new ValueError(error.message, path));
      problems.push({ path, origin: getOrigin(path), description });
      return undefined;
    }
  }
  function parseLayer(scope: 'file' | 'project', prefix: KeyPath, mapping: object = {}): ConfigLayer {
    const knownKeys = [...CONFIG_KEYS.keys(), ...(scope === 'file' ? ['projects', 'version'] : [])];
    const entries = Object.entries(mapping).flatMap(
      ([key, value]) =>
        tryParse(prefix, () => {
          const definition = CONFIG_KEYS.get(key);
          if (!definition) throw createUnknownKeyError(key, knownKeys);
          if (definition.isGlobal && scope === 'project')
            throw new ValueError('cannot be set per project. Move it to the top level', [key]);
          return [[key, parseChild(key, () => definition.parse(value, env))]];
        }) ?? [],
    );
    return {
      scope,
      values: Object.fromEntries(entries),
      getOrigin: (...path) => getOrigin([...prefix, ...path]),
    };
  }
  function parseProject(key: string, value: unknown): ConfigFile['projects'] {
    const directory = expandHome(key, env);
    if (!isAbsolute(directory)) throw new ValueError('must be an absolute path, or start with ~/');
    const layer = parseLayer('project', ['projects', key], parseMapping(value));
    return [{ key, directory: resolveProject(directory, env), layer }];
  }

  const { version = FORMAT_VERSION, projects, ...values } = tryParse([], () => parseMapping(content)) ?? {};
  if (version !== FORMAT_VERSION)
    throw new ConfigError(
      `${getOrigin(['version'])}: version must be ${FORMAT_VERSION}. Upgrade hnx-tap if a later release wrote this file.`,
    );
  return {
    document,
    globalLayer: parseLayer('file', [], values),
    projects: Object.entries(tryParse(['projects'], () => parseMapping(projects)) ?? {}).flatMap(
      ([key, value]) => tryParse(['projects', key], () => parseProject(key, value)) ?? [],
    ),
    problems,
  };
}

/** A missing file is empty. A link is rejected, because only HNX_HOME is write-protected from the sandbox. */
export function readConfigFile(env: NodeJS.ProcessEnv): ConfigFile & { hasCrlf: boolean } {
  const path = getConfigPath(env);
  if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink())
    throw new ConfigError(
      `cannot use ${path}: it is a symbolic link, and a sandboxed command could write its target. Replace the link with a copy.`,
    );
  const { text = '', bytes } = readTextFile(path, MAX_CONFIG_BYTES) ?? {};
  return { ...parseConfigFile(text, env), hasCrlf: bytes?.includes('\r') ?? false };
}
