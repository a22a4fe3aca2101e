import { createTextChunk } from '../../mapper/acp-renderer.js';
import { escapeMarkdown } from '../../mapper/acp-tool-calls.js';
import type { AcpUpdate, SessionEvent, TurnEnd } from '../../mapper/events.js';
import { MarkdownTracker } from './markdown-tracker.js';

const USER_CHUNK = 'user_message_chunk';
const AGENT_CHUNK = 'agent_message_chunk';
const CHUNK_KINDS = new Set([USER_CHUNK, AGENT_CHUNK, 'agent_thought_chunk']);

/** Consecutive chunks of one `kind`. `messageId` is that of the latest chunk. */
interface ChunkSequence {
  kind: string;
  messageId?: unknown;
  /** The last two characters of the sequence. */
  suffix: string;
  markdown: MarkdownTracker;
}

function formatMissingReply({ reason, error }: TurnEnd): string {
  if (reason === 'cancelled') return 'The turn was cancelled.';
  return error ? `The turn failed: ${escapeMarkdown(error)}` : 'There was no reply.';
}

/**
 * Inserts separators between the messages of one session. Editors concatenate consecutive chunks of one kind into one
 * Markdown document regardless of `messageId`, so an unclosed code block would include the next message.
 */
export class MessageSeparator {
  #sequence: ChunkSequence | undefined;
  /** A message that was interrupted inside a code block. `opener` reopens the block if the message continues. */
  #interruptedMessage: { messageId: unknown; opener: string } | undefined;
  /** The end of a turn that produced no output after the user's message. */
  #unansweredTurnEnd: TurnEnd | undefined;
  #placeholderCount = 0;

  /** Records a user message that the client sent, and therefore displays without an update. */
  recordClientMessage(): void {
    this.#sequence = { kind: USER_CHUNK, suffix: '', markdown: new MarkdownTracker() };
  }

  handleEvent(event: SessionEvent): void {
    if (event.type === 'turn_end' && this.#sequence?.kind === USER_CHUNK) this.#unansweredTurnEnd = event;
  }

  /** Returns the updates to send before `update`. */
  getSeparators(update: AcpUpdate): AcpUpdate[] {
    const { sessionUpdate: kind, messageId } = update;
    if (kind === 'tool_call') this.#sequence = this.#unansweredTurnEnd = undefined;
    const text = (update.content as { text?: string } | undefined)?.text;
    if (!CHUNK_KINDS.has(kind) || text === '') return [];
    const previousSequence = this.#sequence;
    const sequence =
      previousSequence?.kind === kind
        ? previousSequence
        : { kind, suffix: '', markdown: new MarkdownTracker() };
    const separators =
      sequence === previousSequence && previousSequence.messageId !== messageId
        ? this.#createSeparators(sequence, update, text ?? '')
        : [];
    if (messageId !== undefined && this.#interruptedMessage?.messageId === messageId) {
      separators.push(createTextChunk(kind, messageId, this.#interruptedMessage.opener));
      sequence.markdown.appendText(this.#interruptedMessage.opener);
      this.#interruptedMessage = undefined;
    }
    if (kind !== USER_CHUNK) sequence.markdown.appendText(text ?? '');
    this.#sequence = Object.assign(sequence, {
      messageId,
      suffix: (sequence.suffix + (text ?? '').slice(-2)).slice(-2),
    });
    this.#unansweredTurnEnd = undefined;
    return separators;
  }

  #createSeparators(sequence: ChunkSequence, nextUpdate: AcpUpdate, text: string): AcpUpdate[] {
    if (sequence.kind === USER_CHUNK) {
      if (!this.#unansweredTurnEnd) return [createTextChunk(USER_CHUNK, nextUpdate.messageId, '\n\n')];
      return [
        createTextChunk(
          AGENT_CHUNK,
          `unanswered-${++this.#placeholderCount}`,
          `[${formatMissingReply(this.#unansweredTurnEnd)}]`,
        ),
      ];
    }
    const { closer, opener } = sequence.markdown.closeBlock();
    if (opener) this.#interruptedMessage = { messageId: sequence.messageId, opener };
    const suffix = sequence.suffix + closer;
    const hasBlankLine = suffix.endsWith('\n\n') || text.startsWith('\n\n');
    const padding = hasBlankLine ? '' : suffix.endsWith('\n') ? '\n' : '\n\n';
    sequence.markdown.appendText(padding);
    // The separator has the id of the preceding message, so that a retraction of that message removes it too.
    return closer || padding ? [createTextChunk(sequence.kind, sequence.messageId, closer + padding)] : [];
  }
}
