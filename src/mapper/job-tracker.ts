import type { Emit, ToolCall } from './events.js';
import type { LogData } from './log-data.js';
import { getOutputTail } from './output-tail.js';

const MAX_RETAINED_CHARS = 16_000;

export interface BackgroundJob {
  jobId: string;
  /** `call.output` is the job's current output. */
  call: ToolCall;
}

type JobExit = Pick<ToolCall, 'status' | 'exitCode' | 'signal'>;

/** Since 0.2, dsh runs every command as a job. A job that is still running at its call's result is a background job. */
type Job = {
  toolCallId: string;
  /** Set if the tap streams the job's output. `isComplete` is true after the last chunk. */
  liveOutput?: { tail: string; isComplete: boolean };
} & ({ state: 'foreground'; exit?: JobExit } | { state: 'background'; call: ToolCall });

/** The note for the model that dsh appends to the output. It is obsolete when the job ends. */
const STILL_RUNNING_PATTERN = /\n?\[still running after [^\n]*\n[^\n]*$/;

function parseJobExit({ status, detail = '' }: LogData['job/settled']): JobExit {
  const [, code] = /exit code: (-?\d+)/.exec(detail) ?? [];
  const [, signal] = /signal: (\w+)/.exec(detail) ?? [];
  return {
    status: status === 'completed' ? 'completed' : 'failed',
    ...(code && { exitCode: Number(code) }),
    ...(signal && { signal }),
  };
}

/** dsh reports a command as completed regardless of its exit code. */
export const applyExitStatus = (call: ToolCall): ToolCall =>
  call.exitCode || call.signal ? { ...call, status: 'failed' } : call;

/** Tracks the jobs that tool calls start, so that a call reports its job's actual exit status. */
export class JobTracker {
  readonly #jobsById = new Map<string, Job>();

  constructor(private readonly emit: Emit) {}

  /** The calls whose jobs are running in the background. */
  get running(): ToolCall[] {
    return this.background.map(({ call }) => call);
  }

  get background(): BackgroundJob[] {
    return [...this.#jobsById].flatMap(([jobId, job]) =>
      job.state === 'background' ? { jobId, call: job.call } : [],
    );
  }

  output(jobId: string, text: string, isLast: boolean): void {
    const job = this.#jobsById.get(jobId);
    if (!job) return;
    job.liveOutput = {
      tail: getOutputTail((job.liveOutput?.tail ?? '') + text, MAX_RETAINED_CHARS),
      isComplete: isLast,
    };
    if (job.state === 'background') job.call = { ...job.call, output: job.liveOutput.tail };
    if (text) this.emit({ type: 'tool_output', callId: job.toolCallId, text });
  }

  register(jobId: string, toolCallId: string): void {
    this.#jobsById.set(jobId, { toolCallId, state: 'foreground' });
  }

  /** Returns the finished `call`, updated with the state of its job. */
  result(call: ToolCall): ToolCall {
    const [jobId, job] = this.#jobsById.entries().find(([, { toolCallId }]) => toolCallId === call.id) ?? [];
    if (jobId === undefined || job?.state !== 'foreground') return call;
    this.#jobsById.delete(jobId);
    if (call.status === 'failed' || job.exit) this.#emitMissingOutput(job, call);
    if (call.status === 'failed') return call;
    // The tool's view parses the exit code from the output, and defaults to 0.
    const { exitCode: _inferredExitCode, ...rest } = call;
    const output = job.liveOutput?.tail ?? call.output?.replace(STILL_RUNNING_PATTERN, '');
    // The result of a call with `run_in_background` has only a start message, and not the output.
    const startsInBackground = (call.input as { run_in_background?: unknown })?.run_in_background === true;
    if (job.exit) return { ...rest, ...job.exit, ...(startsInBackground && { output }) };
    const runningCall: ToolCall = { ...rest, output, background: 'running' };
    this.#jobsById.set(jobId, {
      toolCallId: call.id,
      liveOutput: job.liveOutput,
      state: 'background',
      call: runningCall,
    });
    return runningCall;
  }

  settle(data: LogData['job/settled']): void {
    const job = this.#jobsById.get(data.jobId);
    if (job?.state === 'foreground') job.exit = parseJobExit(data);
    else if (job) this.#endJob(data.jobId, { ...job.call, ...parseJobExit(data), background: 'ended' });
  }

  /** Marks the background jobs as `lost`, except those of `runningCalls`. */
  abandon(runningCalls: ToolCall[] = []): void {
    for (const [jobId, job] of this.#jobsById) {
      if (job.state === 'background' && !runningCalls.some(({ id }) => id === job.toolCallId))
        this.#endJob(jobId, { ...job.call, status: 'failed', background: 'lost' });
    }
  }

  /** A client that has received live output ignores the result's `output`. This emits the error or the missing part. */
  #emitMissingOutput({ liveOutput, toolCallId }: Job, { status, output = '' }: ToolCall): void {
    if (!liveOutput?.tail || (liveOutput.isComplete && status !== 'failed')) return;
    const separator = liveOutput.tail.endsWith('\n') ? '' : '\n';
    let text = `${separator}[The live output was interrupted. The complete result follows.]\n${output}`;
    if (status === 'failed') text = `${separator}${output}\n`;
    else if (`${output}\n`.startsWith(liveOutput.tail)) text = output.slice(liveOutput.tail.length);
    if (text) this.emit({ type: 'tool_output', callId: toolCallId, text });
  }

  #endJob(jobId: string, call: ToolCall): void {
    if (call.background === 'ended' && this.#jobsById.get(jobId)?.liveOutput?.isComplete === false)
      this.output(jobId, '\n[The rest of the output was not received.]\n', true);
    this.#jobsById.delete(jobId);
    this.emit({ type: 'job_end', call: applyExitStatus(call) });
  }
}
