import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { SessionEvent, ToolCall } from '../mapper/events.js';
import type { Session } from '../session/api.js';
import type { ModelRequest, Reply, ScriptedModel, ScriptedReply, Step } from './model/server.js';

/** A session whose turns the scripted model answers. It emits `text` for each text delta. */
export class ScriptedSession extends EventEmitter<{ text: [] }> {
  /** The assistant's text in the latest turn. */
  text = '';
  /** Decides each permission request. */
  shouldApprove: (call: ToolCall) => boolean = () => false;

  constructor(
    readonly session: Session,
    private readonly model: ScriptedModel,
  ) {
    super();
    session.subscribe({
      handleEvent: (event) => this.#handleEvent(event),
      handleStateChange: () => {},
      handleUserRequest: async (request) => {
        if (request.kind !== 'permission') return {};
        const optionKind = this.shouldApprove(request.call) ? 'allow_once' : 'reject_once';
        return { optionId: request.options.find(({ kind }) => kind === optionKind)?.optionId };
      },
    });
  }

  /** Runs one turn. The model gives one of `replies` to each request, in order. */
  async runTurn(...replies: ScriptedReply[]): Promise<void> {
    this.text = '';
    const content = [{ type: 'text', text: this.model.script(...replies) }];
    const { stopReason } = await this.session.prompt({ id: randomUUID(), content });
    if (stopReason !== 'end_turn')
      throw new Error(`the turn ended with "${stopReason}", expected "end_turn"`);
  }

  /** Runs a turn that has `replies` and then `finalReply`. Returns the last request, which has all tool results. */
  async captureRequest(replies: ScriptedReply[] = [], finalReply: Reply = ['Done.']): Promise<ModelRequest> {
    let lastRequest: ModelRequest | undefined;
    await this.runTurn(...replies, (request) => {
      lastRequest = request;
      return finalReply;
    });
    if (!lastRequest) throw new Error('the turn ended before the scripted model received its last request');
    return lastRequest;
  }

  /** Runs a turn that has one model step for each of `calls`. Returns the request that has their results. */
  callTools(...calls: Step[]): Promise<ModelRequest> {
    return this.captureRequest(calls.map((call) => [call]));
  }

  #handleEvent(event: SessionEvent): void {
    if (event.type !== 'text') return;
    this.text += event.text;
    this.emit('text');
  }
}
