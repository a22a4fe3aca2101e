import type { DshSession } from '../../dsh/session/dsh-session.js';
import { convertMentionsToText } from '../../dsh/session/prompt-mentions.js';
import type { SessionEvent } from '../../mapper/events.js';
import { createUserEvent } from '../../mapper/mentions.js';
import { identifyProcess, type ProcessIdentity } from '../../os/process-identity.js';
import { getErrorMessage } from '../../transport/json-rpc.js';
import type { Prompt } from '../api.js';
import { readTaskRecord, type UnfinishedTask, writeTaskRecord } from './task-store.js';

/** The work that is lost if the process exits now. */
export interface PendingWork {
  runningPrompt?: Prompt;
  queuedPrompts: Prompt[];
}

interface JournalOptions {
  sessionId: string;
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Returns `undefined` if the session has no unfinished work. */
  getPendingWork(): PendingWork | undefined;
  getDshSession(): DshSession | undefined;
  warn(message: string): void;
}

const getPromptText = ({ content }: Prompt): string =>
  createUserEvent('', convertMentionsToText(content)).text;

const getWorkKey = (work: PendingWork | undefined): string | undefined =>
  work && JSON.stringify([work.runningPrompt?.id, ...work.queuedPrompts.map(({ id }) => id)]);

/** Keeps one live session's task record current, so that it is correct whenever the process exits. */
export class TaskJournal {
  /** Identifies the work that was recorded last. */
  #workKey: string | undefined;
  #runningPrompt: string | undefined;
  #skippedPrompts: string[] = [];
  /** The task to store once no work is pending. */
  #interruptedTask: UnfinishedTask | undefined;
  #processIdentity: ProcessIdentity | undefined;
  #isClosed = false;

  constructor(private readonly options: JournalOptions) {}

  get queuedPromptTexts(): string[] {
    return this.options.getPendingWork()?.queuedPrompts.map(getPromptText) ?? [];
  }

  handleEvent({ type }: SessionEvent): void {
    // A job or a subagent can end outside a turn, and a steering message ends with a `user` event or a notice.
    if (type === 'job_end' || type === 'subagent' || type === 'user' || type === 'notice') this.update();
  }

  /** Call this whenever the pending work may have changed. */
  update(): void {
    const work = this.options.getPendingWork();
    if (this.#isClosed) return;
    if (this.#workKey !== undefined) this.#detectDshExit();
    const workKey = getWorkKey(work);
    if (workKey === this.#workKey) return;
    if (this.#workKey === undefined) this.#loadSkippedPrompts();
    this.#workKey = workKey;
    if (!work) {
      this.#writeRecord(this.#interruptedTask);
      return;
    }
    this.#processIdentity ??= identifyProcess(process.pid);
    const task = { ...this.#describeWork(work), owner: this.#processIdentity };
    this.#runningPrompt = task.runningPrompt;
    this.#skippedPrompts = this.#skippedPrompts.filter((text) => text !== task.runningPrompt);
    this.#writeRecord(task);
  }

  /** Stops recording. With `cause`, the pending work is kept as interrupted. Without it, the user has cancelled that work. */
  close(cause?: string): void {
    if (this.#isClosed) return;
    this.update();
    this.#isClosed = true;
    const work = this.options.getPendingWork();
    if (work) this.#writeRecord(cause ? { ...this.#describeWork(work), cause } : this.#interruptedTask);
  }

  /** A dsh that exits interrupts the running task. The queued prompts still run, in a new dsh. */
  #detectDshExit(): void {
    const dsh = this.options.getDshSession()?.dsh;
    if (!dsh) return;
    if (!dsh.isTerminating) this.#interruptedTask = undefined;
    else
      this.#interruptedTask = { runningPrompt: this.#runningPrompt, queuedPrompts: [], cause: 'dsh exited' };
  }

  #describeWork({ runningPrompt, queuedPrompts }: PendingWork): UnfinishedTask {
    return {
      runningPrompt: runningPrompt && getPromptText(runningPrompt),
      queuedPrompts: queuedPrompts.map(getPromptText),
    };
  }

  /** New work clears the status `interrupted`. The prompts that never ran remain in the record. */
  #loadSkippedPrompts(): void {
    const record = readTaskRecord(this.options.sessionId, this.options.env);
    this.#skippedPrompts = [...(record?.skippedPrompts ?? []), ...(record?.task?.queuedPrompts ?? [])];
    this.#interruptedTask = undefined;
  }

  #writeRecord(task: UnfinishedTask | undefined): void {
    const { sessionId, cwd, env, warn } = this.options;
    const updatedAt = new Date().toISOString();
    try {
      writeTaskRecord({ sessionId, cwd, updatedAt, task, skippedPrompts: this.#skippedPrompts }, env);
    } catch (error) {
      warn(
        `cannot record the session's unfinished prompts, so its state after a crash may be wrong: ${getErrorMessage(error)}`,
      );
    }
  }
}
