export type WaitResult<T> = { kind: 'done'; value: T } | { kind: 'timeout' } | { kind: 'aborted' };

/** Waits until `task` settles, `timeoutMs` elapses or `signal` aborts. Does not cancel `task`. */
export function waitWithTimeout<T>(
  task: Promise<T>,
  timeoutMs?: number,
  signal?: AbortSignal,
): Promise<WaitResult<T>> {
  const { promise, resolve, reject } = Promise.withResolvers<WaitResult<T>>();
  task.then((value) => resolve({ kind: 'done', value }), reject);
  const timer = timeoutMs === undefined ? undefined : setTimeout(resolve, timeoutMs, { kind: 'timeout' });
  const onAbort = (): void => resolve({ kind: 'aborted' });
  if (signal?.aborted) onAbort();
  signal?.addEventListener('abort', onAbort);
  return promise.finally(() => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', onAbort);
  });
}
