import { convertMentionsToText } from '../../dsh/session/prompt-mentions.js';
import { newIdPrefix, type SessionEvent, type Usage } from '../../mapper/events.js';
import { createUserEvent } from '../../mapper/mentions.js';
import { getTextContent } from '../../mapper/tool-presentation.js';
import { addUsage } from '../../mapper/usage.js';
import { createCancelledError, getErrorMessage } from '../../transport/json-rpc.js';
import type { Prompt, PromptResult } from '../api.js';
import type { Client } from '../client/client.js';
import type { EventPublisher } from '../state/event-bus.js';
import type { KeyReservation } from './idempotency-store.js';

const MAX_QUOTED_CHARS = 200;

/**
 * - `steering`: waits for the running turn's next step. Next: `echoed`, or `queued` if no turn consumes it.
 * - `queued`: waits for earlier prompts or for an exclusive operation. Next: `running`.
 * - `running`: is being executed, and dsh can still reject it. Next: `echoed`.
 * - `echoed`: its `user` event has been emitted. Next: `logged`.
 * - `logged`: dsh's log contains it.
 * - `done`: has finished, failed or been cancelled. It can follow any other state.
 */
type PromptState = 'steering' | 'queued' | 'running' | 'echoed' | 'logged' | 'done';

/** The lifecycle of one prompt. Only `PromptScheduler` calls the transitions. */
export class PromptRecord {
  readonly abortController = new AbortController();
  readonly result = Promise.withResolvers<PromptResult>();
  #state: PromptState = 'queued';
  #isSteeringMessage = false;
  #hasStartedTurn = false;
  #usage: Usage | undefined;

  /** `submission` is set for `submit`, whose sender waits for the `user` event and not for `result`. */
  constructor(
    public prompt: Prompt,
    readonly sender: Client,
    private readonly eventBus: EventPublisher,
    readonly submission?: KeyReservation,
  ) {
    // Only the sender of `prompt` awaits the result. The session state reports the failures of the others.
    this.result.promise.catch(() => {});
  }

  get isCancelled(): boolean {
    return this.abortController.signal.aborted;
  }

  /** True if the prompt was addressed to a running turn, even if it was queued afterwards. */
  get isSteeringMessage(): boolean {
    return this.#isSteeringMessage;
  }

  get hasStartedTurn(): boolean {
    return this.#hasStartedTurn;
  }

  get usage(): Usage | undefined {
    return this.#usage;
  }

  /** Returns the start of the prompt's text, in quotation marks, to identify it in a notice. */
  formatQuote(): string {
    const text = getTextContent(this.prompt.content, ' ').trim() || 'a prompt without text';
    return `“${text.slice(0, MAX_QUOTED_CHARS).toWellFormed()}${text.length > MAX_QUOTED_CHARS ? '…' : ''}”`;
  }

  markSteering(): void {
    this.#state = 'steering';
    this.#isSteeringMessage = true;
  }

  markQueued(): void {
    this.#state = 'queued';
  }

  markRunning(): void {
    this.#state = 'running';
    this.#usage = undefined;
  }

  /** Observes an event before it is delivered. The first event of a turn proves that dsh accepted the prompt. */
  handleEvent(event: SessionEvent): void {
    if (event.type !== 'source') this.echo();
    this.#usage = addUsage(this.#usage, event);
    if (event.type === 'turn_start') this.#hasStartedTurn = true;
  }

  /** Emits the `user` event, at most once. The sender receives it only for a submission. */
  echo(): void {
    if (this.#state !== 'running' && this.#state !== 'steering') return;
    this.#state = 'echoed';
    const { prompt, sender, eventBus, submission } = this;
    const content = convertMentionsToText(prompt.content);
    if (submission) eventBus.emit(createUserEvent(prompt.id, content));
    else eventBus.emit(createUserEvent(`${newIdPrefix()}user`, content), sender);
    submission?.resolve();
  }

  markLogged(logId: string): void {
    if (this.#state !== 'echoed') return;
    this.#state = 'logged';
    this.#persistSubmission(logId);
  }

  /** Ends a prompt that has not been echoed. Its submission rejects with `error`, or else as cancelled. */
  discard(error?: unknown): void {
    if (this.#state !== 'steering' && this.#state !== 'queued' && this.#state !== 'running') return;
    this.#state = 'done';
    this.submission?.reject(error ?? createCancelledError());
  }

  markDone(): void {
    const isUnlogged = this.#state === 'echoed';
    this.#state = 'done';
    if (isUnlogged) this.#persistSubmission();
  }

  /** Runs once the prompt is logged or done. If it ran earlier, a crash could leave a key without a message. */
  #persistSubmission(logId?: string): void {
    try {
      this.submission?.persist(logId);
    } catch (error) {
      const text = `If this prompt is sent again after a restart, it will run again (${getErrorMessage(error)}).`;
      if (this.submission?.key !== undefined) this.eventBus.emitNotice(text);
    }
  }
}
