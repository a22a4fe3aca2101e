/** Selects what an undo, a redo, a rewind or a recovery restores. */
import { type Change, type Omission, reverseChange } from '../entry.js';
import {
  type AttributedChange,
  type HistoryState,
  hasEffects,
  mergeBranches,
  type ObservedBranches,
  type Operation,
  type OperationKind,
  type Turn,
} from '../history/state.js';
import type { UndoHistory } from '../history/undo-history.js';

export type RestoreRequest =
  | { kind: 'undo' | 'redo' }
  /** Undoes the turns from the prompt at `promptTime` on. `previousPromptTime` is unset for the first prompt. */
  | { kind: 'rewind'; promptTime: number; previousPromptTime?: number }
  | { kind: 'recover'; operationNumber: number };

export interface RestoreTarget {
  kind: OperationKind;
  turnIds: string[];
  /** Each has the expected current state in `from`, and the state to restore in `to`. */
  candidates: AttributedChange[];
  branches: ObservedBranches;
  omissions: Omission[];
  gaps: string[];
  /** The operations that the restore reverses. */
  reversed: Operation[];
  /** The operation whose skipped or unwritten changes the restore applies. */
  continued?: Operation;
  /** Turns that cannot be restored completely. */
  turnsWithoutSnapshot: Turn[];
}

export interface Overrides {
  force: boolean;
  /** True if the user has consented to unconfirmed changes in advance. */
  all: boolean;
}

const markConfirmed = ({ path, from, to }: Change): AttributedChange => ({
  path,
  from,
  to,
  attribution: 'confirmed',
});

/** Returns the latest operation if the request applies its remaining changes, and no later turn has effects. */
function findContinuedOperation(
  history: HistoryState,
  kind: OperationKind,
  { force, all }: Overrides,
): Operation | undefined {
  const latestOperation = history.operations.at(-1);
  if (
    latestOperation?.kind !== kind ||
    latestOperation.isSuperseded ||
    history.turns.some((turn) => hasEffects(turn) && turn.startedAt >= latestOperation.endedAt)
  )
    return undefined;
  const isOverridden = latestOperation.skipped.some(
    ({ requires }) => (requires && force) || (requires === 'consent' && all),
  );
  return !latestOperation.isComplete || latestOperation.awaitsConsent || isOverridden
    ? latestOperation
    : undefined;
}

function createUndoTarget(undoHistory: UndoHistory, turns: Turn[]): RestoreTarget {
  const { changes, ...effects } = undoHistory.combineTurns(turns);
  return {
    ...effects,
    kind: 'undo',
    turnIds: turns.map(({ id }) => id),
    candidates: changes.map(({ startedAt: _startedAt, endedAt: _endedAt, ...change }) =>
      reverseChange(change),
    ),
    reversed: [],
    turnsWithoutSnapshot: turns.filter(({ snapshotFailure }) => snapshotFailure),
  };
}

/** Reverses exactly what `operations` wrote. */
function createReversalTarget(kind: OperationKind, operations: Operation[]): RestoreTarget {
  const changesByPath = new Map<string, Change>();
  for (const change of operations.flatMap(({ changes }) => changes))
    changesByPath.set(change.path, { ...change, from: (changesByPath.get(change.path) ?? change).from });
  return {
    kind,
    turnIds: operations[0]?.turnIds ?? [],
    candidates: [...changesByPath.values()].map(reverseChange).map(markConfirmed),
    branches: mergeBranches({}, ...operations.map(({ branches }) => branches)),
    omissions: [],
    gaps: [],
    reversed: operations,
    turnsWithoutSnapshot: [],
  };
}

function createContinuationTarget(undoHistory: UndoHistory, continued: Operation): RestoreTarget {
  const { kind, turnIds, branches, changes, skipped, isComplete } = continued;
  const turns = kind === 'undo' ? undoHistory.history.turns.filter(({ id }) => turnIds.includes(id)) : [];
  const { omissions, gaps } = undoHistory.combineTurns(turns);
  const candidates = [
    ...(isComplete ? [] : changes.map(markConfirmed)),
    ...skipped.map(({ reason: _reason, requires: _requires, ...change }) => change),
  ];
  const target = { kind, turnIds, branches, omissions, gaps, candidates, continued };
  return { ...target, reversed: [], turnsWithoutSnapshot: [] };
}

function selectRewindTarget(
  undoHistory: UndoHistory,
  { promptTime, previousPromptTime = -Infinity }: Extract<RestoreRequest, { kind: 'rewind' }>,
  overrides: Overrides,
): RestoreTarget | undefined {
  const laterTurns = undoHistory.history.turns.filter(
    (turn) => turn.endedAt > promptTime && hasEffects(turn),
  );
  const turns = laterTurns.filter(({ isUndone }) => !isUndone);
  if (turns.some(({ startedAt }) => startedAt <= previousPromptTime))
    throw new Error(
      'the selected prompt ran in the same turn as the previous prompt, so there is no snapshot between them.',
    );
  const continued = findContinuedOperation(undoHistory.history, 'undo', overrides);
  const isSameRewind =
    continued?.turnIds.every((turnId) => laterTurns.some(({ id }) => id === turnId)) &&
    turns.every(({ id }) => continued.turnIds.includes(id));
  if (continued && isSameRewind) return createContinuationTarget(undoHistory, continued);
  return turns.length > 0 ? createUndoTarget(undoHistory, turns) : undefined;
}

/** Returns `undefined` if there is nothing to restore. Throws if `request` refers to an invalid prompt or operation. */
export function selectTarget(
  undoHistory: UndoHistory,
  request: RestoreRequest,
  overrides: Overrides,
): RestoreTarget | undefined {
  const { turns, operations } = undoHistory.history;
  if (request.kind === 'rewind') return selectRewindTarget(undoHistory, request, overrides);
  if (request.kind === 'recover') {
    const operation = operations.find(({ number }) => number === request.operationNumber);
    if (!operation)
      throw new Error(
        `there is no restore point ${request.operationNumber}. Run /recover to list the restore points.`,
      );
    return createReversalTarget('recover', [operation]);
  }
  const continued = findContinuedOperation(undoHistory.history, request.kind, overrides);
  if (continued) return createContinuationTarget(undoHistory, continued);
  if (request.kind === 'undo') {
    const turn = turns.findLast((candidate) => !candidate.isUndone && hasEffects(candidate));
    return turn && createUndoTarget(undoHistory, [turn]);
  }
  const undoOperations = operations.filter(({ kind, isRedone }) => kind === 'undo' && !isRedone);
  const group = undoOperations.filter(
    (operation) => operation.groupNumber === undoOperations.at(-1)?.groupNumber,
  );
  return group.length > 0 ? createReversalTarget('redo', group) : undefined;
}
