/** The typed event stream: the same for every dsh version and every source. */
import { getOutputTail } from './output-tail.js';

/** The maximum number of output characters that are buffered for a slow reader. */
export const MAX_UNREAD_OUTPUT: number = 4 * 1024 * 1024;

export type ToolKind =
  'read' | 'edit' | 'delete' | 'move' | 'search' | 'execute' | 'think' | 'fetch' | 'switch_mode' | 'other';

export interface FileDiff {
  path: string;
  /** `null` for a new file. */
  oldText: string | null;
  newText: string;
  /**
   * Before a call runs, this is set only if the diff was verified against the disk. The texts of an `update` are
   * excerpts.
   */
  operation?: 'add' | 'overwrite' | 'update' | 'delete';
  /** The file whose content is moved to `path`. That file has a diff of its own. */
  movedFrom?: string;
  /** Describes what `oldText` and `newText` omit, such as the content of a binary file. */
  note?: string;
}

/** The current state of a tool call. Paths are absolute. */
export interface ToolCall {
  id: string;
  name: string;
  title: string;
  kind: ToolKind;
  /**
   * `pending` while the model generates the arguments, and while the call waits for approval. A command with a non-zero
   * exit code is `failed`.
   */
  status: 'pending' | 'in_progress' | 'completed' | 'failed';
  input?: unknown;
  /** The tool's description of the call. */
  detail?: string;
  /** The working directory of the call, if it differs from the session's. */
  cwd?: string;
  /** For a file tool, every path that it writes or deletes, including the source and the destination of a move. */
  locations?: { path: string; line?: number }[];
  diffs?: FileDiff[];
  output?: string;
  /** ACP content blocks of the result that are not text. */
  attachments?: object[];
  exitCode?: number;
  signal?: string;
  /** Set if the call started a background job. `lost` means that dsh can no longer report the job's exit. */
  background?: 'running' | 'ended' | 'lost';
}

/** A part of a user's message, as one of ACP's content blocks. */
export type UserBlock =
  | { type: 'text'; text: string }
  | { type: 'resource_link'; name: string; uri: string }
  | { type: 'image'; data: string; mimeType: string };

export interface PlanEntry {
  content: string;
  status: 'pending' | 'in_progress' | 'completed';
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  reasoningTokens?: number;
}

export type StopReason = 'end_turn' | 'max_tokens' | 'max_turn_requests' | 'refusal' | 'cancelled';

/** The source of a session's text, in order of preference. */
export type SourceKind = 'tap' | 'tail' | 'committed';

/** An ACP `session/update` payload. */
export interface AcpUpdate {
  sessionUpdate: string;
  [field: string]: unknown;
}

export type SessionEvent =
  /** Text to append to the block `id`. */
  | { type: 'text' | 'thought'; id: string; text: string }
  /** dsh discarded the blocks `ids`: remove them. `lost` is the most significant kind of content that they had. */
  | { type: 'retract'; ids: string[]; reason: string; lost: 'text' | 'thought' | 'whitespace' }
  /** The following events replay the conversation. They replace all earlier events of this session. */
  | { type: 'replay' }
  /** A user message, in a history or for a session's subscribers. `content` is set if it has mentions or images. */
  | { type: 'user'; id: string; text: string; content?: UserBlock[] }
  /** A call is announced or has started. Each call then has exactly one `tool_result`. */
  | { type: 'tool_call' | 'tool_result'; call: ToolCall }
  /** Output to append for the tool call `callId`. The `output` of its result then contains nothing new. */
  | { type: 'tool_output'; callId: string; text: string }
  /** The job of a call whose result had `background: 'running'` has ended. `call` is the final outcome. */
  | { type: 'job_end'; call: ToolCall }
  | { type: 'plan'; entries: PlanEntry[] }
  | { type: 'title'; title: string }
  | { type: 'mode'; preset?: string; plan?: boolean }
  /** The token usage of one model request. */
  | ({ type: 'usage' } & Usage)
  /** The used tokens and the size of the context window. */
  | { type: 'context'; used: number; size: number }
  | { type: 'retry'; attempt: number; maxAttempts?: number; delayMs: number; cause: string }
  | {
      type: 'compaction';
      id: string;
      status: 'in_progress' | 'completed' | 'failed';
      summary?: string;
      error?: string;
    }
  /** A message from hnx-tap or a plugin to the user. It is not model output. */
  | { type: 'notice'; text: string }
  | { type: 'turn_start' }
  | { type: 'turn_end'; reason: StopReason | 'error'; error?: string }
  /** An event of the subagent `sessionId`, which the call `callId` started. */
  | { type: 'subagent'; sessionId: string; callId?: string; title: string; event: SessionEvent }
  | { type: 'source'; source: SourceKind; cause?: string }
  /** An unchanged ACP update that has no event type, and the other `fields` of its notification. */
  | { type: 'update'; update: AcpUpdate; fields?: object };

export type Emit = (event: SessionEvent) => void;

/** Returns one event equivalent to both if `next` continues `last`. Neither argument is mutated. */
export function mergeEvents(last: SessionEvent, next: SessionEvent): SessionEvent | undefined {
  if ((last.type === 'text' || last.type === 'thought') && next.type === last.type) {
    return last.id === next.id ? { type: last.type, id: last.id, text: last.text + next.text } : undefined;
  }
  if (last.type === 'tool_output' && next.type === 'tool_output' && last.callId === next.callId) {
    const text = last.text + next.text;
    return {
      ...last,
      text: text.length > MAX_UNREAD_OUTPUT ? getOutputTail(text, MAX_UNREAD_OUTPUT / 2) : text,
    };
  }
  if (last.type !== 'subagent' || next.type !== 'subagent' || last.sessionId !== next.sessionId)
    return undefined;
  const event = mergeEvents(last.event, next.event);
  return event && { ...next, event };
}

export type TurnEnd = Extract<SessionEvent, { type: 'turn_end' }>;

/** Returns a random prefix, which makes ids unique across processes and across openings of a session. */
export const newIdPrefix = (): string => `${Math.random().toString(16).slice(2, 10).padEnd(8, '0')}-`;
