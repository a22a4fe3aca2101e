import { setTimeout as sleep } from 'node:timers/promises';
import { TERMINATION_GRACE_MS } from './owned-process.js';
import { getPidNamespace, mayBeRunning } from './process-identity.js';
import { readProcessRecord } from './process-record.js';
import type { ProcessRow } from './process-table.js';
import { type ProcessSnapshot, ProcessTree } from './process-tree.js';
import { hasListener, listRunFiles, type RunFile, removeRunFile } from './run-files.js';
import { takeProcessSnapshot, terminateTree } from './terminate-tree.js';

const ORPHAN_EXIT_TIMEOUT_MS = 5000;
const POLL_INTERVAL_MS = 100;

/** A process or file leaked by the hnx-tap process `ownerPid`. */
export type Leak =
  | { kind: 'orphan'; pid: number; command: string; ownerPid: number }
  | { kind: RunFile['kind']; path: string; ownerPid: number; damaged?: true };

export interface FixResult {
  fixed: Leak[];
  /** The leaks that could not be terminated or removed. */
  remaining: (Leak & { reason: string })[];
}

/** A file whose owner has exited and, for a process record, its process tree. */
interface StaleEntry {
  file: RunFile;
  processes?: { tree: ProcessTree; agents: ProcessRow[] };
  leaks: Leak[];
}

// File timestamps and process start times come from clocks that can differ.
const CLOCK_SKEW_MS = 60_000;

/** Compares by pid. A process that started after the file was written has reused the pid, and is not the owner. */
function hasOwner({ ownerPid, writtenAt }: RunFile, snapshot: ProcessSnapshot): boolean {
  const ownerProcess = snapshot.byPid.get(ownerPid);
  return ownerProcess !== undefined && ownerProcess.startedAt <= writtenAt + CLOCK_SKEW_MS;
}

function inspectProcessRecord(file: RunFile, snapshot: ProcessSnapshot): StaleEntry | undefined {
  const { kind, path, ownerPid, id } = file;
  const record = readProcessRecord(path);
  // The pids in a record from another namespace cannot be checked.
  if (record && record.pidSpace !== getPidNamespace()) return undefined;
  if (record ? snapshot.findProcess(record.owner) : hasOwner(file, snapshot)) return undefined;
  const tree = new ProcessTree(id);
  if (record) tree.add(record.root);
  const members = tree.listMembers(snapshot).filter(({ pid }) => pid !== process.pid);
  // Without a readable record, any member may be dsh.
  const agents = members.filter(({ pid, group = pid }) => !record || group === record.root.pid);
  const orphans = members.map(({ pid, command }): Leak => ({ kind: 'orphan', pid, command, ownerPid }));
  return {
    file,
    processes: { tree, agents },
    leaks: [...orphans, { kind, path, ownerPid, ...(!record && { damaged: true }) }],
  };
}

async function inspectFile(file: RunFile): Promise<StaleEntry | undefined> {
  const { kind, path, ownerPid } = file;
  return (await hasListener(file)) ? undefined : { file, leaks: [{ kind, path, ownerPid }] };
}

/** `files` must be listed before this call, so that the process snapshot includes the owner of every new file. */
async function findStaleEntries(files: RunFile[]): Promise<StaleEntry[]> {
  if (files.length === 0) return [];
  const snapshot = await takeProcessSnapshot();
  const entries: (StaleEntry | undefined)[] = [];
  for (const file of files) {
    if (file.kind === 'ledger') entries.push(inspectProcessRecord(file, snapshot));
    else if (!hasOwner(file, snapshot)) entries.push(await inspectFile(file));
  }
  return entries.filter((entry) => entry !== undefined);
}

export async function findLeaks(runDir: string): Promise<Leak[]> {
  return (await findStaleEntries(await listRunFiles(runDir))).flatMap(({ leaks }) => leaks);
}

async function removeStaleEntry({ file, processes, leaks }: StaleEntry): Promise<FixResult> {
  const remaining =
    processes &&
    (await terminateTree(processes.tree, { agents: processes.agents, graceMs: TERMINATION_GRACE_MS }));
  const survivorPids = new Set(remaining?.map(({ pid }) => pid));
  const reason =
    survivorPids.size > 0
      ? `process ${[...survivorPids].join(', ')} survived SIGKILL, or belongs to another user`
      : await removeRunFile(file).catch((error: Error) => error.message);
  const isRemaining = (leak: Leak): boolean =>
    leak.kind === 'orphan' ? survivorPids.has(leak.pid) : Boolean(reason);
  return {
    fixed: leaks.filter((leak) => !isRemaining(leak)),
    remaining: leaks.filter(isRemaining).map((leak) => ({ ...leak, reason: reason ?? '' })),
  };
}

/**
 * Terminates the orphans and removes the files that `findLeaks` reports. A process record is kept while it has orphans.
 */
export async function fixLeaks(runDir: string): Promise<FixResult> {
  const entries = await findStaleEntries(await listRunFiles(runDir));
  const results = await Promise.all(entries.map(removeStaleEntry));
  return {
    fixed: results.flatMap(({ fixed }) => fixed),
    remaining: results.flatMap(({ remaining }) => remaining),
  };
}

/** Removes the files of exited owners. Terminates no process, and keeps a process record that still has orphans. */
export async function removeStaleFiles(runDir: string): Promise<void> {
  // A file that cannot be read or removed remains for `hnx-tap leaks`, which reports the reason.
  const ignoreError = (): undefined => undefined;
  const files = (await listRunFiles(runDir, (pid) => !mayBeRunning(pid)).catch(ignoreError)) ?? [];
  const fileEntries: (StaleEntry | undefined)[] = [];
  // Only process records require the process table.
  for (const file of files)
    if (file.kind !== 'ledger') fileEntries.push(await inspectFile(file).catch(ignoreError));
  const recordFiles = files.filter(({ kind }) => kind === 'ledger');
  const recordEntries = await findStaleEntries(recordFiles).catch(ignoreError);
  for (const entry of [...fileEntries, ...(recordEntries ?? [])]) {
    if (entry?.leaks.every(({ kind }) => kind !== 'orphan'))
      await removeRunFile(entry.file).catch(ignoreError);
  }
}

/** Repeats `removeStaleFiles` until `ownerPid` has no files, because its dsh processes exit with a delay. */
export async function removeFilesOfOwner(runDir: string, ownerPid: number): Promise<void> {
  const deadline = performance.now() + ORPHAN_EXIT_TIMEOUT_MS;
  for (; performance.now() < deadline; await sleep(POLL_INTERVAL_MS)) {
    await removeStaleFiles(runDir);
    const isExitedOwner = (pid: number): boolean => pid === ownerPid && !mayBeRunning(pid);
    if ((await listRunFiles(runDir, isExitedOwner).catch(() => [])).length === 0) return;
  }
}
