/** Records one session's turns and restore operations. An instance is valid while its store is locked. */

import { filterIgnored } from '../scan/ignore-rules.js';
import { type Snapshot, takeSnapshot } from '../scan/snapshot.js';
import { getHistoryFile, type SnapshotStore } from '../store/store.js';
import { attributeChanges, mergeChanges, type ToolActivity } from './attribution.js';
import { readHistory, writeHistory } from './file.js';
import { purgeIgnoredPaths } from './ignored-content.js';
import { markOtherSessions } from './other-sessions.js';
import {
  createTurn,
  dropTurnsBefore,
  type HistoryState,
  hasEffects,
  listStoredChanges,
  mergeBranches,
  mergeOmissions,
  type OpenWindow,
  type Operation,
  type SkippedChange,
  type Turn,
  type TurnIdentity,
} from './state.js';

const MAX_TURNS_WITH_EFFECTS = 100;
const MISSING_RECORD_REASON = 'its snapshots were never taken, have expired or were evicted';

/** A prompt read from dsh's session log. */
export interface LoggedPrompt {
  time: number;
  label: string;
  /** True if the model called a tool that may write. */
  mayHaveWritten: boolean;
}

export class UndoHistory {
  readonly #file: string;
  #history: HistoryState | undefined;

  constructor(
    readonly store: SnapshotStore,
    sessionId: string,
  ) {
    this.#file = getHistoryFile(store.directory, sessionId);
  }

  get history(): HistoryState {
    this.#history ??= readHistory(this.#file);
    return this.#history;
  }

  save(flush = false): void {
    writeHistory(this.#file, this.history, flush);
  }

  /** Discards unsaved changes to the history, because purging ignored paths can rewrite its file. */
  takeSnapshot(): Promise<Snapshot> {
    this.#history = undefined;
    return takeSnapshot(this.store, (ignoredPaths) => purgeIgnoredPaths(this.store, ignoredPaths));
  }

  /** The changes between `baseline` and the call of `closeWindow` are recorded in `turn`. */
  openWindow(turn: TurnIdentity, baseline: Snapshot, canWrite: boolean): void {
    this.history.openWindow = { turn, baseline, pid: process.pid, canWrite };
    this.save();
  }

  markWindowWritable(): void {
    if (this.history.openWindow) this.history.openWindow.canWrite = true;
    this.save();
  }

  /**
   * Records the open window's changes, and resolves with its closing snapshot. Without `activity`, the window's end was
   * not observed, as after a kill.
   */
  async closeWindow(activity?: ToolActivity): Promise<Snapshot | undefined> {
    const window = this.history.openWindow;
    if (!window) return undefined;
    const { snapshot, effects } = await this.#readWindow(window, activity);
    this.history.openWindow = undefined;
    this.recordTurn(window.turn, effects, activity ? Date.now() : window.baseline.startedAt + 1);
    return snapshot;
  }

  /** Adds the open window's changes so far to the history in memory. The caller must not save it afterwards. */
  async previewWindow(activity: ToolActivity): Promise<void> {
    const window = this.history.openWindow;
    if (window) this.#addToTurn(window.turn, (await this.#readWindow(window, activity)).effects, Date.now());
  }

  /** Adds `effects` to the record of `identity`. A record without effects shows that the turn changed nothing. */
  recordTurn(identity: TurnIdentity, effects: Partial<Turn> = {}, endedAt: number = Date.now()): void {
    const { turns } = this.history;
    this.#addToTurn(identity, effects, endedAt);
    const oldestRetainedTurn = turns.filter(hasEffects).at(-MAX_TURNS_WITH_EFFECTS);
    if (oldestRetainedTurn) dropTurnsBefore(this.history, oldestRetainedTurn.endedAt);
    this.save();
  }

  /**
   * Stores an operation before its first write, so that the versions that it replaces survive a crash. Without
   * `groupNumber`, the operation starts a new group. `reversedOperations` are those that a redo or recovery reverses.
   */
  beginOperation(
    fields: Pick<Operation, 'kind' | 'turnIds' | 'branches' | 'changes' | 'skipped' | 'awaitsConsent'>,
    groupNumber: number | undefined,
    reversedOperations: Operation[],
  ): Operation {
    const [number, startedAt] = [++this.history.operationCount, Date.now()];
    const operation = {
      ...fields,
      number,
      groupNumber: groupNumber ?? number,
      startedAt,
      endedAt: startedAt,
      isComplete: false,
    };
    this.history.operations.push(operation);
    if (operation.kind !== 'undo') {
      for (const reversedOperation of reversedOperations) reversedOperation.isRedone = true;
      // The turns count as applied from the first write on, so that an undo after an interruption cannot skip them.
      this.#setUndone(operation.turnIds, false);
    }
    this.save(true);
    return operation;
  }

  /** `failures` are the planned changes that could not be written. */
  completeOperation(operation: Operation, failures: SkippedChange[]): void {
    const failedPaths = new Set(failures.map(({ path }) => path));
    operation.changes = operation.changes.filter(({ path }) => !failedPaths.has(path));
    operation.skipped = [...operation.skipped, ...failures];
    operation.endedAt = Date.now();
    operation.isComplete = true;
    if (operation.kind === 'undo' && !operation.awaitsConsent) this.#setUndone(operation.turnIds, true);
    this.save(true);
  }

  /** The next `all` or `force` then selects a new target, instead of the latest operation's skipped changes. */
  supersedeLatestOperation(): void {
    const operation = this.history.operations.at(-1);
    if (!operation || operation.isSuperseded) return;
    operation.isSuperseded = true;
    this.save();
  }

  /** Adds a turn without a snapshot for each of `prompts` that may have written and has no record. */
  addUnrecordedTurns(prompts: LoggedPrompt[]): void {
    const { turns, migratedAt = 0, droppedUntil = 0 } = this.history;
    const unrecordedPrompts = prompts.filter(
      ({ time, mayHaveWritten }) =>
        mayHaveWritten &&
        (time > migratedAt || time < droppedUntil) &&
        !turns.some(({ startedAt, endedAt }) => startedAt <= time && time < endedAt),
    );
    for (const { time, label } of unrecordedPrompts)
      turns.push({
        ...createTurn({ id: `${time}`, label, startedAt: time }),
        snapshotFailure: MISSING_RECORD_REASON,
      });
    turns.sort((left, right) => left.startedAt - right.startedAt);
  }

  /** Removes the changes to paths that have become ignored, including deleted paths. Call it before reading turns. */
  async purgeIgnoredContent(): Promise<void> {
    const paths = new Set(listStoredChanges(this.history).map(({ path }) => path));
    purgeIgnoredPaths(this.store, await filterIgnored(this.store, paths));
    this.#history = undefined;
  }

  /** Returns the net effect of consecutive `turns`. Changes that overlap with another session's are marked foreign. */
  combineTurns(turns: Turn[]): Pick<Turn, 'changes' | 'omissions' | 'gaps' | 'branches'> {
    const ownTurnIds = new Set(this.history.turns.map(({ id }) => id));
    const markedTurns = markOtherSessions(this.store, this.#file, ownTurnIds, turns);
    const failures = turns.flatMap(({ label, snapshotFailure }) =>
      snapshotFailure ? `tools of “${label}” ran without a snapshot: ${snapshotFailure}` : [],
    );
    return {
      changes: mergeChanges(markedTurns.map(({ changes }) => changes)),
      omissions: mergeOmissions(turns.flatMap(({ omissions }) => omissions)),
      gaps: [...new Set([...failures, ...turns.flatMap(({ gaps }) => gaps)])],
      branches: mergeBranches({}, ...turns.map(({ branches }) => branches)),
    };
  }

  #setUndone(turnIds: string[], isUndone: boolean): void {
    for (const turn of this.history.turns) if (turnIds.includes(turn.id)) turn.isUndone = isUndone;
  }

  async #readWindow(
    { baseline }: OpenWindow,
    activity: ToolActivity | undefined,
  ): Promise<{ snapshot?: Snapshot; effects: Partial<Turn> }> {
    try {
      const snapshot = await this.takeSnapshot();
      const effects = await attributeChanges(this.store, baseline, snapshot, activity);
      const branches = mergeBranches({}, baseline.branches, snapshot.branches);
      return { snapshot, effects: { ...effects, branches } };
    } catch (error) {
      return { effects: { snapshotFailure: (error as Error).message } };
    }
  }

  #addToTurn(identity: TurnIdentity, effects: Partial<Turn>, endedAt: number): void {
    const { turns } = this.history;
    const turn = turns.findLast(({ id }) => id === identity.id) ?? createTurn(identity);
    if (!turns.includes(turn)) turns.push(turn);
    const { changes = [], omissions = [], gaps = [], branches = {}, snapshotFailure } = effects;
    turn.endedAt = Math.max(turn.endedAt, endedAt);
    turn.changes = mergeChanges([turn.changes, changes]);
    turn.omissions = mergeOmissions([...turn.omissions, ...omissions]);
    turn.gaps = [...new Set([...turn.gaps, ...gaps])];
    turn.branches = mergeBranches(turn.branches, branches);
    turn.snapshotFailure ??= snapshotFailure;
  }
}
