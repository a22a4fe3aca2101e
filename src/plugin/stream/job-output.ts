/** Streams the output of jobs. From 0.2 on, dsh runs each command as a job. */

import { tryOrUndefined } from '../../os/try.js';
import type { Context, Session } from '../dsh.js';
import { overrideMethod } from '../override.js';
import { OutputReader } from './output-reader.js';

const POLL_INTERVAL_MS = 50;
/** The capacity of each job's token bucket. When the bucket is empty, only the newest output is sent. */
const BURST_BYTES = 1024 * 1024;
const REFILL_BYTES_PER_MS = 128;
const MIN_READ_BYTES = 1024;
const MIN_LAST_READ_BYTES = 16 * 1024;

export interface OutputSink {
  /** While this is true, the output is not read and stays buffered in dsh. */
  isBehind(session: Session): boolean;
  send(session: Session, jobId: string, text: string, isLast: boolean): void;
}

/** Returns a rate-limited function that reads the job's new output. */
function createThrottledReader(readers: OutputReader[]): (isLast: boolean) => string {
  let availableBytes = BURST_BYTES;
  let lastReadTime = performance.now();
  let isAtLineStart = true;
  return (isLast) => {
    const now = performance.now();
    availableBytes = Math.min(
      BURST_BYTES,
      availableBytes + Math.floor((now - lastReadTime) * REFILL_BYTES_PER_MS),
    );
    lastReadTime = now;
    let output = '';
    for (const reader of readers) {
      const limit = Math.max(availableBytes, isLast ? MIN_LAST_READ_BYTES : MIN_READ_BYTES);
      const { text, skippedBytes } = reader.read(limit, isLast);
      availableBytes = Math.max(0, availableBytes - Buffer.byteLength(text));
      if (skippedBytes > 0) output += `${isAtLineStart ? '' : '\n'}[… ${skippedBytes} bytes not shown]\n`;
      output += text;
      if (output) isAtLineStart = output.endsWith('\n');
    }
    return output;
  };
}

/** Call this before the log is forwarded, so that a job's last output precedes its `job/settled`. */
export function watchJobOutput(ctx: Context, sink: OutputSink): void {
  const finalizers = new Map<string, () => void>();

  function watchJob(jobId: string, session: Session, readers: OutputReader[]): void {
    const readOutput = createThrottledReader(readers);
    const pollOutput = (): void => {
      const text = !sink.isBehind(session) && readOutput(false);
      if (text) sink.send(session, jobId, text, false);
    };
    const timer = setInterval(tryOrUndefined, POLL_INTERVAL_MS, pollOutput).unref();
    finalizers.set(jobId, () => {
      clearInterval(timer);
      finalizers.delete(jobId);
      sink.send(session, jobId, readOutput(true), true);
    });
    sink.send(session, jobId, '', false);
  }

  // The output from `jobs.readAt` has split multibyte characters, and lacks the start of each burst.
  overrideMethod(ctx, 'jobs', 'start', (jobs, start, spec) => {
    const jobId = start.call(jobs, spec);
    tryOrUndefined(() => {
      const session = spec.toolCall && ctx.get('agents')?.get(spec.owner ?? '')?.session;
      const readers = spec.output?.map((source) => new OutputReader(source));
      if (session && readers?.length) watchJob(jobId, session, readers);
    });
    return jobId;
  });
  ctx.on('session/event', (_session, event) => {
    if (event?.type === 'job/settled')
      tryOrUndefined(() => finalizers.get((event.data as { jobId: string }).jobId)?.());
  });
  ctx.effect(() => () => {
    for (const finalize of finalizers.values()) tryOrUndefined(finalize);
  });
}
