import { readIntegerVariable } from '../dsh/launch-config.js';
import type { RegistryLimits } from '../session/host/session-registry.js';
import type { PoolLimits } from './pool.js';

export const REPLAY_CHARS = 4 * 1024 * 1024;
const MINUTE_MS = 60_000;

export interface DaemonLimits extends RegistryLimits, PoolLimits {
  /** How long an unused daemon runs before it exits. */
  idleTimeoutMs: number;
}

/** docs/reference/daemon.md lists the variables. */
export function readDaemonLimits(env: NodeJS.ProcessEnv): DaemonLimits {
  const readSetting = (name: string, defaultValue: number): number =>
    readIntegerVariable(env, `HNX_DAEMON_${name}`, defaultValue);
  return {
    graceMs: readSetting('GRACE_MS', 15_000),
    idleMs: readSetting('IDLE_MS', 10 * MINUTE_MS),
    detachedIdleMs: readSetting('DETACHED_MS', 60 * MINUTE_MS),
    idleTimeoutMs: readSetting('LINGER_MS', 5 * MINUTE_MS),
    idleProcessTimeoutMs: readSetting('SPARE_MS', 30 * MINUTE_MS),
    maxGrowthBytes: readSetting('GROWTH_MB', 512) * 2 ** 20,
    maxProcesses: readSetting('MAX_PROCESSES', 16),
    maxSessions: readSetting('MAX_SESSIONS', 256),
    maxReplayChars: REPLAY_CHARS,
  };
}
