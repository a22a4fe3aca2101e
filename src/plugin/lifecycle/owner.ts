import {
  getPidNamespace,
  isPidInUse,
  PID_NAMESPACE_VARIABLE,
  sendSignal,
  toProcessIdentity,
} from '../../os/process-identity.js';
import { getProcessTable, type ProcessRow } from '../../os/process-table.js';
import {
  ProcessSnapshot,
  ProcessTree,
  SHUTDOWN_REQUEST_INTERVAL_MS,
  TREE_VARIABLE,
} from '../../os/process-tree.js';
import { tryOrUndefined } from '../../os/try.js';

const POLL_INTERVAL_MS = 250;
// Only the process table reveals a zombie or a reused pid. Reading it takes a file read, `ps` or PowerShell.
const POLLS_PER_LOOKUP: Partial<Record<NodeJS.Platform, number>> = { linux: 1, win32: 240 };
const DEFAULT_POLLS_PER_LOOKUP = 12;
// dsh's own shutdown timeout is 5 s.
const SHUTDOWN_TIMEOUT_MS = 6000;

/** The owner started before this process, so a later start time means that `ownerPid` has been reused. */
function isOwnerAbsent(rows: ProcessRow[], ownerPid: number): boolean {
  const [owner, self] = [ownerPid, process.pid].map((pid) => rows.find((row) => row.pid === pid));
  return self !== undefined && (!owner || owner.startedAt > self.startedAt);
}

/** Records this process's descendants now, and kills those that are still running when it exits. */
function killCommandsAtExit(ownerPid: number): void {
  const processSnapshot = new ProcessSnapshot(getProcessTable().readSync());
  const self = processSnapshot.byPid.get(process.pid);
  if (!self) return;
  const treeMarker = process.env[TREE_VARIABLE]
    ?.split(',')
    .findLast((marker) => marker.startsWith(`${ownerPid}-`));
  const tree = new ProcessTree(treeMarker).add(toProcessIdentity(self));
  tree.listMembers(processSnapshot);
  process.once('exit', () =>
    tryOrUndefined(() => {
      for (const { pid } of tree.listMembers(new ProcessSnapshot(getProcessTable().readSync()))) {
        if (pid !== process.pid) sendSignal(pid, 'SIGKILL');
      }
    }),
  );
}

function shutDown(): void {
  // dsh flushes its log in this handler. A real signal would skip it on Windows.
  if (!process.emit('SIGTERM', 'SIGTERM')) process.exit(1);
}

/** Terminates this process and its descendants when `ownerPid` exits. Returns a function that stops watching. */
export function watchOwner(ownerPid: number): () => void {
  if (!Number.isInteger(ownerPid) || ownerPid <= 0 || ownerPid === process.pid) return () => {};
  // In another pid namespace, such as a container's, dsh cannot see its owner.
  if ((process.env[PID_NAMESPACE_VARIABLE] ?? getPidNamespace()) !== getPidNamespace()) return () => {};
  const pids = [ownerPid, process.pid];
  // POSIX reparents an orphan immediately, so a direct child does not need the process table.
  const isChild = process.platform !== 'win32' && process.ppid === ownerPid;
  const hasOwnerExited = (): boolean => (isChild ? process.ppid !== ownerPid : !isPidInUse(ownerPid));
  let isWatching = true;
  let pollCount = 0;
  let shutdownTimer: NodeJS.Timeout | undefined;

  function stopWatching(): boolean {
    const wasWatching = isWatching;
    isWatching = false;
    clearInterval(timer);
    clearTimeout(shutdownTimer);
    return wasWatching;
  }

  async function pollOwner(): Promise<void> {
    const shouldReadTable =
      !isChild && ++pollCount % (POLLS_PER_LOOKUP[process.platform] ?? DEFAULT_POLLS_PER_LOOKUP) === 0;
    const hasExited =
      hasOwnerExited() || (shouldReadTable && isOwnerAbsent(await getProcessTable().read(pids), ownerPid));
    if (!hasExited || !stopWatching()) return;
    tryOrUndefined(() => killCommandsAtExit(ownerPid));
    shutdownTimer = setTimeout(() => tryOrUndefined(shutDown), SHUTDOWN_REQUEST_INTERVAL_MS).unref();
    setTimeout(() => process.exit(1), SHUTDOWN_REQUEST_INTERVAL_MS + SHUTDOWN_TIMEOUT_MS).unref();
  }

  // If the process table cannot be read, the next poll retries.
  const timer = setInterval(() => pollOwner().catch(() => {}), POLL_INTERVAL_MS).unref();

  // From 0.1.5 on, dsh exits on the stdin EOF from a killed owner, before the next poll.
  return () =>
    tryOrUndefined(() => {
      if (!stopWatching()) return;
      // The EOF can arrive before the owner's pid is released and its children are reparented.
      const shouldReadTable = process.platform !== 'win32';
      if (
        hasOwnerExited() ||
        (shouldReadTable && isOwnerAbsent(getProcessTable().readSync(pids), ownerPid))
      ) {
        killCommandsAtExit(ownerPid);
      }
    });
}
