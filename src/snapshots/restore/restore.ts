/** Runs one undo, redo, rewind or recovery, and records it as an operation. */
import {
  type AttributedChange,
  hasEffects,
  mergeBranches,
  type Operation,
  type SkippedChange,
  type Turn,
} from '../history/state.js';
import type { UndoHistory } from '../history/undo-history.js';
import { decodePath, listSelfAndAncestors } from '../paths.js';
import { type Branches, readBranches } from '../scan/repository.js';
import { planRestore } from './plan.js';
import { type Overrides, type RestoreRequest, type RestoreTarget, selectTarget } from './target.js';
import { writeChanges } from './write.js';

export interface RestoreOptions extends Overrides {
  /**
   * The decision on unconfirmed changes: the paths that the user has approved, or `unavailable` if no client can
   * confirm them. If it is unset, a restore with unconfirmed changes writes nothing.
   */
  consent?: ReadonlySet<string> | 'unavailable';
}

export type RestoreOutcome =
  | { status: 'nothing-to-restore' }
  | { status: 'blocked'; target: RestoreTarget; reason: string }
  | {
      status: 'needs-consent';
      target: RestoreTarget;
      confirmed: AttributedChange[];
      unconfirmed: SkippedChange[];
    }
  | {
      status: 'done';
      target: RestoreTarget;
      operation: Operation;
      /** A later turn that changed nothing, which the user may have intended to undo. */
      laterTurn?: Turn;
    };

/** Describes a branch switch in a repository that contains one of the target's paths. */
function describeBranchSwitch(
  { candidates, branches }: RestoreTarget,
  currentBranches: Branches,
): string | undefined {
  if (candidates.length === 0) return undefined;
  const directories = new Set(['', ...candidates.flatMap(({ path }) => [...listSelfAndAncestors(path)])]);
  for (const [path, currentBranch] of Object.entries(currentBranches)) {
    const recordedBranches = Object.hasOwn(branches, path) ? branches[path] : undefined;
    const otherBranch = recordedBranches?.find((branch) => branch !== currentBranch);
    if (otherBranch === undefined || !directories.has(path)) continue;
    const repository = path ? `the repository in ${decodePath(path)}` : 'the repository';
    return `${repository} is on the branch "${currentBranch}", and these files are from "${otherBranch}"`;
  }
  return undefined;
}

function describeMissingSnapshot({ turnsWithoutSnapshot }: RestoreTarget): string | undefined {
  const turn = turnsWithoutSnapshot.at(-1);
  return turn && `tools of the turn “${turn.label}” ran without a snapshot: ${turn.snapshotFailure}`;
}

export async function executeRestore(
  undoHistory: UndoHistory,
  request: RestoreRequest,
  { force, all, consent }: RestoreOptions,
): Promise<RestoreOutcome> {
  const { store } = undoHistory;
  const target = selectTarget(undoHistory, request, { force, all });
  if (!target) return { status: 'nothing-to-restore' };
  const { kind, turnIds, continued, reversed } = target;
  const currentBranches = await readBranches(store, Object.keys(target.branches));
  const reason = describeMissingSnapshot(target) ?? describeBranchSwitch(target, currentBranches);
  if (reason && !force) {
    if (!continued) undoHistory.supersedeLatestOperation();
    return { status: 'blocked', target, reason };
  }

  const plan = await planRestore(store, target.candidates, {
    force,
    isConsented: (path) => all || (typeof consent === 'object' && consent.has(path)),
    isAfterInterruption: [continued, ...reversed].some((operation) => operation?.isComplete === false),
    hasUnstoredDeletion: kind === 'undo' ? target.omissions.some(({ isDeleted }) => isDeleted) : undefined,
  });
  const unconfirmed = plan.skipped.filter(({ requires }) => requires === 'consent');
  if (unconfirmed.length > 0 && !consent) {
    if (!continued) undoHistory.supersedeLatestOperation();
    return { status: 'needs-consent', target, confirmed: plan.changes, unconfirmed };
  }

  const operationFields = {
    kind,
    turnIds,
    branches: mergeBranches({}, currentBranches),
    changes: plan.changes.map(({ path, from, to }) => ({ path, from, to })),
    skipped: plan.skipped,
    awaitsConsent: unconfirmed.length > 0 && consent === 'unavailable',
  };
  const operation = undoHistory.beginOperation(operationFields, continued?.groupNumber, reversed);
  const laterTurn = undoHistory.history.turns.findLast(({ isUndone }) => !isUndone);
  undoHistory.completeOperation(operation, await writeChanges(store, plan.changes));
  const skipsLaterTurn = request.kind === 'undo' && !continued && laterTurn && !hasEffects(laterTurn);
  return { status: 'done', target, operation, ...(skipsLaterTurn && { laterTurn }) };
}
