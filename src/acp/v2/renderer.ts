import type { BackgroundWork } from '@agentclientprotocol/sdk/experimental/v2';
import { AcpRenderer } from '../../mapper/acp-renderer.js';
import type { AcpUpdate, SessionEvent } from '../../mapper/events.js';
import { INTERNAL_ERROR } from '../../transport/json-rpc.js';
import { toV2Update } from './codec.js';
import { ToolCallRenderer } from './tool-call-renderer.js';

type EventOf<Type> = Extract<SessionEvent, { type: Type }>;
type SendUpdate = (sessionId: string, update: AcpUpdate, fields?: object) => void;

export interface RenderOptions {
  cwd: string;
  /** True if the renderer receives the start and end events of every background job. */
  tracksAllJobs: boolean;
  canEndJobs: boolean;
}

const MESSAGE_UPDATE_KINDS = { text: 'agent_message', thought: 'agent_thought', user: 'user_message' };
/** Capabilities that are optional in v1 and mandatory in v2. */
const BASELINE_CAPABILITIES = { session: { notices: {}, compaction: {}, tokenUsage: {} } };

export const createIdleState = (
  reason?: string,
  message?: string,
  code: number = INTERNAL_ERROR,
): object => ({
  state: 'idle',
  stopReason: reason,
  ...(reason === 'error' && message && { error: { code, message } }),
});

/** Renders the events of one session as ACP v2 updates. */
export class V2Renderer {
  readonly #toolCallRenderer: ToolCallRenderer;
  readonly #v1Renderer: AcpRenderer;
  /** The kind of each block of the running turn, by message id, for use in a retraction. */
  readonly #blockKinds = new Map<string, 'text' | 'thought'>();
  readonly #subagents = new Map<string, { renderer: V2Renderer; callId?: string }>();
  #lastStateUpdate: AcpUpdate | undefined;
  #backgroundWorkJson = '[]';

  constructor(
    private readonly sessionId: string,
    private readonly options: RenderOptions,
    private readonly sendUpdate: SendUpdate,
  ) {
    this.#toolCallRenderer = new ToolCallRenderer(options.cwd, options.canEndJobs);
    this.#v1Renderer = new AcpRenderer(sessionId, BASELINE_CAPABILITIES, (id, update, fields) =>
      sendUpdate(id, toV2Update(update), fields),
    );
  }

  /** With `isReplay`, the first chunk of a message replaces any content that the client still has for that message. */
  render(event: SessionEvent, isReplay: boolean): void {
    for (const update of this.#toUpdates(event, isReplay)) this.sendUpdate(this.sessionId, update);
    const mayChangeBackground = 'call' in event || (event.type === 'subagent' && !('text' in event.event));
    if (!mayChangeBackground || !this.#lastStateUpdate || isReplay) return;
    // Only `background` changes, so the state is repeated without its `stopReason`.
    if (JSON.stringify(this.#getBackgroundWork() ?? []) !== this.#backgroundWorkJson)
      this.sendUpdate(this.sessionId, this.#recordStateUpdate({ state: this.#lastStateUpdate.state }));
  }

  #toUpdates(event: SessionEvent, isReplay: boolean): AcpUpdate[] {
    switch (event.type) {
      case 'text':
      case 'thought':
      case 'user':
        return [this.#toMessageUpdate(event, isReplay)];
      case 'retract':
        return event.ids.map((messageId) => {
          // A client that resumed without a replay can have a block that this renderer never received.
          const kind = this.#blockKinds.get(messageId) ?? (event.lost === 'thought' ? 'thought' : 'text');
          return { sessionUpdate: MESSAGE_UPDATE_KINDS[kind], messageId, content: [] };
        });
      case 'tool_call':
      case 'tool_result':
      case 'job_end':
        return this.#toolCallRenderer.renderToolCall(event);
      case 'tool_output':
        return this.#toolCallRenderer.renderOutput(event.callId, event.text);
      case 'subagent':
        return this.#renderSubagentEvent(event, isReplay);
      case 'turn_end':
        this.#blockKinds.clear();
        return [];
      default:
        if (event.type === 'update' && event.update.sessionUpdate === 'state_update')
          return [this.#recordStateUpdate(event.update)];
        this.#v1Renderer.render(event);
        return [];
    }
  }

  #toMessageUpdate(
    { type, id: messageId, text }: EventOf<'text' | 'thought' | 'user'>,
    isReplay: boolean,
  ): AcpUpdate {
    const content = { type: 'text', text: text.toWellFormed() };
    const replacesMessage = type === 'user' || (isReplay && !this.#blockKinds.has(messageId));
    if (type !== 'user') this.#blockKinds.set(messageId, type);
    return replacesMessage
      ? { sessionUpdate: MESSAGE_UPDATE_KINDS[type], messageId, content: [content] }
      : { sessionUpdate: `${MESSAGE_UPDATE_KINDS[type]}_chunk`, messageId, content };
  }

  #recordStateUpdate(state: object): AcpUpdate {
    const background = this.#getBackgroundWork();
    this.#backgroundWorkJson = JSON.stringify(background ?? []);
    this.#lastStateUpdate = { ...state, sessionUpdate: 'state_update', background };
    return this.#lastStateUpdate;
  }

  #getBackgroundWork(): BackgroundWork[] | undefined {
    if (!this.options.tracksAllJobs) return undefined;
    const detachedSubagents = [...this.#subagents].filter(
      ([, { renderer, callId }]) =>
        !this.#toolCallRenderer.isActive(callId) &&
        (renderer.#lastStateUpdate?.state === 'running' || renderer.#backgroundWorkJson !== '[]'),
    );
    return [
      ...this.#toolCallRenderer.backgroundWork,
      ...detachedSubagents.map(([sessionId]) => ({ type: 'subagent' as const, sessionId })),
    ];
  }

  #renderSubagentEvent(
    { sessionId, callId, title, event }: EventOf<'subagent'>,
    isReplay: boolean,
  ): AcpUpdate[] {
    const update = { sessionUpdate: 'subagent_update', sessionId };
    const { renderer } = this.#subagents.getOrInsertComputed(sessionId, () => {
      this.sendUpdate(this.sessionId, { ...update, title });
      // A subagent's session is read-only for the client.
      return {
        callId,
        renderer: new V2Renderer(sessionId, { ...this.options, canEndJobs: false }, this.sendUpdate),
      };
    });
    const previousStateUpdate = renderer.#lastStateUpdate;
    renderer.render(event, isReplay);
    if (event.type === 'turn_start')
      this.sendUpdate(sessionId, renderer.#recordStateUpdate({ state: 'running' }));
    if (event.type === 'turn_end')
      this.sendUpdate(sessionId, renderer.#recordStateUpdate(createIdleState(event.reason, event.error)));
    if (renderer.#lastStateUpdate === previousStateUpdate) return [];
    return [{ ...update, state: { ...renderer.#lastStateUpdate, sessionUpdate: undefined } }];
  }
}
