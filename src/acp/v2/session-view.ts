import type { AcpUpdate, SessionEvent } from '../../mapper/events.js';
import { getUsage } from '../../mapper/usage.js';
import { isRunning, type PromptBlock, type Session, type SessionState } from '../../session/api.js';
import type { RenderEvent } from '../../session/client/event-writer.js';
import {
  createCancelledError,
  type JsonObject,
  type RpcErrorBody,
  type RpcMessage,
} from '../../transport/json-rpc.js';
import { type AcpClientConnection, createUpdateMessage } from '../connection.js';
import { CustomAnswerReader } from '../custom-answer-reader.js';
import { sendUserRequest } from '../user-requests.js';
import { toV2Commands, toV2ConfigOptions, toV2PermissionParams } from './codec.js';
import { createIdleState, V2Renderer } from './renderer.js';

type V2SessionState = 'idle' | 'running' | 'requires_action';

/** Sends the events, state changes and user requests of one session to one ACP v2 client. */
export class V2SessionView {
  /** The content of this client's prompts that are not yet in the conversation, by prompt id. */
  readonly #pendingPrompts = new Map<string, PromptBlock[]>();
  readonly #render: RenderEvent;
  readonly #customAnswerReader: CustomAnswerReader;
  #reportedState: V2SessionState = 'idle';
  #promptId: string | null = null;
  #hasFailed = false;

  constructor(
    private readonly session: Session,
    private readonly connection: AcpClientConnection,
    shouldReplay: boolean,
  ) {
    const { id, cwd, joined, state } = session;
    const canEndJobs = state.commands?.some(({ name }) => name === 'jobs') ?? false;
    const tracksAllJobs = canEndJobs && (!joined || (shouldReplay && !joined.partial));
    const messages: RpcMessage[] = [];
    const renderer = new V2Renderer(id, { cwd, canEndJobs, tracksAllJobs }, (...update) =>
      messages.push(createUpdateMessage(...update)),
    );
    const createRender =
      (isReplay: boolean): RenderEvent =>
      (event) => {
        renderer.render(event, isReplay);
        return messages.splice(0);
      };
    this.#render = createRender(false);
    this.#customAnswerReader = new CustomAnswerReader(session, (event) => this.#writeEvent(event));
    if (shouldReplay) this.#replayHistory(createRender(true));
  }

  /** Starts to send live updates. User requests are deferred until `openResponseSent` resolves. */
  subscribe(openResponseSent: Promise<void>, reportsIdle: boolean): void {
    const { session, connection } = this;
    session.subscribe({
      handleEvent: (event) => this.#writeEvent(event),
      handleStateChange: (changes) => this.#handleStateChange(changes),
      handleUserRequest: async (request, { signal }) => {
        await openResponseSent;
        return sendUserRequest(request, {
          ...connection,
          sessionId: session.id,
          signal,
          formatPermissionParams: (params) => toV2PermissionParams(request, params),
          readCustomAnswer: () => this.#customAnswerReader.waitForAnswer(signal),
        });
      },
    });
    const { status, promptId } = session.state;
    this.#promptId = promptId;
    if (isRunning(status)) this.#reportState(status === 'waiting' ? 'requires_action' : 'running');
    else if (reportsIdle) this.#reportState('idle');
  }

  /** Resolves with the message id when the prompt has been added to the conversation. */
  async submitPrompt(
    content: PromptBlock[],
    idempotencyKey: string | undefined,
    extra: JsonObject,
    signal: AbortSignal,
  ): Promise<string> {
    if (signal.aborted) throw createCancelledError();
    const id = crypto.randomUUID();
    const shouldClaimKey = idempotencyKey !== undefined && this.#customAnswerReader.isAnswer(content);
    const originalId = shouldClaimKey ? await this.session.claimKey(idempotencyKey, id) : id;
    if (originalId !== id) return originalId;
    if (this.#customAnswerReader.consumePrompt(content)) {
      this.#writeUpdate({ sessionUpdate: 'user_message', messageId: id, content });
      return id;
    }
    this.#pendingPrompts.set(id, content);
    signal.addEventListener('abort', () => this.#cancelQueuedPrompt(id));
    try {
      return await this.session.submit({ id, content, extra }, shouldClaimKey ? undefined : idempotencyKey);
    } finally {
      this.#pendingPrompts.delete(id);
    }
  }

  handleFailure({ message, code }: RpcErrorBody): void {
    this.#hasFailed = true;
    if (this.#reportedState === 'idle') return;
    this.#reportedState = 'idle';
    this.#writeUpdate({ sessionUpdate: 'state_update', ...createIdleState('error', message, code) });
  }

  #cancelQueuedPrompt(id: string): void {
    if (this.session.state.promptId !== id) void this.session.cancel(id);
  }

  #replayHistory(render: RenderEvent): void {
    const { history, joined } = this.session;
    // Usage events and notices are not replayed, except the initial notice that reports a truncated history.
    for (const [index, event] of history.entries())
      if (event.type === 'notice' ? index === 0 && joined?.partial : !getUsage(event))
        this.connection.writer.writeEvent(render, event);
    this.#writeUpdate({ sessionUpdate: 'replay_complete' });
  }

  #writeEvent(event: SessionEvent): void {
    // `event` has only the text. The client that sent the prompt receives the full content, with attachments.
    const content = event.type === 'user' && this.#pendingPrompts.get(event.id);
    if (content) this.#writeUpdate({ sessionUpdate: 'user_message', messageId: event.id, content });
    else this.connection.writer.writeEvent(this.#render, event);
  }

  #handleStateChange(changes: Partial<SessionState>): void {
    const { state } = this.session;
    if (changes.commands)
      this.#writeUpdate({
        sessionUpdate: 'available_commands_update',
        availableCommands: toV2Commands(state.commands),
      });
    if (changes.configOptions || changes.modes)
      this.#writeUpdate({
        sessionUpdate: 'config_option_update',
        configOptions: toV2ConfigOptions(state.configOptions),
      });

    // Detaching from a shared session does not stop the running prompt, so no idle state is reported.
    if (this.#hasFailed || (state.status === 'closed' && state.promptId)) return;
    const { status, promptId } = state;
    // Report each prompt's stop reason, even if the next prompt starts immediately.
    const isNextPrompt = this.#promptId && promptId && promptId !== this.#promptId;
    this.#promptId = promptId;
    if (this.#reportedState !== 'idle' && (isNextPrompt || !isRunning(status))) this.#reportState('idle');
    if (status === 'busy' && this.#reportedState !== 'running') this.#reportState('running');
    // A request from a background subagent does not block a turn.
    const isBlocked = status === 'waiting' && (this.#reportedState === 'running' || promptId);
    if (isBlocked && this.#reportedState !== 'requires_action') this.#reportState('requires_action');
  }

  #reportState(state: V2SessionState): void {
    this.#reportedState = state;
    if (state !== 'idle') return void this.#writeUpdate({ sessionUpdate: 'state_update', state });
    const { reason, error, code, unfinished, branch } = this.session.state.outcome ?? {};
    this.#writeUpdate({
      sessionUpdate: 'state_update',
      ...createIdleState(reason, error, code),
      ...((unfinished || branch) && { _meta: { hnx: { unfinished, branch } } }),
    });
  }

  /** Queues `update` as an event, to preserve its order: events are rendered lazily, when they are written. */
  #writeUpdate(update: AcpUpdate): void {
    this.connection.writer.writeEvent(this.#render, { type: 'update', update });
  }
}
