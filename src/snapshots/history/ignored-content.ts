/** Removes newly ignored paths from the histories. Garbage collection then deletes the content. */
import type { Change } from '../entry.js';
import { isAtOrBelow, listSelfAndAncestors } from '../paths.js';
import { listHistoryFiles, type SnapshotStore } from '../store/store.js';
import { readHistory, writeHistory } from './file.js';
import { type HistoryState, listStoredChanges, mergeOmissions } from './state.js';

/**
 * Replaces each change at or below `ignoredPaths` with an omission. Returns true if there was any. With
 * `keepsOnlyCopies`, a version that an operation overwrote and no turn references is kept, because the user wrote it.
 */
export function removeIgnoredChanges(
  history: HistoryState,
  ignoredPaths: ReadonlySet<string>,
  { keepsOnlyCopies }: { keepsOnlyCopies: boolean },
): boolean {
  const isIgnored = ({ path }: Change): boolean => isAtOrBelow(ignoredPaths, path);
  const changeCount = listStoredChanges(history).length;
  const turnBlobs = new Set(
    history.turns.flatMap(({ changes }) => changes.flatMap(({ from, to }) => [from?.blob, to?.blob])),
  );
  const isOnlyCopy = ({ from }: Change): boolean => from?.blob !== undefined && !turnBlobs.has(from.blob);
  for (const turn of history.turns) {
    const omissions = turn.changes.filter(isIgnored).map(({ path, to }) => ({
      path: [...listSelfAndAncestors(path)].findLast((candidate) => ignoredPaths.has(candidate)) ?? path,
      reason: 'ignored' as const,
      ...(!to && { isDeleted: true }),
    }));
    turn.omissions = mergeOmissions([...turn.omissions, ...omissions]);
    turn.changes = turn.changes.filter((change) => !isIgnored(change));
  }
  for (const operation of history.operations) {
    operation.changes = operation.changes.filter(
      (change) => !isIgnored(change) || (keepsOnlyCopies && isOnlyCopy(change)),
    );
    operation.skipped = operation.skipped.filter((change) => !isIgnored(change));
  }
  return listStoredChanges(history).length < changeCount;
}

/** Applies `removeIgnoredChanges` to every history file. A history that was read earlier is then stale. */
export function purgeIgnoredPaths(store: SnapshotStore, ignoredPaths: ReadonlySet<string>): void {
  if (ignoredPaths.size === 0) return;
  for (const file of listHistoryFiles(store.directory)) {
    const history = readHistory(file);
    if (!removeIgnoredChanges(history, ignoredPaths, { keepsOnlyCopies: true })) continue;
    store.updateMetadata({ hasIgnoredContent: true });
    writeHistory(file, history);
  }
}
