/**
 * The core's interface, and the only one that adapters use. `LocalHost` implements it. `DaemonClient` calls a
 * `LocalHost` in the daemon, so all arguments and results must be serializable as JSON.
 */

import type {
  AgentInfo,
  AuthStatus,
  DshListener,
  McpServerStatus,
  Prompt,
  PromptResult,
  PromptSettings,
  SessionConfig,
  UserRequest,
  UserResponse,
  Workspace,
} from '../dsh/types.js';
import type { SessionEvent, SourceKind, TurnEnd } from '../mapper/events.js';
import type { JsonObject, RpcErrorBody, RpcMessage } from '../transport/json-rpc.js';
import type { UndoActions } from './undo/types.js';

export { createSessionNotFoundError, getFailureCause, NO_API_KEY_ERROR } from '../dsh/failures.js';
export type { Trace } from '../dsh/trace.js';
export type * from '../dsh/types.js';
export { ACP_VERSION } from '../dsh/versions.js';
export type * from './undo/types.js';

/** The actions outside a session. The daemon forwards those listed in `HOST_ACTIONS`. */
export interface HostActions {
  /** Waits for a dsh process, and resolves with its capabilities. `initializeParams` is sent in ACP's `initialize`. */
  start(initializeParams?: JsonObject): Promise<AgentInfo>;
  /** Returns one page of the stored sessions, most recently updated first. */
  list(filter: ListRequest): Promise<SessionPage>;
  /** Copies a live or stored session, and resolves with the copy's id. `cwd` must be the session's directory, unless that no longer exists. */
  fork(sessionId: string, cwd?: string): Promise<string>;
  /** Resolves with the title as dsh has stored it. */
  rename(sessionId: string, title: string): Promise<string>;
  /** Resolves with true if the session existed. Rejects if another client or process has it open. */
  delete(sessionId: string): Promise<boolean>;
  /** Resolves with the modes and config options with which a session would open. Opens none. */
  getOptions(request: OptionsRequest): Promise<SessionConfig>;
  authStatus(): Promise<AuthStatus>;
  /** Stores `key` in dsh, or deletes the stored key if `key` is undefined. `provider` defaults to that of new sessions. */
  setKey(key: string | undefined, provider?: string): Promise<AuthStatus>;
}

export const HOST_ACTIONS = [
  'start',
  'list',
  'fork',
  'rename',
  'delete',
  'getOptions',
  'authStatus',
  'setKey',
] as const;

/** One client's connection to the core. */
export interface Host extends Pick<HostActions, (typeof HOST_ACTIONS)[number]> {
  /** The sessions that this client has open. */
  readonly sessions: ReadonlyMap<string, Session>;
  open(request: OpenRequest): Promise<Session>;
  /** Forwards a request that hnx-tap does not implement to dsh. */
  passThrough(method: string, params: unknown, signal?: AbortSignal): Promise<unknown>;
  passNotification(message: RpcMessage): void;
  /** Disconnects the client, and rejects its pending prompts. A session stays live only if it is shared, detached or in its grace period. */
  close(): Promise<void>;
}

/** Receives the notifications that belong to no session. */
export interface HostListener extends DshListener {
  /** Called when the host's only dsh process, or the daemon, has exited. Further requests reject with `error`. */
  onFailure(error: RpcErrorBody): void;
}

export type OpenRequest =
  | ({ kind: 'new' } & Workspace)
  /** Opens a stored or a live session. `load` includes the history. */
  | ({ kind: 'load' | 'resume'; sessionId: string } & Workspace)
  /** Joins a live session, with its history. With `watch`, the client receives no user requests. */
  | { kind: 'attach' | 'watch'; sessionId: string };

export interface OptionsRequest {
  cwd: string;
  /** A live or stored session. Undefined for a new one. */
  sessionId?: string;
  /** The settings that the client would apply to a new session. */
  settings?: PromptSettings;
}

export interface ListRequest extends JsonObject {
  cwd?: string;
  cursor?: string;
  /** A literal, case-insensitive substring of a message or of the title. All matches are in one page. */
  search?: string;
}

export interface StoredSession {
  sessionId: string;
  cwd: string;
  title?: string;
  /** ISO 8601. */
  updatedAt?: string;
  /** The first match of `search`, with its context. */
  snippet?: string;
}

export interface SessionPage {
  sessions: StoredSession[];
  nextCursor?: string;
}

/** `waiting` is busy with a pending `UserRequest`, and `failed` is idle after a failed turn. */
export type Status = 'idle' | 'busy' | 'waiting' | 'failed' | 'closed';

/** The `input.hint` that identifies a skill in `SessionState.commands`. */
export const SKILL_HINT = '[what to do]';

export const isRunning = (status: Status | 'stored' | 'interrupted'): boolean =>
  status === 'busy' || status === 'waiting';

/** True if the built-in command `name` is read-only, and so does not wait for a running turn. */
export const isImmediateCommand = (name: string): boolean => name === 'diff' || name === 'mcp';

export interface SessionState extends SessionConfig {
  status: Status;
  /** The id of the running prompt, or `null`. Events belong to that prompt until this field changes. */
  promptId: string | null;
  /** The number of queued prompts, excluding the running one. */
  queued: number;
  /** How the latest prompt or turn ended. */
  outcome?: Pick<TurnEnd, 'reason' | 'error'> &
    Pick<PromptResult, 'unfinished' | 'branch'> &
    Partial<Pick<RpcErrorBody, 'code'>>;
  /** Like `outcome`, but a slash command that starts no turn leaves it unchanged. */
  taskOutcome?: SessionState['outcome'];
  source: SourceKind;
  /** Undefined if the session has never had an MCP server from a client. */
  mcpServers?: McpServerStatus[];
  /** The number of subscribed clients. */
  clients: number;
  /** True if the session stays live without clients. */
  detached: boolean;
}

/** The session at the time when the client joined it. */
export interface SessionSnapshot {
  id: string;
  cwd: string;
  state: SessionState;
  /** Set if the session was already live. */
  joined?: {
    /** True if the start of the history is missing. */
    partial: boolean;
    /** Set if the session was opened without some of the MCP servers that this client requested. */
    lacksServers?: true;
  };
  /** The unknown fields of dsh's response. */
  extra?: JsonObject;
}

export interface ForkOptions {
  /** The number of the first turn to exclude, as in the log's `turn/start`. The fork keeps the turn numbers. */
  before?: number;
  /** A note that the fork's model receives before its next prompt. */
  note?: string;
}

/** `startedNewTurn`: the message runs as the next prompt. `failed`: a notice gives the reason, such as a cancellation. */
export type SteerOutcome = 'injected' | 'startedNewTurn' | 'promptRequired' | 'failed';

export interface SteerOptions {
  /** If true and no turn can consume the message, it is not queued, and the outcome is `promptRequired`. */
  onlyInTurn?: boolean;
}

/** `client`: the settings apply only to the prompts of the client that set them. */
export type SettingsScope = 'session' | 'client';

/** The actions in a session. The daemon forwards all of them. */
export interface SessionActions extends UndoActions {
  /** Queues `prompt` after the earlier prompts, and resolves when it has ended. */
  prompt(prompt: Prompt): Promise<PromptResult>;
  /**
   * Sends `prompt` to the running turn's next step, and resolves without waiting for that step. If no turn consumes
   * it, it runs as the next prompt. The other clients get a `user` event when the model receives it.
   */
  steer(prompt: Prompt, options?: SteerOptions): Promise<SteerOutcome>;
  /**
   * Steers the running turn with `prompt` if possible, and otherwise queues it. Resolves with the id of its `user` event,
   * which the sender also receives, and rejects if there will be none. A repeated `key` resolves with the first id.
   */
  submit(prompt: Prompt, key?: string): Promise<string>;
  /** Uses a `submit` key for a message that is not a prompt. Resolves with the id of the first message that used `key`. */
  claimKey(key: string, messageId: string): Promise<string>;
  /** Cancels the prompt `promptId`, or else everything that is running or queued. */
  cancel(promptId?: string): Promise<void>;
  /** Terminates the background job of the tool call `callId`. Its `job_end` event reports the result. */
  endJob(callId: string): Promise<void>;
  /** Resolves once `state.commands` includes the skills, which are otherwise added shortly after the session opens. */
  listSkills(): Promise<void>;
  /**
   * Starts more MCP servers by reopening the session in dsh. Each replaces the session's server of the same name.
   * Rejects if a turn, a background job or a process of an earlier command is running.
   */
  addMcpServers(mcpServers: object[]): Promise<void>;
  setMode(modeId: string): Promise<void>;
  setOption(configId: string, value: unknown, extra?: JsonObject): Promise<void>;
  /** Stores a new session with the turns that have ended, and resolves with its id. */
  fork(options?: ForkOptions): Promise<string>;
  /** The settings become the session's if it is idle and has no other client. Otherwise they become this client's. */
  configure(settings: PromptSettings): Promise<SettingsScope>;
  /** The settings with which this client's next prompt runs, unless it has its own. */
  getSettings(): Promise<PromptSettings>;
  /** Keeps the session live after its clients disconnect. */
  detach(): Promise<void>;
  /** Cancels this client's prompts and unsubscribes it. The session closes unless it has other clients. */
  close(): Promise<void>;
  /** Closes the session for all of its clients. */
  end(): Promise<void>;
}

/** One client's handle on a session. `state` is always current. */
export interface Session extends Readonly<SessionSnapshot>, SessionActions {
  /** The conversation before the client joined. */
  readonly history: readonly SessionEvent[];
  /** Sends `subscriber` the events buffered since `history`, and all later ones. Call it once. */
  subscribe(subscriber: SessionSubscriber): void;
}

export interface UserRequestContext {
  /** Aborts when a response is no longer needed. */
  signal: AbortSignal;
  /** True if this client sent the prompt that caused the request. A client that responds automatically must ignore the others. */
  isOwn: boolean;
}

export interface SessionSubscriber {
  handleEvent(event: SessionEvent): void;
  handleStateChange(changes: Partial<SessionState>): void;
  /** The first response from any client wins. `undefined` defers to the other clients. */
  handleUserRequest(request: UserRequest, context: UserRequestContext): Promise<UserResponse | undefined>;
}
