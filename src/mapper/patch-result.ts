/**
 * Computes the outcome of an `apply_patch` call that dsh has accepted. dsh's own diffs omit every file that had no text
 * before, do not distinguish a deletion from an emptied file, and report success for a partially applied patch.
 */

import type { FileDiff, ToolCall } from './events.js';

interface Operation {
  kind: 'Add' | 'Update' | 'Delete';
  path: string;
  moveTo?: string;
  /** Each line includes its `+`, `-` or space prefix. */
  lines: string[];
}

/** Reads the operations of a `patch` whose syntax dsh has validated. A stored log is read without dsh's parser. */
function scanOperations(patch: string): Operation[] {
  const operations: Operation[] = [];
  for (const line of patch.split(/\r?\n/)) {
    const current = operations.at(-1);
    // In an update, a leading space marks a context line.
    const header = current?.kind === 'Update' ? line.trimEnd() : line.trim();
    const [, kind, path = ''] = /^\*\*\* (?:(Add|Update|Delete) File|Move to): (.+)$/s.exec(header) ?? [];
    if (kind) operations.push({ kind: kind as Operation['kind'], path, lines: [] });
    else if (current && path) current.moveTo = path;
    else if (/^[-+ ]/.test(line)) current?.lines.push(line);
  }
  return operations;
}

const joinSide = (lines: string[], excludedPrefix: string): string =>
  lines.flatMap((line) => (line.startsWith(excludedPrefix) ? [] : `${line.slice(1)}\n`)).join('');

/** Infers the diffs from the patch text. `report` has dsh's absolute paths, in order within each operation kind. */
function inferDiffs(
  operations: Operation[],
  report: string,
  toAbsolute: (path: string) => string,
): FileDiff[] {
  const reportedPaths = Map.groupBy(report.match(/^[AMD] .+$/gm) ?? [], (line) => line.charAt(0));
  const takePath = (letter: string, path: string): string =>
    toAbsolute(reportedPaths.get(letter)?.shift()?.slice(2) ?? path);
  const createDeletion = (path: string): FileDiff => ({
    path,
    operation: 'delete',
    oldText: '',
    newText: '',
  });
  return operations.flatMap(({ kind, path, moveTo, lines }): FileDiff | FileDiff[] => {
    if (kind === 'Delete') return createDeletion(takePath('D', path));
    const newText = joinSide(lines, '-');
    if (kind === 'Add') return { path: takePath('A', path), operation: 'add', oldText: null, newText };
    const target = takePath('M', moveTo ?? path);
    const update = { path: target, operation: 'update', oldText: joinSide(lines, '+'), newText } as const;
    return moveTo ? [createDeletion(toAbsolute(path)), { ...update, movedFrom: toAbsolute(path) }] : update;
  });
}

const groupByPath = (diffs: FileDiff[]): Map<string, FileDiff[]> => Map.groupBy(diffs, ({ path }) => path);

const getBasename = (path: string): string | undefined => path.split(/[\\/]/).at(-1);

/** True if `recorded` is the change `expected` under another path: dsh records real paths, a patch may name links. */
function isAliasOf(expected: FileDiff, recorded: FileDiff): boolean {
  if (expected.operation === 'delete')
    return recorded.newText === '' && getBasename(recorded.path) === getBasename(expected.path);
  // dsh records every update that changes its file.
  if (expected.operation === 'update' && !expected.movedFrom) return true;
  return recorded.newText !== '' && expected.newText.includes(recorded.newText);
}

/** Labels the `hunks` that dsh has recorded for one path by the `expected` diffs of that path. */
function labelHunks(hunks: FileDiff[], expected: FileDiff[]): FileDiff[] {
  const movedFrom = expected.find((diff) => diff.movedFrom)?.movedFrom;
  const isOverwrite = movedFrom !== undefined || expected[0]?.operation !== 'update';
  return hunks.map((hunk, index) => {
    const isDeletion = expected.at(-1)?.operation === 'delete' && index === hunks.length - 1;
    const operation = isDeletion ? 'delete' : isOverwrite && index === 0 ? 'overwrite' : 'update';
    return {
      ...hunk,
      oldText: hunk.oldText ?? '',
      operation,
      ...(movedFrom && index === 0 && { movedFrom }),
    };
  });
}

/**
 * The diffs of a path that several operations change, from the `inferred` diff of each. dsh's `hunks` omit creations,
 * so they cannot be assigned to operations. Only the text of a deletion is taken from them.
 */
function completeSequence(inferred: FileDiff[], hunks: FileDiff[]): FileDiff[] {
  const removals = hunks.filter(({ newText }) => newText === '');
  const note = 'The patch changes this path several times, and may have replaced an existing file.';
  return inferred.map((diff, index) => {
    if (diff.operation === 'delete') return { ...diff, oldText: removals.shift()?.oldText ?? '' };
    return index === 0 && (diff.operation === 'add' || diff.movedFrom) ? { ...diff, note } : diff;
  });
}

/** Prefers what dsh has `recorded` to what was `previewed`, and that to what is `inferred` from the patch text. */
function mergeDiffs(
  inferred: FileDiff[],
  previewed: FileDiff[] | undefined,
  recorded: FileDiff[],
): FileDiff[] {
  const inferredByPath = groupByPath(inferred);
  const expectedByPath = previewed ? groupByPath(previewed) : inferredByPath;
  const recordedByPath = groupByPath(recorded);
  const unexpected = recorded.filter(({ path }) => !expectedByPath.has(path));
  const merged = [...expectedByPath].flatMap(([path, diffs]) => {
    const hunks = recordedByPath.get(path);
    if (!hunks) return unexpected.some((diff) => isAliasOf(diffs.at(-1) as FileDiff, diff)) ? [] : diffs;
    if (inferredByPath.get(path)?.length === 1) return labelHunks(hunks, diffs);
    // A preview has the net effect of all operations on the path, under any of its names.
    return previewed ? diffs : completeSequence(diffs, hunks);
  });
  return [...merged, ...unexpected];
}

export interface PatchResult {
  patch: string;
  /** The result text that dsh sends to the model. */
  report: string;
  recordedDiffs: FileDiff[];
  toAbsolute(path: string): string;
}

/** `previewedDiffs` are the diffs that the plugin computed from the disk before the call, if it did. */
export function getPatchOutcome(
  { patch, report, recordedDiffs, toAbsolute }: PatchResult,
  previewedDiffs: FileDiff[] | undefined,
): Pick<ToolCall, 'status' | 'diffs' | 'locations'> {
  const [, completedCount] = /^Patch stopped after (\d+) of/.exec(report) ?? [];
  const isStopped = completedCount !== undefined;
  const operations = scanOperations(patch);
  const inferred = inferDiffs(operations.slice(0, Number(completedCount ?? Infinity)), report, toAbsolute);
  // A move can fail after it has written its destination.
  const [, destination] = /^ {2}destination (.+) was written; source /m.exec(report) ?? [];
  if (destination) {
    const note = 'A move wrote this file, and then failed to delete its source.';
    inferred.push({ path: toAbsolute(destination), operation: 'overwrite', oldText: '', newText: '', note });
  }
  const previewed = isStopped ? undefined : previewedDiffs;
  const diffs = mergeDiffs(inferred, previewed, recordedDiffs);
  const paths = new Set([...(previewed ?? inferred), ...diffs].map(({ path }) => path));
  return {
    status: isStopped ? 'failed' : 'completed',
    diffs: diffs.length > 0 ? diffs : undefined,
    locations: paths.size > 0 ? [...paths].map((path) => ({ path })) : undefined,
  };
}
