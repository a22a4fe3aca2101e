/** Parses the `data` of dsh's log events, in every log format. */

import type { Chunk } from '../transport/chunks.js';
import { STEP_LIMIT } from '../transport/records.js';
import type { PlanEntry, StopReason, Usage } from './events.js';
import type { TextBlock } from './reconciler.js';
import type { ToolOutcome } from './tool-presentation.js';

interface Failure {
  message?: string;
  /** The status of the provider's HTTP response. */
  status?: number;
}

interface ResultBlock {
  type?: string;
  content: ResultBlock[];
  isError?: boolean;
  data?: string;
  mimeType?: string;
}

export interface LogData {
  'approval/asked': { id?: string; callId?: string; reason?: string };
  'approval/decided': { id?: string; outcome: string };
  'assistant/chunk': { chunk: Chunk };
  'assistant/message': { message: { id: string; content: { type: string; text?: string }[] }; usage?: Usage };
  'command/done': { text?: string };
  'command/run': { commandId?: string; name: string; args?: string };
  /** The plugin adds `context`. */
  'compaction/end': { compactionId: string; error?: string; context?: { used: number; size?: number } };
  'compaction/start': { compactionId: string };
  'compaction/summary': { summary: unknown; usage?: Usage };
  'job/registered': { jobId: string; toolCall?: { callId: string } };
  'job/settled': { jobId: string; status: string; detail?: string };
  'llm/retry': { retry: number; maxRetries?: number; delayMs: number; failure?: Failure };
  'permission/preset': { preset: string };
  'plan/mode': { active: boolean };
  'request/context': { contextWindow?: number };
  'sandbox/mode': { mode: string };
  'session/title': { title: string };
  /** `name` exists since dsh 0.4. A `one-shot` child ends before its call does. */
  'subagent/catalog': { childId: string; mode: string; label?: string; name?: string };
  'subagent/descriptor': { label?: string };
  'todo/write': { todos: PlanEntry[] };
  'tool/call': { callId: string; name: string; arguments: string };
  'tool/result': { message: ResultBlock & { source: { callId: string } }; meta?: ToolOutcome['meta'] };
  'turn/end': { reason: { kind: string; error?: Failure; reason?: { reason?: string } } };
  'user/message': {
    id?: string;
    content: unknown;
    source?: { kind: string; sections?: { name: string; text?: string }[] };
  };
  /** Written by dsh 0.2. */
  'working-directory/change': { cwd: string };
  /** Written by dsh 0.4. */
  'workspace-root/change': { cwd: string };
}

export type KnownEvent = { [Type in keyof LogData]: { type: Type; data: LogData[Type] } }[keyof LogData];

export function getMessageBlocks({ message }: LogData['assistant/message']): TextBlock[] {
  return message.content.flatMap(({ type, text }): TextBlock[] => {
    if (!text || (type !== 'text' && type !== 'reasoning')) return [];
    return [{ kind: type === 'text' ? 'text' : 'thought', text, messageId: message.id }];
  });
}

/** Up to log format 3 a block wraps the result; from format 4 the message is the result. */
export function getToolOutcome({ message, meta }: LogData['tool/result']): ToolOutcome {
  const { content, isError } = message.content[0]?.type === 'tool-result' ? message.content[0] : message;
  // Image blocks have `data` only in a history.
  const attachments = (Array.isArray(content) ? content : []).flatMap((block) =>
    block?.type === 'image' && block.data
      ? { type: 'image', data: block.data, mimeType: block.mimeType }
      : [],
  );
  return { failed: isError === true, content, attachments, meta };
}

const STOP_REASONS: Record<string, StopReason | 'error'> = {
  aborted: 'cancelled',
  blocked: 'refusal',
  error: 'error',
  interrupted: 'cancelled',
  'max-tokens': 'max_tokens',
};

export const getStopReason = ({ reason }: LogData['turn/end']): StopReason | 'error' =>
  reason.reason?.reason === STEP_LIMIT ? 'max_turn_requests' : (STOP_REASONS[reason.kind] ?? 'end_turn');

/** Error messages differ between providers, so the HTTP status is appended unless `message` contains it. */
export function getTurnError({ reason: { error } }: LogData['turn/end']): string | undefined {
  const { message, status } = error ?? {};
  return status && !message?.includes(String(status)) ? `${message ?? 'no cause'} (HTTP ${status})` : message;
}
