import type { SharingOptions } from '../daemon/connect.js';

/** Returns the policy that `--daemon`, `--no-daemon`, `--detach` or `HNX_NO_DAEMON` selects, or `defaultPolicy`. */
export function getDaemonPolicy(
  { daemon, detach }: { daemon?: boolean; detach?: boolean },
  defaultPolicy: 'use' | 'start',
): SharingOptions['daemon'] {
  if (detach) return 'require';
  if (daemon !== undefined) return daemon ? 'start' : 'never';
  return process.env.HNX_NO_DAEMON?.trim() === '1' ? 'never' : defaultPolicy;
}
