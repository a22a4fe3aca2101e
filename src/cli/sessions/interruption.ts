import { isRunning, type Status } from '../../session/api.js';
import { isInterrupted, readTaskRecord, type UnfinishedTask } from '../../session/prompts/task-store.js';
import { toSingleLine } from '../terminal/text.js';

const MAX_QUOTE_LENGTH = 200;

export interface UnfinishedWork {
  /** Set if the session's latest task was interrupted. */
  interruption?: UnfinishedTask;
  /** The prompts that never ran, oldest first. */
  skippedPrompts: string[];
}

/** `status` is the status of a live session. If it is running, the process table is not read. */
export async function readUnfinishedWork(sessionId: string, status?: Status): Promise<UnfinishedWork> {
  const { task, skippedPrompts = [] } = readTaskRecord(sessionId, process.env) ?? {};
  if (!task || (task.owner && status && isRunning(status)) || !(await isInterrupted(task)))
    return { skippedPrompts };
  return { interruption: task, skippedPrompts: [...skippedPrompts, ...task.queuedPrompts] };
}

export function quotePrompt(text: string): string {
  const prefix = toSingleLine(text.slice(0, MAX_QUOTE_LENGTH).toWellFormed());
  return `“${prefix}${text.length > MAX_QUOTE_LENGTH ? '…' : ''}”`;
}

export function describeInterruption({ runningPrompt, cause }: UnfinishedTask): string {
  const task = runningPrompt === undefined ? 'the background work' : `the task ${quotePrompt(runningPrompt)}`;
  return `${task} was interrupted: ${cause ?? 'the hnx-tap process that ran it ended unexpectedly'}.`;
}
