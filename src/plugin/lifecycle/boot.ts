import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_BOOT_WAIT_MS } from '../../transport/boot-wait.js';

const MAX_IDLE_MS = 2000;
const POLL_INTERVAL_MS = 100;

export interface Boot {
  /** Resolves when dsh has booted. It stays pending while a user's plugin is loading. */
  finished: Promise<void>;
  /** Resolves to true when dsh has booted, or to false if the boot has stalled. */
  waitUnlessStalled(): Promise<boolean>;
}

const getIdleMs = (): number => performance.eventLoopUtilization().idle;

/**
 * Tracks a boot in two phases: dsh loads its plugins until `pluginsLoaded` resolves, and then `finishBoot` runs.
 *
 * A user's plugin may never finish loading, and must not block a session. Elapsed time cannot distinguish it from a
 * slow machine, but the event loop can: a dsh that is booting is busy, and one that waits for a plugin is idle. So the
 * first phase counts as stalled after `MAX_IDLE_MS` of idle time. `MAX_BOOT_WAIT_MS` bounds both phases.
 */
export function trackBoot(pluginsLoaded: Promise<void>, finishBoot: () => Promise<void>): Boot {
  const deadline = performance.now() + MAX_BOOT_WAIT_MS;
  let phase: 'loading' | 'finishing' | 'finished' = 'loading';
  const finished = pluginsLoaded
    .then(() => {
      phase = 'finishing';
      return finishBoot();
    })
    // dsh reports a failed boot itself, and it works without the features that `finishBoot` adds.
    .catch(() => {})
    .then(() => {
      phase = 'finished';
    });

  async function waitUnlessStalled(): Promise<boolean> {
    const idleLimitMs = getIdleMs() + MAX_IDLE_MS;
    while (phase !== 'finished') {
      if (performance.now() >= deadline || (phase === 'loading' && getIdleMs() >= idleLimitMs)) return false;
      await Promise.race([finished, sleep(POLL_INTERVAL_MS, undefined, { ref: false })]);
    }
    return true;
  }
  return { finished, waitUnlessStalled };
}
