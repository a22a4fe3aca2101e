/** Builds the fields of a `ToolCall` from the tool's view, or from defaults if there is no view. */

import { parseJson } from '../transport/json-depth.js';
import type { ToolView } from '../transport/records.js';
import type { FileDiff, ToolCall, ToolKind } from './events.js';
import { correctResultDiffs, hasVerifiedDiffs, PATCH_TOOL } from './file-changes.js';
import { getPatchOutcome } from './patch-result.js';

const VIEW_KINDS: Record<string, ToolKind> = { terminal: 'execute', diff: 'edit' };
const TOOL_KINDS = 'read edit delete move search execute think fetch switch_mode'.split(' ') as ToolKind[];
const FILE_OPERATIONS = ['add', 'overwrite', 'update', 'delete'] as const;
/** dsh wraps some output in a Markdown fence. It is removed, because each renderer applies its own formatting. */
const CONSOLE_FENCE = /^```console\n(.*)\n```$/s;

/** By tool name, the argument that sets the working directory of one call. */
const DIRECTORY_ARGUMENTS: Record<string, string> = { bash: 'workdir', pwsh: 'workdir', subagent: 'cwd' };

export const SHELL_TOOLS: string[] = ['bash', 'pwsh'];

/** A session's initial directory, and the current directory against which relative paths are resolved. */
export interface SessionDirectories {
  root: string;
  current: string;
}

export interface ToolOutcome {
  failed: boolean;
  /** Content blocks from the log or from ACP. Both use the same format for text blocks. */
  content: unknown;
  attachments?: object[];
  /** The metadata that the tool stored with its result. */
  meta?: { diffs?: unknown };
}

const toArray = <T>(value: T[] | unknown): T[] => (Array.isArray(value) ? value : []);

export function getTextContent(blocks: unknown, separator = '\n'): string {
  return toArray<{ type?: string; text?: string }>(blocks)
    .flatMap((block) => (block?.type === 'text' && typeof block.text === 'string' ? block.text : []))
    .join(separator);
}

export function parseArguments(json: string): unknown {
  try {
    return parseJson(json);
  } catch {
    // The model generated invalid JSON, which is displayed unchanged.
    return json;
  }
}

/** Detects the platform from the format of `cwd`. */
function resolvePath(cwd: string, path: string): string {
  const isWindows = /^([a-z]:|\\\\)/i.test(cwd);
  const isAbsolute = isWindows ? /^([a-z]:|[\\/])/i.test(path) : path.startsWith('/');
  const [root = '', ...segments] = (isAbsolute ? path : `${cwd}/${path}`).split(isWindows ? /[\\/]/ : '/');
  const resolvedSegments: string[] = [];
  for (const [index, name] of segments.entries()) {
    const isUncPrefix = isWindows && index === 0 && root === '';
    if (name === '..') resolvedSegments.pop();
    else if (name !== '.' && (name !== '' || isUncPrefix)) resolvedSegments.push(name);
  }
  return [root, resolvedSegments.join(isWindows ? '\\' : '/')].join(isWindows ? '\\' : '/');
}

function parseDiffs(diffs: unknown, cwd: string): FileDiff[] | undefined {
  const validDiffs = toArray<FileDiff>(diffs).filter(
    (diff) => typeof diff?.path === 'string' && typeof diff.newText === 'string',
  );
  if (validDiffs.length === 0) return undefined;
  return validDiffs.map(({ path, oldText, newText, operation, movedFrom, note }) =>
    omitUndefined({
      path: resolvePath(cwd, path),
      oldText: oldText ?? null,
      newText,
      operation: FILE_OPERATIONS.find((candidate) => candidate === operation),
      movedFrom: typeof movedFrom === 'string' ? resolvePath(cwd, movedFrom) : undefined,
      note: typeof note === 'string' ? note : undefined,
    }),
  );
}

function omitUndefined<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T;
}

export const getStringArgument = (input: unknown, name = ''): string | undefined => {
  const value = (input as Record<string, unknown> | undefined)?.[name];
  return typeof value === 'string' ? value : undefined;
};

/** Makes the path in `title` absolute, because a relative path would be read as relative to the session's directory. */
function resolveTitlePath(directory: string | undefined, title: string, view: ToolView | undefined): string {
  const path = view?.locations?.[0]?.path;
  const pathIndex = directory && typeof path === 'string' ? title.indexOf(` ${path}`) + 1 : 0;
  return directory && path && pathIndex
    ? title.slice(0, pathIndex) + resolvePath(directory, path) + title.slice(pathIndex + path.length)
    : title;
}

export function toStartedCall(
  call: ToolCall,
  input: unknown,
  view: ToolView | undefined,
  { root, current: cwd }: SessionDirectories,
): ToolCall {
  const callDirectory = resolvePath(cwd, getStringArgument(input, DIRECTORY_ARGUMENTS[call.name]) ?? '.');
  const directory = callDirectory === resolvePath(root, '.') ? undefined : callDirectory;
  const locations = toArray<{ path: string; line?: number }>(view?.locations)
    .filter((location) => typeof location?.path === 'string')
    .map(({ path, line }) =>
      omitUndefined({ path: resolvePath(cwd, path), line: Number.isInteger(line) ? line : undefined }),
    );
  return omitUndefined({
    ...call,
    status: 'in_progress',
    input,
    cwd: directory,
    title: resolveTitlePath(directory, String(view?.title || call.name), view),
    kind: TOOL_KINDS.find((kind) => kind === view?.kind) ?? VIEW_KINDS[view?.card ?? ''] ?? 'other',
    detail: view?.description || getTextContent(view?.content) || undefined,
    locations: locations.length > 0 ? locations : undefined,
    diffs: parseDiffs(view?.diffs, cwd),
  });
}

/** Without the tool's view, the exit code is available only from the last line of a shell's output. */
function parseExitCode({ name }: ToolCall, output: string): number | undefined {
  const [, code] = (SHELL_TOOLS.includes(name) && /\[exit code: (\d+)\]$/.exec(output.slice(-32))) || [];
  return code ? Number(code) : undefined;
}

/** Returns the file changes of a call that dsh reports as successful. `report` is the text of its result. */
function getFileOutcome(
  call: ToolCall,
  resultDiffs: unknown,
  report: string,
  cwd: string,
): Partial<ToolCall> {
  const recordedDiffs = parseDiffs(resultDiffs, cwd);
  const patch = call.name === PATCH_TOOL ? getStringArgument(call.input, 'input') : undefined;
  if (patch !== undefined) {
    const toAbsolute = (path: string): string => resolvePath(cwd, path);
    const result = { patch, report, recordedDiffs: recordedDiffs ?? [], toAbsolute };
    return getPatchOutcome(result, hasVerifiedDiffs(call) ? call.diffs : undefined);
  }
  const wasOverwrite = call.name === 'write' && /^Updated file$/m.test(report);
  const diffs = recordedDiffs ?? call.diffs;
  return { diffs: diffs && correctResultDiffs(diffs, call.diffs ?? [], wasOverwrite) };
}

export function toFinishedCall(
  call: ToolCall,
  outcome: ToolOutcome,
  view: ToolView | undefined,
  cwd: string,
): ToolCall {
  const { failed, content, attachments, meta } = outcome;
  return omitUndefined({
    ...call,
    status: failed ? 'failed' : 'completed',
    title: call.cwd ? call.title : String(view?.title || call.title),
    // A failed call has changed nothing.
    ...(failed
      ? { diffs: undefined }
      : getFileOutcome(call, view?.diffs ?? meta?.diffs, getTextContent(content), cwd)),
    output:
      view?.output ?? (getTextContent(view?.content).replace(CONSOLE_FENCE, '$1') || getTextContent(content)),
    attachments: attachments?.length ? attachments : undefined,
    exitCode: view ? view.exitCode : parseExitCode(call, getTextContent(content)),
    signal: view?.signal,
  });
}
