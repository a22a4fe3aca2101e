import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { acquireLock, tryAcquireLock } from '../../src/os/lock.js';

function createLockPath() {
  const { home, remove } = createHome();
  onTestFinished(remove);
  return join(home, 'lock');
}

it('is exclusive within a process, and a waiter can time out or abort', async () => {
  const path = createLockPath();
  const lock = await acquireLock(path);
  expect(tryAcquireLock(path)).toBeUndefined();
  await expect(acquireLock(path, { timeoutMs: 30 })).rejects.toThrow(`has held ${path} for 0.03 s`);
  await expect(acquireLock(path, { signal: AbortSignal.abort() })).rejects.toThrow('aborted');
  const pendingLock = acquireLock(path);
  lock[Symbol.dispose]();
  using _successor = await pendingLock;
  // A second release by the former owner must not release its successor's lock.
  lock[Symbol.dispose]();
  expect(tryAcquireLock(path)).toBeUndefined();
});

it('stays locked while its owner is suspended, and is released when the owner is killed', async () => {
  const path = createLockPath();
  const script = `
    const { acquireLock } = await import(${JSON.stringify(new URL('../../src/os/lock.ts', import.meta.url))});
    globalThis.lock = await acquireLock(process.argv[1]);
    console.log('locked');
    process.stdin.resume();`;
  const owner = spawn(process.execPath, ['--input-type=module', '-e', script, path]);
  onTestFinished(() => owner.kill('SIGKILL'));
  await once(owner.stdout, 'data');
  owner.kill('SIGSTOP');
  expect(tryAcquireLock(path)).toBeUndefined();
  owner.kill('SIGKILL');
  await once(owner, 'exit');
  using lock = tryAcquireLock(path);
  expect(lock).toBeDefined();
});

it('fails immediately if the file cannot be created', async () => {
  const path = join(createLockPath(), 'missing', 'lock');
  await expect(acquireLock(path)).rejects.toThrow(`cannot lock ${path}`);
});
