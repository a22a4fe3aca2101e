import type { SessionEvent } from './events.js';
import type { KnownEvent } from './log-data.js';
import { createUserEvent, stripMentionNotes } from './mentions.js';
import { getTextContent } from './tool-presentation.js';
import { getTotalInputTokens } from './usage.js';

/** Maps the log events that have no ACP counterpart, and so need no deduplication. */
export class LogEventMapper {
  #contextWindow: number | undefined;
  #summary: string | undefined;
  #commandArguments: string | undefined;

  /** If `isHistory` is true, user messages are emitted and `retry` events are not. */
  constructor(
    private readonly isHistory: boolean,
    private readonly createId: () => string,
  ) {}

  *mapEvent({ type, data }: KnownEvent): Iterable<SessionEvent> {
    switch (type) {
      case 'assistant/message': {
        if (!data.usage) return;
        const used = getTotalInputTokens(data.usage) + data.usage.outputTokens;
        yield { ...data.usage, type: 'usage' };
        if (this.#contextWindow) yield { type: 'context', used, size: this.#contextWindow };
        return;
      }
      case 'request/context':
        this.#contextWindow = data.contextWindow;
        return;
      case 'todo/write':
        return yield {
          type: 'plan',
          entries: data.todos.map(({ content, status }) => ({ content, status })),
        };
      case 'session/title':
        return yield { type: 'title', title: stripMentionNotes(data.title) };
      case 'permission/preset':
        return yield { type: 'mode', preset: data.preset };
      case 'plan/mode':
        return yield { type: 'mode', plan: data.active };
      case 'llm/retry': {
        const { retry: attempt, maxRetries: maxAttempts, delayMs, failure } = data;
        if (!this.isHistory)
          yield { type: 'retry', attempt, maxAttempts, delayMs, cause: failure?.message ?? 'unknown' };
        return;
      }
      case 'compaction/start':
        this.#summary = undefined;
        return yield { type: 'compaction', id: data.compactionId, status: 'in_progress' };
      case 'compaction/summary':
        this.#summary = getTextContent(data.summary);
        if (data.usage) yield { ...data.usage, type: 'usage' };
        return;
      case 'compaction/end': {
        const { compactionId: id, error } = data;
        if (error) return yield { type: 'compaction', id, status: 'failed', error };
        yield { type: 'compaction', id, status: 'completed', summary: this.#summary };
        const { used, size = this.#contextWindow } = data.context ?? {};
        if (used !== undefined && size) yield { type: 'context', used, size };
        return;
      }
      case 'command/run':
        this.#commandArguments = data.args?.trim();
        if (this.isHistory)
          yield createUserEvent(data.commandId ?? this.createId(), [
            { type: 'text', text: `/${data.name} ${this.#commandArguments ?? ''}`.trim() },
          ]);
        return;
      case 'command/done':
        if (data.text) yield { type: 'text', id: this.createId(), text: `${data.text}\n\n` };
        return;
      case 'user/message': {
        if (!this.isHistory || data.source?.kind !== 'user') return;
        const message = createUserEvent(data.id ?? this.createId(), data.content);
        // `/plan <message>` is logged as the command and again as a message.
        if (message.text && getTextContent(data.content) !== this.#commandArguments) yield message;
        this.#commandArguments = undefined;
      }
    }
  }
}
