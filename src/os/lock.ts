/** An exclusive inter-process lock. SQLite uses a kernel file lock, which is released when its owner exits. */
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';

const POLL_INTERVAL_MS = 15;
const DEFAULT_TIMEOUT_MS = 60_000;
const SQLITE_BUSY = 5;

/** Returns `undefined` if the lock is held. The file at `path` stays empty, and must not be deleted while in use. */
export function tryAcquireLock(path: string): Disposable | undefined {
  using cleanup = new DisposableStack();
  try {
    cleanup.use(new DatabaseSync(path)).exec('PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE');
    return cleanup.move();
  } catch (error) {
    if ((error as { errcode?: number }).errcode === SQLITE_BUSY) return undefined;
    throw new Error(`cannot lock ${path}: ${(error as Error).message}`, { cause: error });
  }
}

/** Waits for the lock. Rejects after `timeoutMs`, or when `signal` aborts. */
export async function acquireLock(
  path: string,
  { signal, timeoutMs = DEFAULT_TIMEOUT_MS }: { signal?: AbortSignal; timeoutMs?: number } = {},
): Promise<Disposable> {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline;) {
    const lock = tryAcquireLock(path);
    if (lock) return lock;
    await sleep(POLL_INTERVAL_MS, undefined, { signal });
  }
  throw new Error(`another hnx-tap process has held ${path} for ${timeoutMs / 1000} s`);
}
