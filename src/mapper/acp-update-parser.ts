import type { AcpUpdate } from './events.js';
import type { TextBlock } from './reconciler.js';
import type { ToolOutcome } from './tool-presentation.js';

/** An update from dsh's ACP server that duplicates a log event. `extra` has the fields to pass through. */
export type ParsedAcpUpdate = { extra?: object } & (
  | { kind: 'block'; block: TextBlock }
  | { kind: 'call'; callId: string; name: string; input: unknown; outcome?: ToolOutcome }
  | { kind: 'result'; callId: string; outcome: ToolOutcome }
);

interface UpdateFields extends AcpUpdate {
  messageId?: string;
  toolCallId: string;
}

const omitIfEmpty = (fields: object): object | undefined =>
  Object.keys(fields).length > 0 ? fields : undefined;

const isFinal = (status: unknown): boolean => status === 'completed' || status === 'failed';

function parseChunk({
  sessionUpdate,
  messageId,
  content,
  ...rest
}: UpdateFields): ParsedAcpUpdate | undefined {
  const { type, text, ...annotations } = (content ?? {}) as { type?: string; text?: string };
  if (type !== 'text' || !text || typeof text !== 'string') return undefined;
  const kind = sessionUpdate === 'agent_message_chunk' ? 'text' : 'thought';
  // Unknown fields and annotations are sent in a separate chunk with empty text.
  const extra = omitIfEmpty({ ...rest, ...annotations }) && {
    ...rest,
    content: { ...annotations, type, text: '' },
  };
  return { kind: 'block', block: { kind, text, messageId }, extra };
}

function parseToolCall({
  sessionUpdate: _update,
  toolCallId,
  status,
  rawInput,
  ...fields
}: UpdateFields): ParsedAcpUpdate {
  const { title, kind = 'other', ...rest } = fields;
  // dsh sends the kind `other` and the tool's name as the title. Any other kind is passed through with its title.
  const extra = omitIfEmpty(kind === 'other' ? rest : fields);
  const outcome = isFinal(status) ? { failed: status === 'failed', content: [] } : undefined;
  return {
    kind: 'call',
    callId: toolCallId,
    name: String(fields.name ?? title),
    input: rawInput,
    outcome,
    extra,
  };
}

function parseToolResult({
  sessionUpdate: _update,
  toolCallId,
  status,
  content,
  ...rest
}: UpdateFields): ParsedAcpUpdate | undefined {
  if (!isFinal(status) || !Array.isArray(content ?? [])) return undefined;
  const items = (content ?? []) as { type: string; content?: { type: string } }[];
  const blocks = items.flatMap((item) => item?.content ?? []);
  const attachments = blocks.filter(({ type }) => type !== 'text');
  // Non-text content is passed through, because the log has only a reference to an image.
  const hasNonTextContent = attachments.length > 0 || blocks.length < items.length;
  const outcome = { failed: status === 'failed', content: blocks, attachments };
  return {
    kind: 'result',
    callId: toolCallId,
    outcome,
    extra: omitIfEmpty(hasNonTextContent ? { ...rest, content } : rest),
  };
}

/** Returns undefined for an update that has no counterpart in the log. */
export function parseAcpUpdate(update: AcpUpdate): ParsedAcpUpdate | undefined {
  switch (update.sessionUpdate) {
    case 'agent_message_chunk':
    case 'agent_thought_chunk':
      return parseChunk(update as UpdateFields);
    case 'tool_call':
      return parseToolCall(update as UpdateFields);
    case 'tool_call_update':
      return parseToolResult(update as UpdateFields);
    default:
      return undefined;
  }
}
