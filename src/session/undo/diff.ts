/** Computes the changes of a turn or a session. It does not write to the workspace, and can run during a turn. */

import { forEachYielding } from '../../os/async.js';
import { tryOrUndefined } from '../../os/try.js';
import { Disk } from '../../snapshots/disk.js';
import { isSameEntry } from '../../snapshots/entry.js';
import { createForeignAttribution } from '../../snapshots/history/attribution.js';
import { hasEffects, type Turn } from '../../snapshots/history/state.js';
import { createPatch, type UndoHistory } from '../../snapshots/index.js';
import { FOREIGN_REASONS } from '../../snapshots/restore/plan.js';
import { readLoggedPrompts, throwUndoError } from './restore.js';
import { describeUncovered, sortByPath, toFileChange } from './summary.js';
import type { TurnDiff } from './types.js';
import type { UndoContext } from './undo-context.js';

/** `latest` is the latest prompt, and `latest-change` the latest one that had an effect. */
export type DiffScope = 'latest' | 'latest-change' | 'all';

async function createDiff(undoHistory: UndoHistory, turns: Turn[]): Promise<TurnDiff> {
  const combined = undoHistory.combineTurns(turns);
  const omittedPaths = new Set(combined.omissions.map(({ path }) => path));
  // A file that later snapshots omit, for example because it grew too large, would appear as deleted.
  const changes = combined.changes.filter(({ path, to }) => to || !omittedPaths.has(path));
  const disk = new Disk(undoHistory.store.workspace, { exactNames: true });
  const files: TurnDiff['files'] = [];
  await forEachYielding(changes, (change) => {
    const isCurrent = tryOrUndefined(() => isSameEntry(disk.readEntry(change.path).entry, change.to));
    const { attribution, cause } =
      change.cause || isCurrent ? change : createForeignAttribution('changed-later');
    files.push({ ...toFileChange(change), attribution, ...(cause && { reason: FOREIGN_REASONS[cause] }) });
  });
  const ownChanges = changes.filter(({ cause }) => cause !== 'not-writable' && cause !== 'other-session');
  return {
    prompts: turns.map(({ label }) => label),
    files: sortByPath(files),
    notCovered: describeUncovered(combined),
    ...(await createPatch(undoHistory.store, ownChanges)),
  };
}

/** Resolves with `null` if no turn is in `scope`. Undone turns are excluded. */
export async function readDiff(
  context: UndoContext,
  scope: DiffScope,
  signal?: AbortSignal,
): Promise<TurnDiff | null> {
  const prompts = await readLoggedPrompts(context);
  const readScope = async (undoHistory: UndoHistory): Promise<TurnDiff | null> => {
    undoHistory.addUnrecordedTurns(prompts);
    const { turns } = undoHistory.history;
    const appliedTurns = turns.filter(({ isUndone }) => !isUndone);
    const latestPrompt = prompts.at(-1);
    const isLatestUnrecorded = latestPrompt && !turns.some(({ endedAt }) => endedAt > latestPrompt.time);
    if (scope === 'latest' && isLatestUnrecorded)
      return { ...(await createDiff(undoHistory, [])), prompts: [latestPrompt.label] };
    const candidates = scope === 'latest' ? appliedTurns : appliedTurns.filter(hasEffects);
    const selected = scope === 'all' ? candidates : candidates.slice(-1);
    return selected.length > 0 ? createDiff(undoHistory, selected) : null;
  };
  return context.recorder.readUndoHistory(readScope, signal).catch(throwUndoError);
}
