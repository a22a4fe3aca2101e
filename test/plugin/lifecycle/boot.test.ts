import { performance } from 'node:perf_hooks';
import { setImmediate as nextTick, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { trackBoot } from '../../../src/plugin/lifecycle/boot.js';
import { MAX_BOOT_WAIT_MS } from '../../../src/transport/boot-wait.js';

// Longer than the interval at which a wait reads the clock.
const POLL_DELAY_MS = 250;

/** Starts a boot on a fake clock, with one request that waits for it. */
function startBoot() {
  const clock = { now: 0, idle: 0 };
  const spies = [
    vi.spyOn(performance, 'now').mockImplementation(() => clock.now),
    vi
      .spyOn(performance, 'eventLoopUtilization')
      .mockImplementation(() => ({ idle: clock.idle, active: 0, utilization: 0 })),
  ];
  onTestFinished(() => {
    for (const spy of spies) spy.mockRestore();
  });
  const loading = Promise.withResolvers<void>();
  const finishing = Promise.withResolvers<void>();
  const boot = trackBoot(loading.promise, () => finishing.promise);
  const result = boot.waitUnlessStalled();
  const peekResult = () => Promise.race([result, sleep(POLL_DELAY_MS, 'pending')]);
  return { clock, loading, finishing, boot, result, peekResult };
}

describe('a request during the boot', () => {
  it('waits while dsh is busy loading its plugins', async () => {
    const { clock, loading, finishing, result, peekResult } = startBoot();
    Object.assign(clock, { now: 30_000, idle: 1900 });
    expect(await peekResult()).toBe('pending');
    loading.resolve();
    finishing.resolve();
    expect(await result).toBe(true);
  });

  it('stops waiting for a plugin after 2 s of idle time, and a later request sees the finished boot', async () => {
    const { clock, loading, finishing, boot, result } = startBoot();
    Object.assign(clock, { now: 2000, idle: 2000 });
    expect(await result).toBe(false);
    loading.resolve();
    finishing.resolve();
    expect(await boot.waitUnlessStalled()).toBe(true);
  });

  it('waits for the settings import even if dsh is idle, and continues if the import fails', async () => {
    const { clock, loading, finishing, result, peekResult } = startBoot();
    loading.resolve();
    await nextTick();
    Object.assign(clock, { now: 30_000, idle: 30_000 });
    expect(await peekResult()).toBe('pending');
    finishing.reject(new Error('the import failed'));
    expect(await result).toBe(true);
  });

  it('stops waiting at MAX_BOOT_WAIT_MS for a plugin that keeps dsh busy', async () => {
    const { clock, result } = startBoot();
    clock.now = MAX_BOOT_WAIT_MS;
    expect(await result).toBe(false);
  });
});
