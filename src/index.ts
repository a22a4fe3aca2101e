import { Channel, type ChannelOptions } from './library/channel.js';

/** Connects to dsh and resolves when it is ready. Starts a private dsh process, or with `daemon` uses a shared one. */
export function openChannel(options: ChannelOptions = {}): Promise<Channel> {
  return Channel.open(options);
}

export type { PermissionRequest, QuestionRequest } from './library/callbacks.js';
export type { Channel, ChannelOptions, NewSessionOptions, SessionOptions } from './library/channel.js';
export type { Session } from './library/session.js';
export type { PromptOptions, Turn, TurnResult } from './library/turn.js';
export type { Worktree } from './library/worktree.js';
export type {
  FileDiff,
  PlanEntry,
  SessionEvent,
  SourceKind,
  StopReason,
  ToolCall,
  ToolKind,
  Usage,
} from './mapper/events.js';
export { KeptText } from './mapper/transcript.js';
export type {
  AuthStatus,
  Command,
  ConfigChoice,
  ConfigOption,
  McpServerStatus,
  PromptBlock,
  Status,
  SteerOutcome,
  StoredSession,
} from './session/api.js';
export type { RejectedRequest } from './session/approvals/rejected-request.js';
export type { PermissionDecision, QuestionAnswer } from './session/approvals/replies.js';
export type {
  Attribution,
  FileChange,
  Restored,
  RestoreOptions,
  RestorePoint,
  RewindOptions,
  TurnDiff,
} from './session/undo/types.js';
export { RpcError } from './transport/json-rpc.js';
export type { Question } from './transport/records.js';
export type { ApplyOptions, ApplyResult, DiscardResult, TaskStats } from './worktrees/index.js';
