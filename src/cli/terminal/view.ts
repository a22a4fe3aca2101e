import type { SessionEvent, SourceKind, StopReason, ToolCall, Usage } from '../../mapper/events.js';
import type { RejectedRequest } from '../../session/approvals/rejected-request.js';
import type { TurnResult } from '../../session/client/answer.js';
import type { Throughput } from './throughput-timer.js';

/** The result of a prompt, or of the command if it exits first. */
export interface CommandResult {
  exitCode: number;
  stopReason?: StopReason | 'error';
  /** Overrides the cause derived from `exitCode`. */
  cause?: string;
  error?: string;
  answer?: string;
  usage?: Usage;
  refused?: RejectedRequest[];
  /** Defaults to the process's uptime. */
  durationMs?: number;
}

export type PromptSummary = Throughput &
  CommandResult &
  Omit<TurnResult, 'value'> & { sessionId: string; source: SourceKind };

export interface Card {
  call: ToolCall;
  /** The title of the subagent that made the call. */
  owner?: string;
}

/** Renders a session as text or as JSON lines. */
export interface View {
  startSession(sessionId: string, cwd: string): void;
  showEvent(event: SessionEvent): void;
  /** Called when a prompt completes. `isBrief` is true in a chat, where `/status` has the details. */
  showResult(summary: PromptSummary, isBrief?: boolean): void;
  /** Called when earlier text can no longer be retracted. */
  flush?(): void;
  /** Called last, with the result of the command. */
  handleExit?(result: CommandResult): void;
  /** The caller also prints `message` to stderr. */
  showError?(message: string): void;
  /** Echoes chat input. If `isDeferred` is true, `lines` are printed after the block that is streaming. */
  showEcho?(lines: string[], isDeferred: boolean): void;
  /** The spinner's label. */
  readonly activity?: string;
  /** The session's completed tool calls, for `/show`. */
  readonly cards?: Card[];
}
