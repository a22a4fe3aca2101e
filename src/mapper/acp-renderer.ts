import { CommandOutputRenderer } from './acp-output.js';
import { escapeMarkdown, getToolCallContent, getToolCallFields, SubagentProgress } from './acp-tool-calls.js';
import type { AcpUpdate, SessionEvent, ToolCall } from './events.js';
import { getUsage, toAcpUsage } from './usage.js';

/** The client capabilities that determine how an event is rendered. */
export interface ClientCapabilities {
  session?: { notices?: object | null; compaction?: object | null; tokenUsage?: object | null } | null;
  subagents?: object | null;
  plan?: object | null;
  _meta?: { terminal_output?: unknown } | null;
  elicitation?: { form?: object | null } | null;
}

type Send = (sessionId: string, update: AcpUpdate, fields?: object) => void;
type EventOf<Type> = Extract<SessionEvent, { type: Type }>;

const CHUNK_UPDATE_KINDS = {
  text: 'agent_message_chunk',
  thought: 'agent_thought_chunk',
  user: 'user_message_chunk',
};
const MAX_FINISHED_CALLS = 64;

export const createTextChunk = (sessionUpdate: string, messageId: unknown, text: string): AcpUpdate => ({
  sessionUpdate,
  messageId,
  // A commit can end in a lone surrogate, which a strict JSON parser rejects.
  content: { type: 'text', text: text.toWellFormed() },
});

/** A session has one plan, its todo list, so `planId` is constant. */
export const createPlanUpdate = (entries: unknown): AcpUpdate => ({
  sessionUpdate: 'plan_update',
  plan: { type: 'items', planId: 'plan', entries },
});

/** Converts one session's typed events to the ACP updates that one client supports. */
export class AcpRenderer {
  /** The open tool calls, and the most recently finished ones, whose background subagents may still be running. */
  readonly #toolCalls = new Map<string, { call: ToolCall; progress?: SubagentProgress }>();
  readonly #finishedCallIds: string[] = [];
  #noticeCount = 0;
  readonly #outputRenderer: CommandOutputRenderer;
  readonly #children = new Map<string, AcpRenderer>();

  constructor(
    private readonly sessionId: string,
    private readonly client: ClientCapabilities,
    private readonly send: Send,
    private readonly cwd?: string,
  ) {
    this.#outputRenderer = new CommandOutputRenderer(client._meta?.terminal_output === true, cwd);
  }

  render(event: SessionEvent): void {
    if (event.type === 'user' && event.content) {
      for (const content of event.content)
        this.send(
          this.sessionId,
          content.type === 'text'
            ? createTextChunk(CHUNK_UPDATE_KINDS.user, event.id, content.text)
            : { sessionUpdate: CHUNK_UPDATE_KINDS.user, messageId: event.id, content },
        );
      return;
    }
    for (const update of this.#outputRenderer.getUpdates(event, () => this.#toUpdate(event)))
      this.send(this.sessionId, update, event.type === 'update' ? event.fields : undefined);
  }

  #toUpdate(event: SessionEvent): AcpUpdate | undefined {
    switch (event.type) {
      case 'text':
      case 'thought':
      case 'user':
        return createTextChunk(CHUNK_UPDATE_KINDS[event.type], event.id, event.text);
      case 'retract':
        return this.#renderRetraction(event);
      case 'tool_call':
      case 'tool_result':
      case 'job_end':
        return this.#renderToolCall(event);
      case 'plan':
        return this.#renderPlan(event);
      case 'title':
        return { sessionUpdate: 'session_info_update', title: event.title };
      case 'context':
        return { sessionUpdate: 'usage_update', used: event.used, size: event.size };
      case 'usage':
        return this.#renderTokenUsage(event);
      case 'retry': {
        const attemptLabel = event.maxAttempts ? `${event.attempt} of ${event.maxAttempts}` : event.attempt;
        return this.#renderNotice('warning', `Retrying the model request (${attemptLabel})`, event.cause);
      }
      case 'notice':
        return (
          this.#renderNotice('warning', event.text) ??
          createTextChunk(
            CHUNK_UPDATE_KINDS.text,
            `notice-${++this.#noticeCount}`,
            `\n\n[${escapeMarkdown(event.text)}]\n\n`,
          )
        );
      case 'compaction':
        return this.#renderCompaction(event);
      case 'subagent':
        return this.client.subagents
          ? this.#renderSubagentSession(event)
          : (this.#renderTokenUsage(event) ?? this.#renderSubagentProgress(event));
      case 'update':
        return event.update;
      default:
        return undefined;
    }
  }

  #renderPlan(event: EventOf<'plan'>): AcpUpdate {
    const entries = event.entries.map((entry) => ({ ...entry, priority: 'medium' }));
    return this.client.plan ? createPlanUpdate(entries) : { sessionUpdate: 'plan', entries };
  }

  #renderTokenUsage(event: SessionEvent): AcpUpdate | undefined {
    const usage = this.client.session?.tokenUsage ? getUsage(event) : undefined;
    return usage && { sessionUpdate: 'token_usage', usage: toAcpUsage(usage) };
  }

  #renderNotice(severity: string, title: string, description?: string): AcpUpdate | undefined {
    return this.client.session?.notices
      ? { sessionUpdate: 'notice', severity, title, description }
      : undefined;
  }

  /** ACP v1 cannot retract text. `_meta` has the message ids for a client that supports retraction. */
  #renderRetraction({ ids, reason, lost }: EventOf<'retract'>): AcpUpdate | undefined {
    if (lost === 'whitespace') return undefined;
    const title = `The ${lost === 'text' ? 'reply' : 'thought'} above was discarded`;
    const fallbackChunk = createTextChunk(
      CHUNK_UPDATE_KINDS[lost],
      `${ids[0]}-discarded`,
      `\n\n[${title}.]\n\n`,
    );
    return {
      ...(this.#renderNotice('warning', title, reason) ?? fallbackChunk),
      _meta: { hnx: { retract: ids } },
    };
  }

  #renderToolCall({ type, call }: EventOf<'tool_call' | 'tool_result' | 'job_end'>): AcpUpdate {
    const existingEntry = this.#toolCalls.get(call.id);
    // The input can be large, and is never sent again.
    this.#toolCalls.set(call.id, { ...existingEntry, call: { ...call, input: undefined } });
    const isFinished = type !== 'tool_call' && call.background !== 'running';
    if (isFinished && this.#finishedCallIds.push(call.id) > MAX_FINISHED_CALLS) {
      const oldestId = this.#finishedCallIds.shift() as string;
      if (!this.#toolCalls.get(oldestId)?.progress) this.#toolCalls.delete(oldestId);
    }
    const fields = getToolCallFields(call);
    const omittedFields = existingEntry && type !== 'tool_call' ? { rawInput: undefined } : {};
    return { sessionUpdate: existingEntry ? 'tool_call_update' : 'tool_call', ...fields, ...omittedFields };
  }

  #renderCompaction({ id, status, summary, error }: EventOf<'compaction'>): AcpUpdate | undefined {
    if (!this.client.session?.compaction) {
      return status === 'completed'
        ? this.#renderNotice('info', 'The conversation was compacted')
        : undefined;
    }
    const blocks = summary ? [{ type: 'text', text: summary }] : undefined;
    return { sessionUpdate: 'compaction_update', compactionId: id, status, summary: blocks, error };
  }

  #renderSubagentProgress({ callId = '', event }: EventOf<'subagent'>): AcpUpdate | undefined {
    const entry = this.#toolCalls.get(callId);
    if (!entry) return undefined;
    entry.progress ??= new SubagentProgress();
    if (!entry.progress.add(event)) return undefined;
    const content = [...getToolCallContent(entry.call), ...entry.progress.content];
    return { sessionUpdate: 'tool_call_update', toolCallId: callId, content };
  }

  #renderSubagentSession({ sessionId, title, event }: EventOf<'subagent'>): AcpUpdate | undefined {
    const update = { sessionUpdate: 'subagent_update', sessionId };
    let child = this.#children.get(sessionId);
    if (!child) {
      child = new AcpRenderer(sessionId, this.client, this.send, this.cwd);
      this.#children.set(sessionId, child);
      this.send(this.sessionId, { ...update, title });
    }
    child.render(event);
    if (event.type === 'turn_start') return { ...update, state: { state: 'running' } };
    if (event.type !== 'turn_end') return undefined;
    return {
      ...update,
      state: { state: 'idle', stopReason: event.reason === 'error' ? undefined : event.reason },
    };
  }
}
