import type { ToolView } from '../transport/records.js';
import type { Emit, ToolCall } from './events.js';
import { applyExitStatus, JobTracker } from './job-tracker.js';
import {
  getStringArgument,
  type SessionDirectories,
  type ToolOutcome,
  toFinishedCall,
  toStartedCall,
} from './tool-presentation.js';

export type Reporter = 'log' | 'wire';

/**
 * The counters for one of dsh's call ids. Some models reuse ids in each request, so the nth start or result in the log
 * is matched with the nth over ACP (`wire`).
 */
interface CallCounters {
  /** The number of tool calls that have had this id. */
  callCount: number;
  starts: Record<Reporter, number>;
  results: Record<Reporter, number>;
  /** The `ToolCall.id` of the latest start. */
  lastId?: string;
}

const MAX_TRACKED_IDS = 4096;

const getMaxCount = ({ log, wire }: Record<Reporter, number>): number => Math.max(log, wire);

const hasStarted = (key: string): boolean => !key.startsWith('0 ');

/** Emits one `ToolCall` for each call, although both the log and dsh's ACP server report it. */
export class ToolCallTracker {
  readonly jobs: JobTracker;
  readonly folders: SessionDirectories;
  /** A call that requests a different sandbox mode requires approval. */
  sandboxMode: string | undefined;
  readonly #countersById = new Map<string, CallCounters>();
  /** Keyed by the start count and dsh's call id. The count is 0 for a call that has not started. */
  readonly #openCalls = new Map<string, ToolCall>();

  constructor(
    private readonly emit: Emit,
    cwd: string,
  ) {
    this.jobs = new JobTracker(emit);
    this.folders = { root: cwd, current: cwd };
  }

  /** Returns the open tool call for dsh's `callId`. */
  get(callId: string): ToolCall | undefined {
    return this.#openCalls.get(this.#getLatestKey(callId));
  }

  /** Returns the `ToolCall.id` of the latest call with dsh's `callId`. */
  idOf(callId: string): string {
    return this.#getCounters(callId).lastId ?? callId;
  }

  /** The calls that have started, and either run or wait for approval. */
  get running(): ToolCall[] {
    return [...this.#openCalls].flatMap(([key, call]) => (hasStarted(key) ? call : []));
  }

  /** A call is `pending` from the request for approval until it is allowed. */
  setStatus(callId: string, status: 'pending' | 'in_progress'): void {
    const call = this.get(callId);
    if (call && call.status !== status) this.#publishCall(this.#getLatestKey(callId), { ...call, status });
  }

  /** Prevents a new call from getting `id`, which the client already has from a history. */
  reserve(id: string): void {
    const [, callId = id, count = 1] = /^(.*)~(\d+)$/s.exec(id) ?? [];
    const counters = this.#getCounters(callId);
    counters.callCount = Math.max(counters.callCount, Number(count));
  }

  /** True if the log has already reported the call or the result that ACP reports next. */
  knows(callId: string, reportKind: 'call' | 'result'): boolean {
    const { starts, results } = this.#getCounters(callId);
    return reportKind === 'call' ? starts.log > starts.wire : results.log > results.wire;
  }

  announce(callId: string, name: string): void {
    const { starts } = this.#getCounters(callId);
    const key = `0 ${callId}`;
    if (starts.log >= starts.wire && !this.#openCalls.has(key))
      this.#publishCall(key, this.#createCall(callId, name));
  }

  /** Without `details`, the start is counted but not emitted. */
  start(source: Reporter, callId: string, details?: { name: string; input: unknown; view?: ToolView }): void {
    const counters = this.#getCounters(callId);
    const isNew = counters.starts[source] === getMaxCount(counters.starts);
    const key = `${++counters.starts[source]} ${callId}`;
    if (!details) return;
    // The second report of a call adds information only if it has the tool's view.
    let call = details.view && this.#openCalls.get(key);
    if (isNew) {
      call = this.#openCalls.get(`0 ${callId}`) ?? this.#createCall(callId, details.name);
      this.#openCalls.delete(`0 ${callId}`);
      counters.lastId = call.id;
    }
    if (!call) return;
    this.folders.current = details.view?.directory ?? this.folders.current;
    const startedCall = toStartedCall(call, details.input, details.view, this.folders);
    // dsh requests approval after it logs the start, and the call must not appear as running in between.
    const requestedMode = getStringArgument(details.input, 'sandbox_permissions');
    const needsApproval =
      source === 'log' && requestedMode !== undefined && requestedMode !== this.sandboxMode;
    this.#publishCall(key, needsApproval ? { ...startedCall, status: 'pending' } : startedCall);
  }

  finish(source: Reporter, callId: string, outcome: ToolOutcome, view?: ToolView): void {
    const { starts, results } = this.#getCounters(callId);
    if (results[source] === starts[source]) {
      // ACP repeats a result when dsh prunes it. A result from the log has no start if the tap connected late.
      if (source === 'wire' || starts.log >= starts.wire) return;
      starts.log++;
    }
    const key = `${++results[source]} ${callId}`;
    const call = this.#openCalls.get(key);
    if (call) this.#closeCall(key, toFinishedCall(call, outcome, view, this.folders.current));
  }

  /** Fails the open calls in `scope`, which can no longer get a result. */
  abandon(scope: 'unstarted' | 'all', reason: string): void {
    for (const [key, call] of this.#openCalls) {
      if (scope === 'all' || !hasStarted(key))
        this.#closeCall(key, { ...call, status: 'failed', output: reason });
    }
  }

  #getLatestKey(callId: string): string {
    return `${getMaxCount(this.#getCounters(callId).starts)} ${callId}`;
  }

  #getCounters(callId: string): CallCounters {
    let counters = this.#countersById.get(callId);
    if (!counters) {
      counters = { callCount: 0, starts: { log: 0, wire: 0 }, results: { log: 0, wire: 0 } };
      this.#countersById.set(callId, counters);
      if (this.#countersById.size > MAX_TRACKED_IDS)
        this.#countersById.delete(this.#countersById.keys().next().value as string);
    }
    return counters;
  }

  #createCall(callId: string, name: string): ToolCall {
    const count = ++this.#getCounters(callId).callCount;
    return {
      id: count === 1 ? callId : `${callId}~${count}`,
      name,
      title: name,
      kind: 'other',
      status: 'pending',
    };
  }

  #publishCall(key: string, call: ToolCall): void {
    this.#openCalls.set(key, call);
    this.emit({ type: 'tool_call', call });
  }

  #closeCall(key: string, call: ToolCall): void {
    this.#openCalls.delete(key);
    this.emit({ type: 'tool_result', call: applyExitStatus(this.jobs.result(call)) });
  }
}
