import { setImmediate as nextEventLoopTurn, setTimeout as sleep } from 'node:timers/promises';
import { sendSignal } from './process-identity.js';
import { getProcessTable, type ProcessRow } from './process-table.js';
import { ProcessSnapshot, type ProcessTree } from './process-tree.js';

const COMMAND_GRACE_MS = 1000;
const KILL_TIMEOUT_MS = 2000;
const MAX_POLL_INTERVAL_MS = 200;

function createSnapshotReader(): () => Promise<ProcessSnapshot> {
  let previousRead: Promise<unknown> = Promise.resolve();
  let queuedRead: Promise<ProcessSnapshot> | undefined;
  return () => {
    if (queuedRead) return queuedRead;
    queuedRead = previousRead
      .then(() => nextEventLoopTurn())
      .then(async () => {
        queuedRead = undefined;
        return new ProcessSnapshot(await getProcessTable().read());
      });
    // A failure is reported to the callers, and must not fail the next read.
    previousRead = queuedRead.catch(() => {});
    return queuedRead;
  };
}

/** Resolves with a read of the process table that starts after this call. Concurrent callers share one read. */
export const takeProcessSnapshot: () => Promise<ProcessSnapshot> = createSnapshotReader();

export interface TerminateOptions {
  /** dsh and its wrappers. They are signalled first, so that dsh can terminate its commands and log that. */
  agents: ProcessRow[];
  /** How long to wait for `agents` to exit before sending SIGTERM. */
  signalDelayMs?: number;
  /** The delay between SIGTERM to `agents` and signalling all members. */
  graceMs: number;
}

interface TerminationPhase {
  durationMs: number;
  signal?: NodeJS.Signals;
  /** The processes to signal and wait for. Defaults to all members. */
  targetPids?: Set<number>;
}

/** Terminates all members of `tree`, including those spawned during termination. Returns the survivors. */
export async function terminateTree(
  tree: ProcessTree,
  { agents, signalDelayMs = 0, graceMs }: TerminateOptions,
): Promise<ProcessRow[]> {
  const targetPids = new Set(agents.map(({ pid }) => pid));
  const phases: TerminationPhase[] = [
    { durationMs: signalDelayMs, targetPids },
    { durationMs: graceMs, targetPids, signal: 'SIGTERM' },
    { durationMs: COMMAND_GRACE_MS, signal: 'SIGTERM' },
    { durationMs: KILL_TIMEOUT_MS, signal: 'SIGKILL' },
  ];
  const listMembers = async (): Promise<ProcessRow[]> =>
    tree.listMembers(await takeProcessSnapshot()).filter(({ pid }) => pid !== process.pid);
  const sentSignals = new Map<number, NodeJS.Signals>();
  let members = await listMembers();
  for (const { durationMs, signal, targetPids } of phases) {
    const deadline = performance.now() + durationMs;
    for (let intervalMs = 5; performance.now() < deadline; intervalMs *= 2) {
      const targets = members.filter(({ pid }) => targetPids?.has(pid) ?? true);
      if (targets.length === 0) break;
      for (const { pid } of targets) {
        if (!signal || sentSignals.get(pid) === signal) continue;
        sentSignals.set(pid, signal);
        sendSignal(pid, signal);
      }
      await sleep(Math.min(intervalMs, MAX_POLL_INTERVAL_MS));
      members = await listMembers();
    }
  }
  return members;
}
