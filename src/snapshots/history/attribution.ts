/** Attributes each change between the two snapshots of a window to the session's tools or to another process. */

import { forEachYielding } from '../../os/async.js';
import type { FileEdit } from '../../os/blob-id.js';
import { CLOCK_MARGIN_MS } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { Disk } from '../disk.js';
import { type Change, isSameEntry, type Omission } from '../entry.js';
import { encodePath, getParentPath, listSelfAndAncestors, toSnapshotPath } from '../paths.js';
import { filterIgnored } from '../scan/ignore-rules.js';
import type { Snapshot } from '../scan/snapshot.js';
import { diffTrees, listRenamedPaths } from '../scan/tree-diff.js';
import type { SnapshotStore } from '../store/store.js';
import type { AttributedChange, ForeignCause, TurnChange } from './state.js';

/** The activity of a session's tools between two snapshots. */
export interface ToolActivity {
  /** In execution order. */
  edits: FileEdit[];
  /** The intervals in which a command, a job or an unknown tool had write access. `endedAt` is unset while one is open. */
  writeIntervals: { startedAt: number; endedAt?: number }[];
}

type AttributionResult = Pick<AttributedChange, 'attribution' | 'cause'>;

const CONFIRMED: AttributionResult = { attribution: 'confirmed' };
const UNCONFIRMED: AttributionResult = { attribution: 'unconfirmed' };
export const createForeignAttribution = (cause: ForeignCause): AttributionResult => ({
  attribution: 'foreign',
  cause,
});

/** True if `edits` transform the old content into the new content, with no other write before, between or after them. */
function isExplainedByEdits({ from, to }: Change, edits: FileEdit[]): boolean {
  if (from?.kind === 'directory' || to?.kind === 'directory' || (from && to && from.mode !== to.mode))
    return false;
  const expected = [from?.blob ?? null, ...edits.map(({ after }) => after)];
  const actual = [...edits.map(({ before }) => before), to?.blob ?? null];
  return expected.every((blob, index) => blob !== undefined && blob === actual[index]);
}

/** Attributes a change that matches no edit. The file's ctime can prove that no tool was running when it last changed. */
function attributeByTime(
  ctimeMs: number | undefined,
  baseline: Snapshot,
  intervals: ToolActivity['writeIntervals'],
): AttributionResult {
  if (intervals.length === 0) return createForeignAttribution('not-writable');
  // A moved directory's files keep an older ctime, and some volumes store whole seconds.
  if (!ctimeMs || Math.floor(ctimeMs) <= baseline.startedAt || ctimeMs % 1000 === 0) return UNCONFIRMED;
  const earlierInterval = intervals.findLast(({ startedAt }) => startedAt - CLOCK_MARGIN_MS <= ctimeMs);
  if (!earlierInterval) return createForeignAttribution('not-writable');
  const isWithinInterval = Math.floor(ctimeMs) <= (earlierInterval.endedAt ?? Infinity);
  return isWithinInterval ? UNCONFIRMED : createForeignAttribution('interleaved');
}

/** A new file that was created before `baseline`, and is not a renamed stored file, may be the only copy of its content. */
async function markMovedIn(
  store: SnapshotStore,
  changes: TurnChange[],
  baseline: Snapshot,
  current: Snapshot,
) {
  const disk = new Disk(store.workspace);
  const storedBlobs = new Set(changes.map(({ from }) => from?.blob));
  const candidates: TurnChange[] = [];
  await forEachYielding(changes, (change) => {
    const { attribution, path, from, to } = change;
    if (attribution !== 'unconfirmed' || from || to?.kind !== 'file' || storedBlobs.has(to.blob)) return;
    const birthtimeMs = tryOrUndefined(() => disk.stat(path))?.birthtimeMs ?? 0;
    if (birthtimeMs > 0 && birthtimeMs < baseline.startedAt - CLOCK_MARGIN_MS) candidates.push(change);
  });
  if (candidates.length === 0) return;
  const renamedPaths = new Set(await listRenamedPaths(store, baseline.tree, current.tree));
  for (const change of candidates)
    if (!renamedPaths.has(change.path)) Object.assign(change, createForeignAttribution('moved-in'));
}

/** Lists the edited files that no snapshot covers: outside the workspace, in `.git`, or in an ignored directory. */
async function findUncoveredEdits(
  store: SnapshotStore,
  edits: FileEdit[],
  coveredPaths: Set<string>,
): Promise<Omission[]> {
  const omissions: Omission[] = [];
  const uncoveredEdits = new Map<string, Partial<Omission>>();
  for (const { path: absolutePath, after } of edits) {
    const path = toSnapshotPath(store.workspace, absolutePath);
    const deletion = after === null && { isDeleted: true };
    if (path === undefined)
      omissions.push({ path: encodePath(absolutePath), reason: 'outside', ...deletion });
    else if (/(^|\/)\.git\//.test(path)) omissions.push({ path, reason: 'repository', ...deletion });
    else if (!coveredPaths.has(path)) uncoveredEdits.set(path, { ...deletion });
  }
  for (const path of await filterIgnored(store, uncoveredEdits.keys()))
    omissions.push({ path, reason: 'ignored', ...uncoveredEdits.get(path) });
  return omissions;
}

/** `activity` is undefined if the end of the window was not observed. */
export async function attributeChanges(
  store: SnapshotStore,
  baseline: Snapshot,
  current: Snapshot,
  activity: ToolActivity | undefined,
): Promise<{ changes: TurnChange[]; omissions: Omission[] }> {
  const diff = await diffTrees(store, baseline.tree, current.tree);
  const { edits = [], writeIntervals = [] } = activity ?? {};
  const editsByPath = Map.groupBy(edits, ({ path }) => toSnapshotPath(store.workspace, path));
  const disk = new Disk(store.workspace);

  function attributeChange(change: Change): AttributionResult {
    if (!activity) return createForeignAttribution('unobserved');
    const pathEdits = editsByPath.get(change.path);
    if (pathEdits && isExplainedByEdits(change, pathEdits)) return CONFIRMED;
    if (pathEdits?.some(({ after }) => after === undefined)) return UNCONFIRMED;
    const stats = change.to?.blob ? tryOrUndefined(() => disk.stat(change.path)) : undefined;
    if (!pathEdits) return attributeByTime(stats?.ctimeMs, baseline, writeIntervals);
    return writeIntervals.length > 0 ? UNCONFIRMED : createForeignAttribution('interleaved');
  }

  const interval = { startedAt: baseline.startedAt, endedAt: Date.now() };
  const changes: TurnChange[] = [];
  await forEachYielding(diff.changes, (change) =>
    changes.push({ ...change, ...interval, ...attributeChange(change) }),
  );
  // An edit tool creates the parent directories of a new file.
  const editedDirectories = new Set(
    changes.flatMap(({ path, from, attribution }) =>
      attribution === 'confirmed' && !from ? [...listSelfAndAncestors(getParentPath(path))] : [],
    ),
  );
  for (const change of changes)
    if (!change.from && editedDirectories.has(change.path))
      Object.assign(change, CONFIRMED, { cause: undefined });
  await markMovedIn(store, changes, baseline, current);

  const couldWriteAnywhere = !activity || writeIntervals.length > 0;
  const omissions = diff.omissions.filter(({ path }) => couldWriteAnywhere || editsByPath.has(path));
  const coveredPaths = new Set([...changes, ...omissions].map(({ path }) => path));
  return { changes, omissions: [...omissions, ...(await findUncoveredEdits(store, edits, coveredPaths))] };
}

const CONFIDENCE_RANK: Record<AttributedChange['attribution'], number> = {
  foreign: 0,
  unconfirmed: 1,
  confirmed: 2,
};

function mergeAttributions(earlier: TurnChange, later: TurnChange): AttributionResult {
  const { attribution, cause } =
    CONFIDENCE_RANK[later.attribution] < CONFIDENCE_RANK[earlier.attribution] ? later : earlier;
  const isOnlyForeign = earlier.cause === 'not-writable' && later.cause === 'not-writable';
  if (isOnlyForeign) return createForeignAttribution('not-writable');
  // The path's net change includes a write by another process.
  if (!isSameEntry(earlier.to, later.from) || cause === 'not-writable')
    return createForeignAttribution('interleaved');
  return { attribution, cause };
}

/** Returns the net effect of consecutive `changeLists`. Each path gets its attribution with the lowest confidence. */
export function mergeChanges(changeLists: TurnChange[][]): TurnChange[] {
  const changesByPath = new Map<string, TurnChange>();
  for (const later of changeLists.flat()) {
    const earlier = changesByPath.get(later.path);
    changesByPath.set(
      later.path,
      earlier
        ? { ...later, from: earlier.from, startedAt: earlier.startedAt, ...mergeAttributions(earlier, later) }
        : later,
    );
  }
  return [...changesByPath.values()].filter(({ from, to }) => !isSameEntry(from, to));
}
