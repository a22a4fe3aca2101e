import { readlinkSync } from 'node:fs';
import { getProcessTable, type ProcessRow } from './process-table.js';
import { tryOrUndefined } from './try.js';

/** Identifies a process despite pid reuse. The keys are stored in process records and task records. */
export type ProcessIdentity =
  { pid: number; stamp: string } | { pid: number; startedFrom: number; startedUntil: number };

// `ps` truncates a start time to seconds, and Windows uses a coarser clock than Node.
const START_MARGIN_BEFORE_MS = 2000;
const START_MARGIN_AFTER_MS = 50;

/**
 * Identifies the running process `pid`, which started after `notBefore`. Outside Linux, reading a start time requires a
 * subprocess, so the identity is a time range: a process that reuses the pid starts after that range.
 */
export function identifyProcess(pid: number, notBefore = 0): ProcessIdentity {
  const stamp = process.platform === 'linux' ? getProcessTable().readSync([pid])[0]?.stamp : undefined;
  if (stamp) return { pid, stamp };
  const startedUntil = Date.now() + START_MARGIN_AFTER_MS;
  return { pid, startedFrom: notBefore - START_MARGIN_BEFORE_MS, startedUntil };
}

export function toProcessIdentity({ pid, stamp, startedAt }: ProcessRow): ProcessIdentity {
  return stamp ? { pid, stamp } : { pid, startedFrom: startedAt, startedUntil: startedAt };
}

export function isSameProcess(identity: ProcessIdentity, row: ProcessRow | undefined): row is ProcessRow {
  if (row?.pid !== identity.pid) return false;
  if ('stamp' in identity) return row.stamp === identity.stamp;
  return row.startedAt >= identity.startedFrom && row.startedAt <= identity.startedUntil;
}

/** False proves that the process has exited. True can also mean a zombie or a reused pid. */
export function isPidInUse(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

/** Like `isPidInUse`, but false for a zombie on Linux. A container's init may never reap a killed daemon. */
export function mayBeRunning(pid: number): boolean {
  if (!isPidInUse(pid)) return false;
  return pid === process.pid || process.platform !== 'linux' || getProcessTable().readSync([pid]).length > 0;
}

/** Passes the owner's pid namespace to dsh. */
export const PID_NAMESPACE_VARIABLE = 'HNX_PID_SPACE';

/** Empty outside Linux. A container that shares the home directory has a different pid namespace. */
export const getPidNamespace = (): string => tryOrUndefined(() => readlinkSync('/proc/self/ns/pid')) ?? '';

/** Signals a process, or a group if `pid` is negative. Ignores a target that has exited or belongs to another user. */
export const sendSignal = (pid: number, signal: NodeJS.Signals): void =>
  void tryOrUndefined(() => process.kill(pid, signal));
