import type { Prompt } from './api.js';
import type { PermissionPolicy } from './approvals/permission-policy.js';
import { UserRequestDispatcher } from './approvals/user-request-dispatcher.js';
import type { CommandContext } from './commands/command.js';
import { IdempotencyStore } from './prompts/idempotency-store.js';
import { executePrompt } from './prompts/prompt-executor.js';
import { PromptScheduler } from './prompts/prompt-scheduler.js';
import { TaskJournal } from './prompts/task-journal.js';
import { SessionSettings } from './settings/session-settings.js';
import { ActivityTracker } from './state/activity-tracker.js';
import { SessionEventBus } from './state/event-bus.js';
import type { ReplayBuffer } from './state/replay-buffer.js';
import { SessionStateStore } from './state/state-store.js';
import { StatusTracker, type TaskOutcome } from './state/status-tracker.js';
import { SubscriberSet } from './state/subscriber-set.js';
import { SnapshotRecorder } from './undo/snapshot-recorder.js';

interface ComponentOptions
  extends Pick<CommandContext, 'cwd' | 'env' | 'getDshSession' | 'ensureDshSession'> {
  sessionId: string;
  replayBuffer: Pick<ReplayBuffer, 'add'>;
  isWorking(): boolean;
  /** Called when the session's clients or status may have changed. */
  onChange(): void;
  /** Called when the session's title or `SessionActivity` may have changed. */
  onActivity(): void;
  onTaskEnd(outcome: TaskOutcome): void;
}

export type SessionComponents = ReturnType<typeof createSessionComponents>;

/** Creates the components of one live session and connects them. None of them calls a dependency in its constructor. */
export function createSessionComponents(options: ComponentOptions) {
  const { sessionId, cwd, env, replayBuffer, getDshSession, ensureDshSession, isWorking, onChange } = options;
  const eventBus = new SessionEventBus();
  const stateStore = new SessionStateStore((changes) => subscribers.sendStateChange(changes));
  const { state } = stateStore;
  const activityTracker = new ActivityTracker(options.onActivity);
  const idempotencyStore = new IdempotencyStore(sessionId, env);
  const refreshStatus = (): void => statusTracker.refresh();
  const updateJournal = (): void => journal.update();
  const getRunningPrompt = (): Prompt | undefined => scheduler.runningPrompt;

  let policy: PermissionPolicy | undefined;
  async function loadPolicy(): Promise<PermissionPolicy> {
    const policyModule = await import('./approvals/permission-policy.js');
    policy ??= new policyModule.PermissionPolicy({ cwd, env, state, eventBus, getRunningPrompt });
    return policy;
  }

  const dispatcher = new UserRequestDispatcher(loadPolicy, refreshStatus);
  const subscribers: SubscriberSet = new SubscriberSet({
    sessionId,
    stateStore,
    dispatcher,
    getDshSession,
    getActiveClient: () => scheduler.activeClient,
    onChange,
  });
  const settings = new SessionSettings({
    ensureDshSession,
    isExclusive: (client) => !isWorking() && subscribers.clients.every((other) => other === client),
  });
  const recorder = new SnapshotRecorder({
    id: sessionId,
    cwd,
    env,
    hasRunningJobs: () => getDshSession()?.hasRunningJobs === true,
    isPromptRunning: () => getRunningPrompt() !== undefined,
    isTapConnected: () => getDshSession()?.tap.isConnected === true,
    emitNotice: (text) => eventBus.emitNotice(text),
  });
  const context: CommandContext = {
    cwd,
    env,
    state,
    recorder,
    eventBus,
    getDshSession,
    ensureDshSession,
    hasSubscribers: () => subscribers.size > 0,
    dispatchUserRequest: (request, signal) => dispatcher.dispatch(request, signal),
  };
  const scheduler: PromptScheduler = new PromptScheduler({
    state,
    eventBus,
    idempotencyStore,
    settings,
    getDshSession,
    executePrompt: (request) => executePrompt({ context, settings, loadPolicy }, request),
    refreshStatus,
    waitForRefresh: () => statusTracker.waitForRefresh(),
    setOutcome: (outcome) => statusTracker.setOutcome(outcome),
    updateJournal,
    dismissUserRequests: () => dispatcher.dismissRequests(),
  });
  const statusTracker: StatusTracker = new StatusTracker({
    stateStore,
    scheduler,
    getDshSession,
    isAwaitingResponse: () => dispatcher.openRequest !== undefined,
    updateJournal,
    onRefresh: onChange,
    onTaskEnd: options.onTaskEnd,
  });
  const journal = new TaskJournal({
    sessionId,
    cwd,
    env,
    getPendingWork: () => statusTracker.getPendingWork(),
    getDshSession,
    warn: (message) => subscribers.sendWarning(message),
  });

  // The order matters. The scheduler is first, because it emits a prompt's `user` event ahead of the current event.
  eventBus.subscribe((event) => scheduler.handleEvent(event));
  eventBus.subscribe((event) => settings.handleEvent(event));
  eventBus.subscribe((event) => replayBuffer.add(event));
  eventBus.subscribe((event) => journal.handleEvent(event));
  eventBus.subscribe((event) => recorder.handleEvent(event));
  eventBus.subscribe((event) => statusTracker.handleEventBeforeDelivery(event));
  eventBus.subscribe((event) => stateStore.handleEvent(event));
  eventBus.subscribe((event) => activityTracker.handleEvent(event));
  eventBus.subscribe((event) => dispatcher.handleEvent(event));
  eventBus.subscribe((event, excludedClient) => subscribers.sendEvent(event, excludedClient));
  eventBus.subscribe((event) => statusTracker.handleEventAfterDelivery(event));

  return {
    context,
    eventBus,
    stateStore,
    activityTracker,
    subscribers,
    dispatcher,
    scheduler,
    settings,
    idempotencyStore,
    journal,
    recorder,
  };
}
