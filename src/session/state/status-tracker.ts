import type { DshSession } from '../../dsh/session/dsh-session.js';
import type { SessionEvent } from '../../mapper/events.js';
import type { Prompt, SessionState, Status } from '../api.js';
import { isCommandPrompt } from '../commands/command-registry.js';
import type { PromptScheduler } from '../prompts/prompt-scheduler.js';
import type { PendingWork } from '../prompts/task-journal.js';
import type { SessionStateStore } from './state-store.js';

export type TaskOutcome = NonNullable<SessionState['outcome']>;

interface StatusDependencies {
  stateStore: SessionStateStore;
  scheduler: Pick<PromptScheduler, 'runningPrompt' | 'hasStartedTurn' | 'queueLength' | 'waitingPrompts'>;
  getDshSession(): DshSession | undefined;
  isAwaitingResponse(): boolean;
  updateJournal(): void;
  onRefresh(): void;
  /** Called at the end of a prompt, except a slash command without a turn, and of a turn that dsh started itself. */
  onTaskEnd(outcome: TaskOutcome): void;
}

/** Derives a session's status, outcome and pending work from its prompts, its turn and its user requests. */
export class StatusTracker {
  #nextRefresh = Promise.withResolvers<void>();

  constructor(private readonly dependencies: StatusDependencies) {}

  /** Call this when a prompt, a turn or a user request starts or ends. */
  refresh(): void {
    const { stateStore, scheduler, getDshSession, isAwaitingResponse, updateJournal, onRefresh } =
      this.dependencies;
    this.#nextRefresh.resolve();
    this.#nextRefresh = Promise.withResolvers();
    updateJournal();
    if (stateStore.state.status === 'closed') return;
    const { runningPrompt, queueLength } = scheduler;
    let status: Status = stateStore.state.outcome?.reason === 'error' ? 'failed' : 'idle';
    if (runningPrompt || getDshSession()?.isInTurn) status = 'busy';
    if (isAwaitingResponse()) status = 'waiting';
    stateStore.update({ status, promptId: runningPrompt?.id ?? null, queued: queueLength });
    onRefresh();
  }

  waitForRefresh(): Promise<void> {
    return this.#nextRefresh.promise;
  }

  handleEventBeforeDelivery(event: SessionEvent): void {
    if (event.type === 'turn_start') this.refresh();
  }

  /** The clients receive `turn_end` before the status changes to idle. */
  handleEventAfterDelivery(event: SessionEvent): void {
    if (event.type !== 'turn_end') return;
    const outcome = { reason: event.reason, error: event.error };
    this.dependencies.stateStore.update({ outcome, taskOutcome: outcome });
    if (!this.dependencies.scheduler.runningPrompt) this.dependencies.onTaskEnd(outcome);
    this.refresh();
  }

  /** Records how the running prompt ended. */
  setOutcome(outcome: SessionState['outcome']): void {
    const task = this.#getRunningTask();
    this.dependencies.stateStore.update({ outcome, ...(task && { taskOutcome: outcome }) });
    if (task && outcome) this.dependencies.onTaskEnd(outcome);
  }

  getPendingWork(): PendingWork | undefined {
    const { stateStore, scheduler, getDshSession } = this.dependencies;
    const { commands, detached } = stateStore.state;
    const dshSession = getDshSession();
    const runningPrompt = this.#getRunningTask();
    const queuedPrompts = scheduler.waitingPrompts;
    const hasQueuedTask = queuedPrompts.some((prompt) => !isCommandPrompt(prompt, commands));
    const hasJob = detached && dshSession?.hasBackgroundWork;
    const isPending = runningPrompt || hasQueuedTask || dshSession?.isInTurn || hasJob;
    return isPending ? { runningPrompt, queuedPrompts } : undefined;
  }

  /** Returns the running prompt, unless it is a slash command that has started no turn. */
  #getRunningTask(): Prompt | undefined {
    const { stateStore, scheduler } = this.dependencies;
    const { runningPrompt, hasStartedTurn } = scheduler;
    if (!runningPrompt || hasStartedTurn) return runningPrompt;
    return isCommandPrompt(runningPrompt, stateStore.state.commands) ? undefined : runningPrompt;
  }
}
