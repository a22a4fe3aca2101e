import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setImmediate as nextEventLoopTurn } from 'node:timers/promises';

const DRAIN_TIMEOUT_MS = 500;
const MAX_BUSY_MS = 4;

/** Resolves with the result of `promise`, or with `undefined` after `timeoutMs`. Leaves no timer pending. */
export async function waitWithTimeout<T>(timeoutMs: number, promise: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<undefined>((resolve) => (timer = setTimeout(resolve, timeoutMs, undefined)));
  try {
    return await Promise.race([promise, timeout]);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Emits the remaining output of an exited process, and destroys `stream` even if another process keeps the pipe open.
 */
export async function drainStream(stream: Readable): Promise<void> {
  // The remaining data fits in the pipe buffer, so it is safe to resume a paused reader.
  stream.resume();
  // A broken pipe has no more data.
  await waitWithTimeout(
    DRAIN_TIMEOUT_MS,
    finished(stream, { writable: false }).catch(() => {}),
  );
  // On a busy event loop, the timer can fire before the pending read.
  await nextEventLoopTurn();
  while (stream.read() !== null);
  stream.destroy();
}

/**
 * Returns a function that yields to the event loop once `MAX_BUSY_MS` has elapsed, so that streaming is not blocked.
 */
export function createYielder(): () => Promise<void> | undefined {
  let lastYieldAt = performance.now();
  return () => {
    if (performance.now() - lastYieldAt < MAX_BUSY_MS) return undefined;
    return nextEventLoopTurn().then(() => {
      lastYieldAt = performance.now();
    });
  };
}

/** Calls `visit` for each item in order, and yields to the event loop every `MAX_BUSY_MS`. */
export async function forEachYielding<T>(items: Iterable<T>, visit: (item: T) => unknown): Promise<void> {
  const yieldIfDue = createYielder();
  for (const item of items) {
    const result = visit(item);
    if (result instanceof Promise) await result;
    const yielded = yieldIfDue();
    if (yielded) await yielded;
  }
}
