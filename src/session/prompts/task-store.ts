/** Stores a session's unfinished prompts. dsh's log does not contain a prompt that is still queued. */

import { hash } from 'node:crypto';
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { readJsonFile, replaceFile } from '../../os/files.js';
import { mayBeRunning, type ProcessIdentity } from '../../os/process-identity.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';

const FORMAT_VERSION = 1;

export interface UnfinishedTask {
  /** The process that runs the task. It is unset once the task is known to be interrupted. */
  owner?: ProcessIdentity;
  /** The cause of the interruption, if the owner could record it. */
  cause?: string;
  /** Unset for a background job, and for a turn that dsh started without a prompt. */
  runningPrompt?: string;
  queuedPrompts: string[];
}

export interface TaskRecord {
  sessionId: string;
  cwd: string;
  /** ISO 8601. */
  updatedAt: string;
  task?: UnfinishedTask;
  /** The queued prompts of earlier interrupted tasks that have not been sent again. */
  skippedPrompts: string[];
}

/** The file format. Its keys must not follow a rename in `TaskRecord` or `ProcessIdentity`. */
interface StoredTaskRecord {
  version: number;
  sessionId: string;
  cwd: string;
  updatedAt: string;
  task?: {
    runningPrompt?: string;
    queuedPrompts: string[];
    owner?: { pid: number; stamp: string } | { pid: number; startedFrom: number; startedUntil: number };
    cause?: string;
  };
  skippedPrompts: string[];
}

const getDirectory = (env: NodeJS.ProcessEnv): string => join(hnxHome(env), 'tasks');

const getPath = (sessionId: string, env: NodeJS.ProcessEnv): string =>
  join(getDirectory(env), `${hash('sha256', sessionId).slice(0, 32)}.json`);

const isStringArray = (value: unknown): boolean =>
  Array.isArray(value) && value.every((item) => typeof item === 'string');

function encodeRecord({ sessionId, cwd, updatedAt, task, skippedPrompts }: TaskRecord): StoredTaskRecord {
  const storedTask = task && {
    runningPrompt: task.runningPrompt,
    queuedPrompts: task.queuedPrompts,
    owner: task.owner,
    cause: task.cause,
  };
  return { version: FORMAT_VERSION, sessionId, cwd, updatedAt, task: storedTask, skippedPrompts };
}

function decodeRecord(stored: StoredTaskRecord | undefined): TaskRecord | undefined {
  if (stored?.version !== FORMAT_VERSION) return undefined;
  const { sessionId, cwd, updatedAt, task: storedTask, skippedPrompts } = stored;
  const { runningPrompt, queuedPrompts, owner, cause } = storedTask || { queuedPrompts: [] };
  const textFields = [sessionId, cwd, updatedAt, cause ?? '', runningPrompt ?? ''];
  if (![textFields, queuedPrompts, skippedPrompts].every(isStringArray)) return undefined;
  const task = storedTask && { runningPrompt, queuedPrompts, owner, cause };
  return { sessionId, cwd, updatedAt, task, skippedPrompts };
}

const readRecordFile = (path: string): TaskRecord | undefined =>
  decodeRecord(readJsonFile<StoredTaskRecord>(path));

/** Returns `undefined` for a file that is missing, damaged or of another version. */
export const readTaskRecord = (sessionId: string, env: NodeJS.ProcessEnv): TaskRecord | undefined =>
  readRecordFile(getPath(sessionId, env));

export function listTaskRecords(env: NodeJS.ProcessEnv): TaskRecord[] {
  const directory = getDirectory(env);
  return (tryOrUndefined(() => readdirSync(directory)) ?? [])
    .filter((name) => name.endsWith('.json'))
    .flatMap((name) => readRecordFile(join(directory, name)) ?? []);
}

export const removeTaskRecord = (sessionId: string, env: NodeJS.ProcessEnv): void =>
  rmSync(getPath(sessionId, env), { force: true });

/** A record with no task and no skipped prompt is removed. */
export function writeTaskRecord(record: TaskRecord, env: NodeJS.ProcessEnv): void {
  if (record.task || record.skippedPrompts.length > 0) {
    openPrivateDirectory(getDirectory(env));
    replaceFile(getPath(record.sessionId, env), JSON.stringify(encodeRecord(record)));
  } else removeTaskRecord(record.sessionId, env);
}

/** True if no process is running `task`. */
export async function isInterrupted({ owner }: UnfinishedTask): Promise<boolean> {
  if (!owner || !mayBeRunning(owner.pid)) return true;
  const { takeProcessSnapshot } = await import('../../os/terminate-tree.js');
  // Without a process table, a reused pid is indistinguishable from the owner.
  return takeProcessSnapshot().then(
    (processes) => !processes.findProcess(owner),
    () => false,
  );
}
