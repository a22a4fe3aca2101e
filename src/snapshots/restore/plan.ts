/** Selects the changes that a restore applies, and backs up the versions that they replace. It does not modify the workspace. */
import { forEachYielding } from '../../os/async.js';
import { Disk } from '../disk.js';
import { type Change, type Entry, isSameEntry } from '../entry.js';
import type { AttributedChange, ForeignCause, SkippedChange } from '../history/state.js';
import type { SnapshotStore } from '../store/store.js';

export const FOREIGN_REASONS: Record<ForeignCause, string> = {
  'not-writable': 'no tool of this session had write access when it changed',
  interleaved: 'another process also modified it',
  'other-session': 'another session may have changed it',
  'moved-in': 'it was moved here from a path that no snapshot covers',
  unobserved: 'the end of the turn was not observed, so another process may have changed it',
  'changed-later': 'it was modified afterwards',
};
const UNCONFIRMED_REASON = 'it changed while a command ran, so another process may have changed it';
export const ONLY_COPY_REASON = 'it may contain the only copy of a deleted file that cannot be restored';
const ERROR_REASONS: Record<string, string> = {
  ENOTEMPTY: 'the directory is not empty',
  EACCES: 'permission denied',
  ENOSPC: 'the disk is full',
};

export const describeError = ({ code = '', message }: NodeJS.ErrnoException): string =>
  ERROR_REASONS[code] ?? (code || message);

export const skipAsForeign = (change: AttributedChange, cause: ForeignCause): SkippedChange => ({
  ...change,
  reason: FOREIGN_REASONS[cause],
  requires: 'force',
});

export interface PlanOptions {
  force: boolean;
  /** True if the user has consented to restoring the unconfirmed change at `path`. */
  isConsented(path: string): boolean;
  /** True if the changes continue or reverse an interrupted operation, which may have left a path in an intermediate state. */
  isAfterInterruption: boolean;
  /** Set for an undo: true if its turns deleted a path that no snapshot stores. */
  hasUnstoredDeletion?: boolean;
}

export interface RestorePlan {
  /** Each `from` is the current state on disk. */
  changes: AttributedChange[];
  skipped: SkippedChange[];
}

/** Between the passes of a restore, a path that is or becomes a directory can be absent or have a temporary mode. */
const isIntermediateState = ({ from, to }: Change, current: Entry | undefined): boolean =>
  (from?.kind === 'directory' || to?.kind === 'directory') && !current?.blob;

/** Each of `candidates` has the expected current state in `from`, and the state to restore in `to`. */
export async function planRestore(
  store: SnapshotStore,
  candidates: AttributedChange[],
  { force, isConsented, isAfterInterruption, hasUnstoredDeletion }: PlanOptions,
): Promise<RestorePlan> {
  const plan: RestorePlan = { changes: [], skipped: [] };
  const disk = new Disk(store.workspace, { exactNames: true });
  await forEachYielding(candidates, async (candidate) => {
    try {
      const { entry, bytes } = disk.readEntry(candidate.path);
      if (isSameEntry(entry, candidate.to)) return;
      const isExpected =
        isSameEntry(entry, candidate.from) || (isAfterInterruption && isIntermediateState(candidate, entry));
      const cause = candidate.cause ?? (isExpected ? undefined : 'changed-later');
      if (cause && !force) return void plan.skipped.push(skipAsForeign(candidate, cause));
      if (bytes && !isExpected)
        await store.git.run(['-c', 'core.fsync=all', 'hash-object', '-w', '--stdin'], { input: bytes });
      plan.changes.push({ ...candidate, from: entry });
    } catch (error) {
      plan.skipped.push({ ...candidate, reason: describeError(error as Error) });
    }
  });
  if (force) return plan;

  const skipChanges = (isSkipped: (change: AttributedChange) => boolean, fields: Partial<SkippedChange>) => {
    for (const change of plan.changes.filter(isSkipped))
      plan.skipped.push({ ...change, reason: '', ...fields });
    plan.changes = plan.changes.filter((change) => !isSkipped(change));
  };
  const isOwnDeletion = ({ from, to, cause }: AttributedChange): boolean =>
    !from && Boolean(to?.blob) && cause !== 'not-writable';
  // A file that the turn created may be an archive or a renamed copy of a file that the turn deleted.
  if (hasUnstoredDeletion !== undefined && (hasUnstoredDeletion || plan.skipped.some(isOwnDeletion)))
    skipChanges(({ to }) => !to, { reason: ONLY_COPY_REASON, requires: 'force' });
  skipChanges(({ attribution, path }) => attribution === 'unconfirmed' && !isConsented(path), {
    reason: UNCONFIRMED_REASON,
    requires: 'consent',
  });
  return plan;
}
