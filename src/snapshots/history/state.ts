/**
 * One session's undo history in memory. Turns record what tools changed, and operations record what undo, redo and
 * recover wrote. Neither is derived from the other.
 */
import type { Change, Omission } from '../entry.js';
import type { Snapshot } from '../scan/snapshot.js';

export type Attribution = 'confirmed' | 'unconfirmed' | 'foreign';

export type ForeignCause =
  /** No tool of this session could write the path when it changed. */
  | 'not-writable'
  /** Another process modified the path between or after the writes of this session's tools. */
  | 'interleaved'
  | 'other-session'
  /** The file was moved from a path that no snapshot covers, so it may be the only copy. */
  | 'moved-in'
  /** hnx-tap was killed while the tools ran, so the change may have happened at any later time. */
  | 'unobserved'
  | 'changed-later';

export interface AttributedChange extends Change {
  attribution: Attribution;
  /** Set if `attribution` is `foreign`. */
  cause?: ForeignCause;
}

export interface TurnChange extends AttributedChange {
  /** The interval in which the path changed. */
  startedAt: number;
  endedAt: number;
}

/** Identifies one prompt, together with the turns that dsh starts automatically after it. */
export interface TurnIdentity {
  id: string;
  /** A prefix of the prompt's text. */
  label: string;
  startedAt: number;
}

/** Every branch that was checked out at a snapshot, by the snapshot path of its repository. */
export type ObservedBranches = Record<string, string[]>;

export interface Turn extends TurnIdentity {
  endedAt: number;
  changes: TurnChange[];
  omissions: Omission[];
  /** Descriptions of other effects that no snapshot covers. */
  gaps: string[];
  branches: ObservedBranches;
  /** The reason why tools ran without a snapshot. */
  snapshotFailure?: string;
  isUndone?: boolean;
}

export type OperationKind = 'undo' | 'redo' | 'recover';

export interface SkippedChange extends AttributedChange {
  reason: string;
  /** The override that would apply the change. Unset if an error caused the skip. */
  requires?: 'consent' | 'force';
}

export interface Operation {
  /** Sequence number within the session, starting at 1. */
  number: number;
  kind: OperationKind;
  /** The `number` of the group's first operation. Later operations of a group apply previously skipped changes. */
  groupNumber: number;
  turnIds: string[];
  startedAt: number;
  endedAt: number;
  branches: ObservedBranches;
  /** The changes that were written. Each `from` is a replaced version. */
  changes: Change[];
  skipped: SkippedChange[];
  /** False if the operation was interrupted. `changes` then holds the planned changes. */
  isComplete: boolean;
  /** True if unconfirmed changes were skipped because no client could confirm them. */
  awaitsConsent?: boolean;
  /** True once a later request has targeted another turn, so that `all` and `force` apply to that turn. */
  isSuperseded?: boolean;
  /** True for an undo that a redo or a recovery has reversed. */
  isRedone?: boolean;
}

/** A window is the interval between the two snapshots around consecutive tool calls. An open one has only the first. */
export interface OpenWindow {
  turn: TurnIdentity;
  baseline: Snapshot;
  pid: number;
  canWrite: boolean;
}

export interface HistoryState {
  turns: Turn[];
  operations: Operation[];
  /** The highest operation number so far. */
  operationCount: number;
  openWindow?: OpenWindow;
  /** Set by the migration from version 1, which did not record turns that changed nothing. */
  migratedAt?: number;
  /** The `endedAt` of the latest evicted turn. */
  droppedUntil?: number;
}

export const createTurn = (identity: TurnIdentity): Turn => ({
  ...identity,
  endedAt: identity.startedAt + 1,
  changes: [],
  omissions: [],
  gaps: [],
  branches: {},
});

export function dropTurnsBefore(history: HistoryState, cutoff: number): void {
  for (const { endedAt } of history.turns)
    if (endedAt < cutoff) history.droppedUntil = Math.max(history.droppedUntil ?? 0, endedAt);
  history.turns = history.turns.filter(({ endedAt }) => endedAt >= cutoff);
}

/** Drops the turns, operations and open window that are older than `cutoff`. */
export function dropRecordsBefore(history: HistoryState, cutoff: number): void {
  dropTurnsBefore(history, cutoff);
  history.operations = history.operations.filter(({ endedAt }) => endedAt >= cutoff);
  if ((history.openWindow?.baseline.startedAt ?? Infinity) < cutoff) history.openWindow = undefined;
}

/** True if the turn has, or may have, changed anything. */
export const hasEffects = ({ changes, omissions, gaps, snapshotFailure }: Turn): boolean =>
  changes.length + omissions.length + gaps.length > 0 || snapshotFailure !== undefined;

/** Lists every change whose content the history references. */
export const listStoredChanges = ({ turns, operations }: HistoryState): Change[] => [
  ...turns.flatMap(({ changes }) => changes),
  ...operations.flatMap(({ changes, skipped }) => [...changes, ...skipped]),
];

/** Omits the `to` blobs of complete operations, because only their ids are compared. */
export function listBlobIds({ turns, operations }: HistoryState): string[] {
  const entries = [
    ...turns.flatMap(({ changes }) => changes).flatMap(({ from, to }) => [from, to]),
    ...operations.flatMap(({ changes, skipped, isComplete }) => [
      ...changes.flatMap(({ from, to }) => (isComplete ? [from] : [from, to])),
      ...skipped.flatMap(({ from, to }) => [from, to]),
    ]),
  ];
  return entries.flatMap((entry) => entry?.blob ?? []);
}

/** Returns the union of `target` and `sources` for each repository. */
export function mergeBranches(
  target: ObservedBranches,
  ...sources: Record<string, string | string[]>[]
): ObservedBranches {
  const branches = new Map(Object.entries(target));
  for (const [path, names] of sources.flatMap((source) => Object.entries(source)))
    branches.set(path, [...new Set([branches.get(path) ?? [], names].flat())]);
  return Object.fromEntries(branches);
}

export const mergeOmissions = (omissions: Omission[]): Omission[] =>
  Map.groupBy(omissions, ({ path }) => path)
    .values()
    .map((group) => Object.assign({}, ...group))
    .toArray();
