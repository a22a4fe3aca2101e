import { existsSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { newIdPrefix, type SessionEvent } from '../../mapper/events.js';
import { getStringArgument } from '../../mapper/tool-presentation.js';
import { waitWithTimeout } from '../../os/async.js';
import { CLOCK_MARGIN_MS, tryStat } from '../../os/files.js';
import { hnxHome } from '../../os/run-dir.js';
import type { Turn, TurnIdentity } from '../../snapshots/history/state.js';
import type { UndoHistory } from '../../snapshots/history/undo-history.js';
import type { Snapshot } from '../../snapshots/scan/snapshot.js';
import { getErrorMessage } from '../../transport/json-rpc.js';
import type { ToolsReport } from '../../transport/records.js';
import { isReadingTool, needsSnapshot } from '../../transport/tool-kinds.js';
import { ActivityLog } from './activity-log.js';
import { createLabel } from './label.js';

const SNAPSHOT_TIMEOUT_MS = 20_000;
// A prefetched snapshot lacks the changes that the user saves after it.
const PREFETCH_MAX_AGE_MS = 1000;
// The tool calls of one step start within this interval of each other, and share one pair of snapshots.
const CLOSE_DEBOUNCE_MS = 200;
const ESCALATION_GAP = 'a tool ran outside the sandbox, and may have changed files outside the workspace';

const loadSnapshots = (): Promise<typeof import('../../snapshots/index.js')> =>
  import('../../snapshots/index.js');

export interface RecordedSession {
  id: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
  hasRunningJobs(): boolean;
  isPromptRunning(): boolean;
  isTapConnected(): boolean;
  emitNotice(text: string): void;
}

/**
 * Records what a session's tools change. It takes a snapshot before and after each run of tools, so that what others
 * change while the model generates, or while a call waits for approval, is not part of the turn.
 */
export class SnapshotRecorder {
  #turn: TurnIdentity = { id: newIdPrefix(), label: '', startedAt: Date.now() };
  /** Set while the undo history has an open window. */
  #activity: ActivityLog | undefined;
  #areToolsRunning = false;
  #prefetched: { snapshot: Snapshot; expiresAt: number } | undefined;
  #isPrefetching = false;
  #hasTakenSnapshot = false;
  #hasMaintainedStores = false;
  #closeTimer: NodeJS.Timeout | undefined;
  /** A turn's effects other than its windows. They are recorded when the undo history is next opened. */
  readonly #unrecordedEffects = new Map<TurnIdentity, Partial<Turn>>();
  #notifiedTurn: TurnIdentity | undefined;
  #needsSizeCheck = false;
  readonly #mutex = pLimit(1);

  constructor(private readonly session: RecordedSession) {}

  /** True while a tool that may change files is running. */
  get areToolsRunning(): boolean {
    return this.#areToolsRunning;
  }

  /** Resolves when no snapshot is being taken. */
  waitUntilIdle(): Promise<void> {
    return this.#mutex(() => {});
  }

  /** Runs `operation` on the undo history after all earlier operations. Aborting `signal` ends the wait. */
  withUndoHistory<T>(
    operation: (undoHistory: UndoHistory) => T | Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const handleAbort = (): void => reject(signal?.reason);
      signal?.addEventListener('abort', handleAbort);
      const startOperation = (undoHistory: UndoHistory): T | Promise<T> => {
        signal?.removeEventListener('abort', handleAbort);
        signal?.throwIfAborted();
        return operation(undoHistory);
      };
      this.#mutex(() => this.#openUndoHistory(startOperation, signal)).then(resolve, reject);
    });
  }

  /** Like `withUndoHistory`, but includes the changes of running tools. `read` must not save the history. */
  readUndoHistory<T>(read: (undoHistory: UndoHistory) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.withUndoHistory(async (undoHistory) => {
      await undoHistory.purgeIgnoredContent();
      if (this.#activity)
        await undoHistory.previewWindow(this.#activity.toActivity(this.session.hasRunningJobs()));
      return read(undoHistory);
    }, signal);
  }

  /** Records a prompt as one turn. A turn that dsh starts without a prompt belongs to the previous prompt. */
  async recordPrompt<T>(prompt: string, run: () => Promise<T>): Promise<T> {
    // A subagent of an earlier turn may be running. Its window is reopened for the new turn.
    this.#turn = { id: newIdPrefix(), label: createLabel(prompt), startedAt: Date.now() };
    this.#prefetched = undefined;
    try {
      if (this.#activity) await this.#closeWindow();
      if (this.session.hasRunningJobs()) void this.#applyReport(undefined);
      return await run();
    } finally {
      await this.flush();
    }
  }

  /** Starts a new turn record, so that later changes by a subagent or by dsh are not attributed to the latest prompt. */
  endTurn(): void {
    this.#turn = { id: newIdPrefix(), label: 'background work', startedAt: Date.now() };
  }

  /** Records all changes that tools have made so far. Resolves immediately if no tool has run. */
  async flush(): Promise<void> {
    clearTimeout(this.#closeTimer);
    if (this.#activity) await this.#closeWindow();
    // The size check and the maintenance are not awaited. If they fail, the next turn retries them.
    if (this.#needsSizeCheck || this.#unrecordedEffects.size > 0) {
      this.#needsSizeCheck = false;
      this.withUndoHistory(async (undoHistory) => {
        await undoHistory.purgeIgnoredContent();
        await (await loadSnapshots()).enforceSizeLimit(undoHistory.store);
      }).catch(() => {});
    } else if (this.#hasMaintainedStores) return;
    this.#hasMaintainedStores = true;
    const { env } = this.session;
    if (existsSync(join(hnxHome(env), 'snapshots')))
      this.#mutex(async () => (await loadSnapshots()).maintainStores(env)).catch(() => {});
  }

  /** Handles a report from the plugin. A tool call that it announces is blocked until this resolves. */
  async handleToolsReport(report: ToolsReport, signal?: AbortSignal): Promise<void> {
    this.#areToolsRunning = report.running;
    if (report.hasTimedOut)
      this.#addFailure(this.#turn, new Error('hnx-tap was suspended or not responding'));
    clearTimeout(this.#closeTimer);
    await this.#applyReport(report, signal);
    this.#scheduleClose();
  }

  handleEvent(event: SessionEvent): void {
    if (event.type === 'turn_end' && !this.session.isPromptRunning()) void this.flush();
    else this.#handleCallEvent(event);
  }

  #handleCallEvent(event: SessionEvent): void {
    if (event.type === 'subagent') this.#handleCallEvent(event.event);
    else if (event.type === 'job_end') {
      this.#activity?.addJobTime(Date.now());
      this.#scheduleClose();
    } else if (event.type === 'tool_result' && !isReadingTool(event.call.name)) {
      const { status, input } = event.call;
      const isEscalated = getStringArgument(input, 'sandbox_permissions') === 'danger-full-access';
      this.#addEffects(this.#turn, status === 'completed' && isEscalated ? { gaps: [ESCALATION_GAP] } : {});
      if (!this.session.isTapConnected())
        this.#addEffects(this.#turn, { snapshotFailure: 'the tap was disconnected' });
    } else if (event.type === 'tool_call' && this.session.isTapConnected()) {
      const { name, input } = event.call;
      if (!isReadingTool(name)) this.#addEffects(this.#turn, {});
      // The model is still generating the call's arguments. Even a read-only tool triggers the slow first snapshot.
      const isWritingCall = input === undefined && needsSnapshot(name);
      if ((isWritingCall || !this.#hasTakenSnapshot) && !this.#areToolsRunning) this.#prefetchSnapshot();
    }
  }

  /** The caller holds the mutex. */
  async #openUndoHistory<T>(
    operation: (undoHistory: UndoHistory) => T | Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const { migrateLegacyStore, resolveWorkspace, SnapshotStore, UndoHistory } = await loadSnapshots();
    const { id, cwd, env } = this.session;
    const workspace = resolveWorkspace(cwd, env);
    await migrateLegacyStore(workspace, env);
    using store = await SnapshotStore.open(workspace, env, { signal, timeoutMs: SNAPSHOT_TIMEOUT_MS });
    const undoHistory = new UndoHistory(store, id);
    // A window that this recorder has not opened is from a process that was killed.
    if (!this.#activity) await undoHistory.closeWindow();
    for (const [turn, { endedAt, ...effects }] of this.#unrecordedEffects) {
      undoHistory.recordTurn(turn, effects, endedAt);
      this.#unrecordedEffects.delete(turn);
      this.#needsSizeCheck = true;
    }
    return await operation(undoHistory);
  }

  #addEffects(turn: TurnIdentity, effects: Partial<Turn>): void {
    this.#unrecordedEffects.set(turn, {
      ...effects,
      ...this.#unrecordedEffects.get(turn),
      endedAt: Date.now(),
    });
  }

  /** If snapshots are unavailable, no notice is emitted: the undo commands report the reason. */
  #addFailure(turn: TurnIdentity, error: unknown): void {
    this.#addEffects(turn, { snapshotFailure: getErrorMessage(error) });
    if (this.#notifiedTurn === turn || (error as Error).name === 'SnapshotsUnavailableError') return;
    this.#notifiedTurn = turn;
    this.session.emitNotice(`/undo will not cover all of this turn: ${getErrorMessage(error)}.`);
  }

  #prefetchSnapshot(): void {
    if (this.#isPrefetching || this.#activity || Date.now() < (this.#prefetched?.expiresAt ?? 0)) return;
    this.#isPrefetching = this.#hasTakenSnapshot = true;
    const turn = this.#turn;
    this.withUndoHistory(async (undoHistory) => {
      if (this.#activity) return;
      const snapshot = await undoHistory.takeSnapshot();
      // The history file keeps the store from being deleted, and lets `delete` find it.
      undoHistory.save();
      if (turn === this.#turn) this.#prefetched = { snapshot, expiresAt: Date.now() + PREFETCH_MAX_AGE_MS };
    })
      // A tool that needs the snapshot tries again, and reports the failure.
      .catch(() => {})
      .finally(() => (this.#isPrefetching = false));
  }

  /** Returns the prefetched snapshot, unless it had expired at `time` or one of `editedPaths` has changed since. */
  #takePrefetched(time: number, editedPaths: string[] = []): Snapshot | undefined {
    const { snapshot, expiresAt = 0 } = this.#prefetched ?? {};
    this.#prefetched = undefined;
    const isStale = (path: string): boolean =>
      (tryStat(path)?.ctimeMs ?? 0) >= (snapshot?.startedAt ?? 0) - CLOCK_MARGIN_MS;
    return time <= expiresAt && !editedPaths.some(isStale) ? snapshot : undefined;
  }

  /** Opens a window if a tool is running and none is open. Without a `report`, it opens one for a background job. */
  async #applyReport(report: ToolsReport | undefined, signal?: AbortSignal): Promise<void> {
    const [turn, receivedAt] = [this.#turn, Date.now()];
    let hasTimedOut = false;
    const applied = this.#mutex(async () => {
      const canWrite = !report || Boolean(report.canWriteAnywhere || report.editedPaths?.length);
      if (!this.#activity && report?.running !== false && !signal?.aborted)
        await this.#openUndoHistory(async (undoHistory) => {
          const snapshot =
            this.#takePrefetched(receivedAt, report?.editedPaths) ?? (await undoHistory.takeSnapshot());
          this.#hasTakenSnapshot = true;
          if (!hasTimedOut && !signal?.aborted) this.#openWindow(undoHistory, turn, snapshot, canWrite);
        });
      else if (this.#activity && canWrite && !this.#activity.canWrite)
        await this.#openUndoHistory((undoHistory) => undoHistory.markWindowWritable());
      if (canWrite) this.#activity?.markWritable();
      if (report) this.#activity?.addReport(report, receivedAt);
      return true;
    });
    try {
      hasTimedOut = !(await waitWithTimeout(SNAPSHOT_TIMEOUT_MS, applied));
      if (hasTimedOut) throw new Error(`the snapshot took more than ${SNAPSHOT_TIMEOUT_MS / 1000} s`);
    } catch (error) {
      this.#addFailure(turn, error);
    }
  }

  #openWindow(undoHistory: UndoHistory, turn: TurnIdentity, baseline: Snapshot, canWrite: boolean): void {
    undoHistory.openWindow(turn, baseline, canWrite);
    this.#activity = new ActivityLog(baseline.startedAt, canWrite);
    this.#needsSizeCheck = true;
  }

  #scheduleClose(): void {
    clearTimeout(this.#closeTimer);
    if (this.#areToolsRunning) return;
    const closeIfIdle = (): void => {
      // A background job can still write, so the window stays open until the job or the prompt ends.
      if (this.#activity && !(this.session.hasRunningJobs() && this.session.isPromptRunning()))
        void this.#closeWindow();
    };
    this.#closeTimer = setTimeout(closeIfIdle, CLOSE_DEBOUNCE_MS).unref();
  }

  async #closeWindow(): Promise<void> {
    const turn = this.#turn;
    try {
      await this.withUndoHistory(async (undoHistory) => {
        const activity = this.#activity;
        if (!activity) return;
        const snapshot = await undoHistory.closeWindow(activity.toActivity(this.session.hasRunningJobs()));
        this.#activity = undefined;
        // A tool that has been announced meanwhile can use this snapshot.
        this.#prefetched = snapshot && { snapshot, expiresAt: Date.now() };
        if (!activity.report.running) return;
        if (!snapshot) throw new Error('the snapshot between two tools failed');
        this.#openWindow(undoHistory, this.#turn, snapshot, activity.canWrite);
        (this.#activity as ActivityLog | undefined)?.addReport({ ...activity.report, edits: [] }, Date.now());
      });
    } catch (error) {
      this.#activity = undefined;
      this.#addFailure(turn, error);
    }
  }
}
