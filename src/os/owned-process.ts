import { type ChildProcessWithoutNullStreams, execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { PassThrough, type Readable, Writable } from 'node:stream';
import { spawn } from 'cross-spawn';
import { drainStream, waitWithTimeout } from './async.js';
import { NO_CWD_LOOKUP_ENV, resolveWindowsCommand } from './find-program.js';
import {
  getPidNamespace,
  identifyProcess,
  PID_NAMESPACE_VARIABLE,
  sendSignal,
  toProcessIdentity,
} from './process-identity.js';
import { refreshTreeMembers, startPollingTree } from './process-poller.js';
import { getProcessRecordPath, writeProcessRecord } from './process-record.js';
import { getSystemProgramPath, type ProcessRow } from './process-table.js';
import {
  getProcessVariable,
  type ProcessSnapshot,
  ProcessTree,
  SHUTDOWN_REQUEST_INTERVAL_MS,
  TREE_VARIABLE,
} from './process-tree.js';
import { takeProcessSnapshot, terminateTree } from './terminate-tree.js';

export interface ProcessExit {
  code: number | null;
  signal: string | null;
  /** Set if the process could not be spawned, or its process record could not be written. */
  error?: NodeJS.ErrnoException;
}

export interface ProcessSelection {
  count: number;
  /** Terminates the selected processes and their descendants. */
  terminate(): Promise<unknown>;
}

export interface OwnedProcess {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  pid: number | undefined;
  /** Resolves once the process and its descendants have exited and its output is drained. Never rejects. */
  exited: Promise<ProcessExit>;
  /** Requests a shutdown, kills the process after `graceMs`, and waits for `exited`. Idempotent. */
  terminate(): Promise<void>;
  /** Selects the running descendants whose environment sets `variable` to one of `values`. */
  selectByVariable(variable: string, values: string[]): Promise<ProcessSelection>;
}

export interface SpawnOptions {
  argv: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  runDir: string;
  /** How long `terminate()` waits before it kills the process. */
  graceMs?: number;
}

const IS_WINDOWS = process.platform === 'win32';
// dsh's own shutdown timeout is 5 s. On Windows, EOF is the only shutdown request, and rc.8 ignores it.
export const TERMINATION_GRACE_MS = IS_WINDOWS ? 2000 : 6000;

// Reading the process table can be slow, and blocks on a process in uninterruptible sleep.
const SNAPSHOT_TIMEOUT_MS = 2000;
// Such a process also survives SIGKILL. Its process record remains for `hnx-tap leaks`.
const KILL_TIMEOUT_MS = 2000;
// The time that `terminateTree` may take in addition to `graceMs`.
const DESCENDANTS_TIMEOUT_MS = 6000;

function createFailedProcess(error: Promise<unknown>): OwnedProcess {
  const exited = error.then((cause) => ({ code: null, signal: null, error: cause as NodeJS.ErrnoException }));
  return {
    stdin: new Writable({ write: (_chunk, _encoding, done) => done() }),
    stdout: new PassThrough().end(),
    stderr: new PassThrough().end(),
    pid: undefined,
    exited,
    terminate: async () => void (await exited),
    selectByVariable: async () => ({ count: 0, terminate: async () => {} }),
  };
}

/** Returns the processes that `snapshot` still associates with the exited process `pid`. */
function findOrphans(
  snapshot: ProcessSnapshot,
  pid: number,
  startedFrom: number,
  startedUntil: number,
): ProcessRow[] {
  // Windows retains the pid of an exited parent. POSIX does not reuse a pid while a process group has that id.
  if (IS_WINDOWS)
    return snapshot
      .findRelated('parent', pid)
      .filter(({ startedAt }) => startedAt >= startedFrom && startedAt <= startedUntil);
  return snapshot.byPid.has(pid) ? [] : snapshot.findRelated('group', pid);
}

/** Spawns a process and writes its process record. When the process exits, its descendants are terminated. */
export function spawnOwnedProcess(options: SpawnOptions): OwnedProcess {
  const { argv, cwd, env, runDir, graceMs = TERMINATION_GRACE_MS } = options;
  const treeId = `${process.pid}-${randomBytes(8).toString('hex')}`;
  const treeIds = env[TREE_VARIABLE] ? `${env[TREE_VARIABLE]},${treeId}` : treeId;
  const spawnedAt = Date.now();
  let child: ChildProcessWithoutNullStreams;
  try {
    // Only Windows searches the working directory without a PATH entry for it.
    const [program = '', ...args] = IS_WINDOWS ? resolveWindowsCommand(argv, cwd, env) : argv;
    child = spawn(program, args, {
      cwd,
      env: {
        ...env,
        ...(IS_WINDOWS && NO_CWD_LOOKUP_ENV),
        [TREE_VARIABLE]: treeIds,
        [PID_NAMESPACE_VARIABLE]: getPidNamespace(),
      },
      // A new process group contains dsh and its wrappers. On Windows, `detached` would leave the kill-on-close job.
      detached: !IS_WINDOWS,
      windowsHide: true,
    }) as ChildProcessWithoutNullStreams;
  } catch (error) {
    return createFailedProcess(Promise.resolve(error));
  }
  const spawnError = new Promise<NodeJS.ErrnoException>((resolve) => child.on('error', resolve));
  const { pid, stdin, stdout, stderr } = child;
  if (pid === undefined) return createFailedProcess(spawnError);
  // A broken pipe is reported through the exit that follows it.
  for (const stream of [stdin, stdout, stderr]) stream.on('error', () => {});

  const recordPath = getProcessRecordPath(runDir, treeId);
  const tree = new ProcessTree(treeId);
  const getTransferredBytes = (): number => (stdin as Socket).bytesWritten + (stdout as Socket).bytesRead;
  const stopPolling = process.platform === 'darwin' ? startPollingTree(tree, getTransferredBytes) : undefined;
  let isRunning = true;
  let recordFailure: { error: NodeJS.ErrnoException } | undefined;
  let termination: Promise<void> | undefined;

  const { promise: rootExit, resolve: resolveRootExit } = Promise.withResolvers<ProcessExit>();
  child.once('exit', (code, signal) => resolveRootExit({ code, signal }));
  void spawnError.then((error) => resolveRootExit({ code: null, signal: null, error }));

  /** Returns true if no descendant survives. */
  async function terminateDescendants(rootPid: number): Promise<boolean> {
    const exitedAt = Date.now();
    const snapshot = await takeProcessSnapshot();
    // If only a wrapper has exited, dsh has just received EOF and is flushing its log.
    const agents = findOrphans(snapshot, rootPid, spawnedAt, exitedAt);
    if (tree.add(...agents.map(toProcessIdentity)).listMembers(snapshot).length === 0) return true;
    const terminateOptions = { agents, signalDelayMs: SHUTDOWN_REQUEST_INTERVAL_MS, graceMs };
    return (await terminateTree(tree, terminateOptions)).length === 0;
  }

  const exited = rootExit.then(async (exit) => {
    isRunning = false;
    stopPolling?.();
    // If the process table is unreadable, the record remains for `hnx-tap leaks`, except on Windows, where the tree id
    // cannot be read.
    const isTreeTerminated = await waitWithTimeout(
      graceMs + DESCENDANTS_TIMEOUT_MS,
      terminateDescendants(pid).catch(() => IS_WINDOWS),
    );
    // `removeStaleFiles` later removes a record that cannot be removed here.
    if (isTreeTerminated) await rm(recordPath, { force: true }).catch(() => {});
    await Promise.all([drainStream(stdout), drainStream(stderr)]);
    stdin.destroy();
    return { ...exit, ...recordFailure };
  });

  function forceKill(rootPid: number): void {
    if (!IS_WINDOWS) sendSignal(-rootPid, 'SIGKILL');
    else {
      const args = ['/T', '/F', '/PID', `${rootPid}`];
      execFile(getSystemProgramPath('taskkill.exe'), args, { windowsHide: true }, () => child.kill());
    }
  }

  async function terminate(rootPid: number): Promise<void> {
    // Cache the members while parent pids still identify them.
    await waitWithTimeout(SNAPSHOT_TIMEOUT_MS, refreshTreeMembers(tree));
    const deadline = waitWithTimeout(graceMs, rootExit);
    if (!IS_WINDOWS) {
      // Signal only the child: npx forwards the signal, so signalling the group would deliver it to dsh twice.
      child.kill('SIGTERM');
      await Promise.race([deadline, waitWithTimeout(SHUTDOWN_REQUEST_INTERVAL_MS, rootExit)]);
    }
    stdin.end();
    await deadline;
    if (isRunning) forceKill(rootPid);
    await waitWithTimeout(KILL_TIMEOUT_MS, rootExit);
    resolveRootExit({ code: null, signal: 'SIGKILL' });
    await exited;
  }

  async function selectByVariable(variable: string, values: string[]): Promise<ProcessSelection> {
    // Windows does not expose environments. A descendant that is missed here is terminated with the root process.
    const snapshot = IS_WINDOWS ? undefined : await takeProcessSnapshot().catch(() => undefined);
    const isSelected = (row: ProcessRow): boolean =>
      row.pid !== pid && values.includes(getProcessVariable(row, variable) ?? '');
    const identities = snapshot ? tree.listMembers(snapshot).filter(isSelected).map(toProcessIdentity) : [];
    return {
      count: identities.length,
      terminate: async () =>
        identities.length > 0 &&
        terminateTree(new ProcessTree(undefined).add(...identities), { agents: [], graceMs: 0 }),
    };
  }

  const terminateOnce = (): Promise<void> => (termination ??= terminate(pid));
  try {
    const root = identifyProcess(pid, spawnedAt);
    tree.add(root);
    writeProcessRecord(recordPath, root);
  } catch (error) {
    // Without a process record, a leaked process could not be found.
    recordFailure = { error: error as NodeJS.ErrnoException };
    void terminateOnce();
  }
  return { stdin, stdout, stderr, pid, exited, selectByVariable, terminate: terminateOnce };
}
