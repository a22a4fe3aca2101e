import { setImmediate as nextTick } from 'node:timers/promises';
import type { DshSession } from '../../dsh/session/dsh-session.js';
import { cancelTurn, getSteeringText } from '../../dsh/session/prompt.js';
import type { SessionEvent } from '../../mapper/events.js';
import {
  createInternalError,
  createInvalidParamsError,
  getErrorMessage,
  toErrorBody,
} from '../../transport/json-rpc.js';
import type { Prompt, PromptResult, SessionState, SteerOptions, SteerOutcome } from '../api.js';
import type { Client } from '../client/client.js';
import { findBuiltinCommand } from '../commands/command-registry.js';
import type { PromptRequest, SessionSettings } from '../settings/session-settings.js';
import type { EventPublisher } from '../state/event-bus.js';
import type { IdempotencyStore } from './idempotency-store.js';
import { PromptRecord } from './prompt-record.js';

const MAX_WAITING_PROMPTS = 100;

interface SchedulerDependencies {
  state: Pick<SessionState, 'source'>;
  eventBus: EventPublisher;
  idempotencyStore: Pick<IdempotencyStore, 'findMessageId' | 'reserveKey'>;
  settings: Pick<SessionSettings, 'inheritSettings' | 'canSteer'>;
  getDshSession(): DshSession | undefined;
  executePrompt(request: PromptRequest): Promise<PromptResult>;
  /** Called when the queue or the running prompt changes, and before the previous prompt's result settles. */
  refreshStatus(): void;
  /** Resolves when a prompt, a turn or a user request next starts or ends. */
  waitForRefresh(): Promise<void>;
  setOutcome(outcome: SessionState['outcome']): void;
  updateJournal(): void;
  dismissUserRequests(): void;
}

const formatPromptList = (label: string, records: PromptRecord[]): string[] =>
  records.length > 0 ? [`${label}: ${records.map((record) => record.formatQuote()).join(', ')}.`] : [];

/**
 * Runs one session's prompts one at a time, in arrival order. `prompt`, `steer` and `submit` each create one
 * `PromptRecord`. A steering message reaches the model once, or a notice reports that it did not.
 */
export class PromptScheduler {
  /** The record at the head of the queue. Its state is still `queued` while an exclusive operation runs. */
  #current: PromptRecord | undefined;
  #queue: PromptRecord[] = [];
  /** The records in the state `steering`, by the id that each will have in dsh's log. */
  readonly #steering = new Map<string, PromptRecord>();
  #exclusiveOperation: { settled: Promise<unknown>; abortController: AbortController } | undefined;
  #drained = Promise.resolve();
  #activeClient: Client | undefined;

  constructor(private readonly dependencies: SchedulerDependencies) {}

  get runningPrompt(): Prompt | undefined {
    return this.#current?.prompt;
  }

  /** True if a turn has started during `runningPrompt`. */
  get hasStartedTurn(): boolean {
    return this.#current?.hasStartedTurn === true;
  }

  get queueLength(): number {
    return this.#queue.length;
  }

  /** The steering messages that are not cancelled, followed by the queue. */
  get waitingPrompts(): Prompt[] {
    const steeringRecords = this.#steering.values().filter(({ isCancelled }) => !isCancelled);
    return [...steeringRecords, ...this.#queue].map(({ prompt }) => prompt);
  }

  /** The client that started the latest prompt or exclusive operation. User requests are attributed to it. */
  get activeClient(): Client | undefined {
    return this.#activeClient;
  }

  prompt(prompt: Prompt, sender: Client): Promise<PromptResult> {
    const record = new PromptRecord(prompt, sender, this.dependencies.eventBus);
    this.#enqueue(record);
    return record.result.promise;
  }

  steer(prompt: Prompt, sender: Client, options: SteerOptions): Promise<SteerOutcome> {
    return this.#steer(new PromptRecord(prompt, sender, this.dependencies.eventBus), options);
  }

  async submit(prompt: Prompt, sender: Client, key?: string): Promise<string> {
    const { idempotencyStore, eventBus } = this.dependencies;
    const existingId = key !== undefined && idempotencyStore.findMessageId(key);
    if (existingId) return existingId;
    const submission = idempotencyStore.reserveKey(key, prompt.id);
    const record = new PromptRecord(prompt, sender, eventBus, submission);
    try {
      // Steer only if the queue is empty, to preserve arrival order.
      if (this.#queue.length === 0 && this.#getSteeringText(prompt))
        this.#steer(record, {}).catch((error) => record.discard(error));
      else this.#enqueue(record);
    } catch (error) {
      record.discard(error);
    }
    return submission.promise;
  }

  /** Runs `operation` for `client` while no prompt runs. A prompt that arrives meanwhile waits for it. */
  async runExclusively<T>(client: Client, operation: (signal: AbortSignal) => Promise<T>): Promise<T> {
    while (this.#exclusiveOperation) await this.#exclusiveOperation.settled;
    if (this.#current) throw createInvalidParamsError('a turn is running.\nWait for it or cancel it.');
    this.#activeClient = client;
    const abortController = new AbortController();
    const result = operation(abortController.signal).finally(() => (this.#exclusiveOperation = undefined));
    this.#exclusiveOperation = { settled: Promise.allSettled([result]), abortController };
    return result;
  }

  /** Without `filter`, cancels all prompts, an exclusive operation, and a turn that dsh started itself. */
  cancel(filter?: (record: Pick<PromptRecord, 'prompt' | 'sender'>, isRunning: boolean) => boolean): void {
    const { eventBus, getDshSession, refreshStatus, dismissUserRequests } = this.dependencies;
    const current = this.#current;
    const dshSession = getDshSession();
    const isSelected = (record: PromptRecord): boolean => !filter || filter(record, record === current);
    const droppedRecords = this.#queue.filter(isSelected);
    for (const record of droppedRecords) {
      record.result.resolve({ stopReason: 'cancelled' });
      record.discard();
    }
    this.#queue = this.#queue.filter((record) => !isSelected(record));
    const abortsCurrent = current && !current.isCancelled && isSelected(current);
    if (abortsCurrent) current.abortController.abort();
    if (droppedRecords.length > 0) refreshStatus();
    const sentences = [
      ...formatPromptList('Dropped from the queue', droppedRecords),
      ...formatPromptList('Still queued', abortsCurrent ? this.#queue : []),
    ];
    if (sentences.length > 0) eventBus.emitNotice(sentences.join(' '));
    if (!filter) this.#exclusiveOperation?.abortController.abort();
    if (filter && !current?.isCancelled) return;
    this.cancelSteering();
    if (!current && dshSession) cancelTurn(dshSession);
    dismissUserRequests();
  }

  /** Prevents the steering messages that the turn does not consume from starting another turn. */
  cancelSteering(): void {
    for (const { abortController } of this.#steering.values()) abortController.abort();
  }

  /** Cancels the prompts of `client`. If one of them is running, returns a promise of its end. */
  cancelClientPrompts(client: Client): Promise<unknown> | undefined {
    const current = this.#current;
    this.cancel(({ sender }) => sender === client);
    return current?.sender === client ? Promise.allSettled([current.result.promise]) : undefined;
  }

  /** Rejects the results that `client` awaits. The prompts themselves are not cancelled. */
  rejectResults(client: Client, error: Error): void {
    for (const record of [this.#current, ...this.#queue])
      if (record?.sender === client) record.result.reject(error);
  }

  waitUntilDrained(): Promise<void> {
    return this.#drained;
  }

  echoRunningPrompt(): void {
    this.#current?.echo();
  }

  handleEvent(event: SessionEvent): void {
    this.#current?.handleEvent(event);
  }

  /** Call this when dsh logs a user message. A steering message is echoed at that position in the conversation. */
  handleMessageLogged(logId: string): void {
    const record = this.#steering.get(logId) ?? this.#current;
    if (this.#steering.delete(logId) || record?.submission) record?.echo();
    record?.markLogged(logId);
  }

  #enqueue(record: PromptRecord): void {
    if (this.#queue.length >= MAX_WAITING_PROMPTS)
      throw createInvalidParamsError(
        `${MAX_WAITING_PROMPTS} prompts are queued already. Wait for them, or cancel.`,
      );
    this.#insertRecord(this.#queue.length, record);
  }

  #insertRecord(index: number, record: PromptRecord): void {
    if (!Array.isArray(record.prompt?.content))
      throw createInvalidParamsError('prompt content must be an array of content blocks.');
    record.markQueued();
    this.#queue.splice(index, 0, record);
    if (this.#current) this.dependencies.refreshStatus();
    else this.#drained = this.#drainQueue();
  }

  async #drainQueue(): Promise<void> {
    const { refreshStatus } = this.dependencies;
    this.#current = this.#queue.shift();
    refreshStatus();
    if (this.#exclusiveOperation) await this.#exclusiveOperation.settled;
    while (this.#current) {
      const { result } = this.#current;
      const [settlement] = await Promise.allSettled([this.#runRecord(this.#current)]);
      this.#current = this.#queue.shift();
      refreshStatus();
      if (settlement.status === 'fulfilled') result.resolve(settlement.value);
      else result.reject(settlement.reason);
    }
  }

  async #runRecord(record: PromptRecord): Promise<PromptResult> {
    const { state, eventBus, executePrompt, setOutcome } = this.dependencies;
    const { prompt, sender, abortController } = record;
    this.#activeClient = sender;
    record.markRunning();
    try {
      const result = await executePrompt({ prompt, sender, signal: abortController.signal });
      const { stopReason: reason, unfinished, branch } = result;
      // A prompt that is cancelled before any event did not reach dsh, unless the source has no events to prove that.
      const mayHaveReachedDsh = reason !== 'cancelled' || (state.source === 'committed' && result.extra);
      if (mayHaveReachedDsh || !record.submission) record.echo();
      else record.discard();
      setOutcome({ reason, unfinished, branch });
      return record.usage ? { ...result, usage: record.usage } : result;
    } catch (error) {
      record.discard(error);
      if (record.isSteeringMessage)
        eventBus.emitNotice(`${record.formatQuote()} has failed: ${getErrorMessage(error)}`);
      setOutcome({ reason: 'error', error: getErrorMessage(error), code: toErrorBody(error).code });
      throw error;
    } finally {
      record.markDone();
    }
  }

  /** Returns `undefined` unless a running turn can consume `prompt`. */
  #getSteeringText(prompt: Prompt): string | undefined {
    const dshSession = this.dependencies.getDshSession();
    if (!dshSession?.isInTurn || this.#current?.isCancelled) return undefined;
    return findBuiltinCommand(dshSession, prompt) ? undefined : getSteeringText(dshSession, prompt);
  }

  async #steer(record: PromptRecord, { onlyInTurn }: SteerOptions): Promise<SteerOutcome> {
    const { settings, getDshSession, waitForRefresh, updateJournal } = this.dependencies;
    const { prompt, sender } = record;
    if (prompt.content.every((block) => block?.type === 'text' && !block.text?.trim()))
      throw createInvalidParamsError('the message is empty.');
    if (this.#steering.size >= MAX_WAITING_PROMPTS)
      throw createInvalidParamsError(
        `${MAX_WAITING_PROMPTS} messages are waiting for the model's next step already.`,
      );
    const logId = crypto.randomUUID();
    record.markSteering();
    this.#steering.set(logId, record);
    updateJournal();
    // A prompt that has just been sent has no turn yet.
    while (this.#current && !getDshSession()?.isInTurn && getDshSession()?.tap.isConnected !== false)
      await waitForRefresh();
    record.prompt = settings.inheritSettings(prompt, sender);
    const dshSession = getDshSession();
    const text = !record.isCancelled && this.#getSteeringText(prompt);
    if (!dshSession || !text || !settings.canSteer(record.prompt, sender))
      return this.#requeueUnconsumed(logId, onlyInTurn);
    let hasReturned = false;
    let outcome: SteerOutcome = 'injected';
    const settled = dshSession.tap.request('steer', dshSession.id, logId, text).then(
      () => {
        outcome = this.#requeueUnconsumed(logId, onlyInTurn && !hasReturned);
      },
      async (error) => {
        // The log tail may still report the message. Otherwise dsh may have it anyway, so it is not sent again.
        while (dshSession.isInTurn) await waitForRefresh();
        const reason = `It is unknown whether the model received this (${getErrorMessage(error)})`;
        if (this.#steering.has(logId)) outcome = this.#dropSteeringMessage(logId, record, reason);
      },
    );
    // If the turn has ended in dsh, the response to `steer` precedes the response to `sync`.
    await Promise.race([settled, dshSession.tap.request('sync').then(nextTick, () => settled)]);
    hasReturned = true;
    return outcome;
  }

  /** Queues a steering message that no turn consumed. It precedes the ordinary prompts, as it would have in the turn. */
  #requeueUnconsumed(logId: string, onlyInTurn?: boolean): SteerOutcome {
    const record = this.#steering.get(logId);
    if (!record) return 'injected';
    if (record.isCancelled)
      return this.#dropSteeringMessage(logId, record, 'Cancelled before the model received it');
    this.#steering.delete(logId);
    if (onlyInTurn) record.discard();
    else this.#insertRecord(this.#queue.findLastIndex((queued) => queued.isSteeringMessage) + 1, record);
    this.dependencies.updateJournal();
    return onlyInTurn ? 'promptRequired' : 'startedNewTurn';
  }

  #dropSteeringMessage(logId: string, record: PromptRecord, reason: string): 'failed' {
    this.#steering.delete(logId);
    this.dependencies.eventBus.emitNotice(`${reason}: ${record.formatQuote()}`);
    record.discard(record.isCancelled ? undefined : createInternalError(`${reason}.`));
    return 'failed';
  }
}
