/** Edits config.yaml, and keeps its comments. */
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Document, isAlias, isMap, isNode, isScalar, type Node, visit, YAMLMap } from 'yaml';
import { replaceFile } from '../os/files.js';
import { acquireLock } from '../os/lock.js';
import { explainWriteFailure } from '../os/run-dir.js';
import {
  type ConfigFile,
  type ConfigProblem,
  describeValueError,
  FORMAT_VERSION,
  MAX_CONFIG_BYTES,
  parseConfigFile,
  parseYaml,
  readConfigFile,
} from './document.js';
import { ConfigError, formatKeyPath } from './error.js';
import { describeExposure, getConfigPath } from './paths.js';
import { CONFIG_KEYS, createUnknownKeyError } from './schema.js';

const LOCK_TIMEOUT_MS = 10_000;

export interface EditTarget {
  path: string[];
  /** A result of `resolveProject`. If set, `path` is relative to that project's overrides. */
  project?: string;
  env: NodeJS.ProcessEnv;
}

export function assertKnownKey(key = ''): void {
  if (!CONFIG_KEYS.has(key))
    throw new ConfigError(describeValueError(createUnknownKeyError(key, [...CONFIG_KEYS.keys()])));
}

function collectComments(node: unknown): string[] {
  const comments: (string | null | undefined)[] = [];
  if (isNode(node))
    visit(node, { Node: (_key, child) => void comments.push(child.commentBefore, child.comment) });
  return comments.flatMap((comment) => comment || []);
}

const joinComments = (comments: (string | null | undefined)[]): string | undefined =>
  comments.filter(Boolean).join('\n') || undefined;

/** Returns the mapping at `path`. An empty or missing value becomes a mapping. */
function ensureMapping(document: Document, path: string[]): YAMLMap {
  const node =
    path.length > 0 ? ensureMapping(document, path.slice(0, -1)).get(path.at(-1), true) : document.contents;
  if (isMap(node)) return node;
  if (node && !(isScalar(node) && node.value === null))
    throw new ConfigError(
      `cannot edit inside ${formatKeyPath(path) || 'the file'}: it is ${isAlias(node) ? 'an alias' : 'not a mapping'}. Replace the whole value, or use a text editor.`,
    );
  const mapping = new YAMLMap(document.schema);
  mapping.commentBefore = joinComments(collectComments(node));
  if (path.length > 0) document.setIn(path, mapping);
  else document.contents = mapping;
  return mapping;
}

function parseValue([key = '', ...nestedPath]: string[], text: string, document: Document): Node {
  const isCollection =
    key === 'mcpServers' && nestedPath.length > 1
      ? nestedPath.length === 2 && ['args', 'env', 'headers'].includes(nestedPath[1] ?? '')
      : CONFIG_KEYS.get(key)?.isCollection;
  if (!isCollection) return document.createNode(text);
  const { errors, contents } = parseYaml(text);
  if (errors[0]) throw new ConfigError(`the value is not valid YAML or JSON (${errors[0].message}).`);
  return contents ?? document.createNode(null);
}

/** Deletes `path` and the mappings that become empty. Their comments move to the next key, or to the end. */
function deletePath(document: Document, path: string[]): void {
  const parentPath = path.slice(0, -1);
  const parent = ensureMapping(document, parentPath);
  const index = parent.items.findIndex(({ key }) => isScalar(key) && key.value === path.at(-1));
  const [pair] = parent.items.splice(index, 1);
  const comments = [pair?.key, pair?.value].flatMap(collectComments);
  const nextKey = parent.items[index]?.key;
  if (isNode(nextKey)) nextKey.commentBefore = joinComments([...comments, nextKey.commentBefore]);
  else parent.comment = joinComments([...comments, parent.comment]);
  if (parent.items.length > 0) return;
  if (parentPath.length > 0) deletePath(document, parentPath);
  else document.set('version', FORMAT_VERSION);
}

/**
 * Applies `edit` under a lock, and resolves with the problems that the file already had. The file is left unchanged
 * if `edit` returns false or adds a problem.
 */
async function editConfigFile(
  { path, project, env }: EditTarget,
  edit: (document: Document, fullPath: string[]) => boolean,
): Promise<ConfigProblem[]> {
  const filePath = getConfigPath(env);
  const directory = dirname(filePath);
  const exposure = describeExposure(undefined, env);
  if (exposure) throw new ConfigError(`cannot use ${filePath}: ${exposure}`);
  explainWriteFailure(directory, () => mkdirSync(directory, { recursive: true, mode: 0o700 }));
  using _lock = await acquireLock(join(directory, 'config.lock'), { timeoutMs: LOCK_TIMEOUT_MS });
  const { document, projects, problems, hasCrlf } = readConfigFile(env);
  const projectKey = projects.findLast(({ directory }) => directory === project)?.key ?? project;
  if (!edit(document, projectKey === undefined ? path : ['projects', projectKey, ...path])) return problems;
  const text = serializeDocument(document);
  const editedFile: ConfigFile = parseConfigFile(text, env);
  const newProblem = editedFile.problems.find(({ description }) =>
    problems.every((problem) => problem.description !== description),
  );
  // A key reports only its first problem, so a repair can reveal another one.
  const isRepair =
    editedFile.problems.length <= problems.length && !newProblem?.path.includes(path.at(-1) ?? '');
  if (newProblem && !isRepair) throw new ConfigError(newProblem.description);
  explainWriteFailure(directory, () =>
    replaceFile(filePath, hasCrlf ? text.replaceAll('\n', '\r\n') : text, true),
  );
  return editedFile.problems;
}

function serializeDocument(document: Document): string {
  let text: string;
  try {
    text = document.toString({ lineWidth: 0, flowCollectionPadding: false });
  } catch (error) {
    throw new ConfigError(`cannot apply the change (${(error as Error).message}). Use a text editor.`);
  }
  if (Buffer.byteLength(text) <= MAX_CONFIG_BYTES) return text;
  throw new ConfigError(`the file would exceed the limit of ${MAX_CONFIG_BYTES / 1024} KiB.`);
}

export function setConfigValue(target: EditTarget, text: string): Promise<ConfigProblem[]> {
  assertKnownKey(target.path[0]);
  return editConfigFile(target, (document, path) => {
    if (!document.contents) {
      // The comments of a file without keys stay at its top.
      document.commentBefore = joinComments([document.commentBefore, document.comment]) ?? null;
      document.comment = null;
      ensureMapping(document, []).set('version', FORMAT_VERSION);
    }
    const parent = ensureMapping(document, path.slice(0, -1));
    const node = parseValue(target.path, text, document);
    const comment = joinComments([...collectComments(parent.get(path.at(-1), true)), node.comment]);
    if (comment?.includes('\n')) Object.assign(node, { commentBefore: comment, comment: undefined });
    else node.comment = comment;
    parent.set(path.at(-1), node);
    return true;
  });
}

/** Also removes an unknown key, so that it can repair the file. */
export function unsetConfigValue(target: EditTarget): Promise<ConfigProblem[]> {
  return editConfigFile(target, (document, path) => {
    const exists = document.hasIn(path);
    if (exists) deletePath(document, path);
    else assertKnownKey(target.path[0]);
    return exists;
  });
}
