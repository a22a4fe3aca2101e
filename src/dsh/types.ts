/** The input and output types of a session, other than its events. */

import type { StopReason, ToolCall, Usage } from '../mapper/events.js';
import type { JsonObject, RpcMessage } from '../transport/json-rpc.js';
import type { Answer, Question } from '../transport/records.js';

/** Receives the output of a dsh process that is not a session event. */
export interface DshListener {
  /** A warning for the user's stderr. */
  warn(message: string): void;
  /** A chunk of dsh's stderr. */
  onStderr(text: string): void;
  /** A request from dsh's ACP server that hnx-tap does not handle. */
  onUnknownRequest(method: string, params: unknown, signal: AbortSignal): Promise<unknown>;
  onUnknownNotification(message: RpcMessage): void;
}

/** The response of dsh's ACP server to `initialize`. */
export interface AgentInfo extends JsonObject {
  protocolVersion: number;
  agentCapabilities?: {
    auth?: { status?: object; logout?: object };
    loadSession?: boolean;
    promptCapabilities?: { image?: boolean; embeddedContext?: boolean };
    sessionCapabilities?: { list?: object; resume?: object; close?: object };
  };
}

/** The status of dsh's API keys. It never contains a key. */
export interface AuthStatus {
  /** The state of the default provider. `authenticated` means that a key exists, not that it is valid. */
  state: 'authenticated' | 'unauthenticated' | 'not_required' | 'unknown';
  /** One entry for each provider that uses an API key. */
  keys: {
    provider: string;
    isDefault: boolean;
    /** The variable name, such as `DEEPSEEK_API_KEY`. */
    name: string;
    /** A description of the key's source. Undefined if there is no key. */
    place?: string;
    /** True if the key is in dsh's credential store. */
    isStored: boolean;
  }[];
}

export interface Workspace {
  /** An absolute path. */
  cwd: string;
  /** MCP servers in ACP's format. */
  mcpServers?: object[];
  /** MCP servers that the client has configured but does not start. `/mcp` lists each with its `reason`. */
  skippedMcpServers?: { name: string; reason: string }[];
  /** Unknown fields, which are passed to dsh unchanged. */
  extra?: JsonObject;
}

/**
 * The state of an MCP server when dsh opened the session. `skipped`: the client did not start it. `missing`: the
 * session had it before it was resumed.
 */
export interface McpServerStatus {
  name: string;
  state: 'connected' | 'failed' | 'skipped' | 'missing';
  /** Set for `failed` and `skipped`. */
  reason?: string;
}

/** One of ACP's content blocks. */
export interface PromptBlock {
  type: string;
  text?: string;
  resource?: { uri: string; mimeType?: string; text?: string; blob?: string };
  [field: string]: unknown;
}

/** `mode`, `model` and `effort` each accept a value or a display name, case-insensitively. */
export interface PromptSettings {
  mode?: string;
  model?: string;
  effort?: string;
  /** Appended to dsh's system prompt. Replaces the session's `systemPrompt`. */
  systemPrompt?: string;
}

export interface Prompt {
  /** Chosen by the sender, and unique in the session. */
  id: string;
  content: PromptBlock[];
  /**
   * If part of the text was piped in, the prefix that the user typed. Only this prefix can name a command or a skill.
   */
  typed?: string;
  /** Permission rules that apply while this prompt runs, such as `bash(npm test *)`. */
  allow?: string[];
  /** After this many steps of the agent, the prompt ends as `max_turn_requests`. */
  maxSteps?: number;
  /** Settings that apply only while this prompt runs. */
  settings?: PromptSettings;
  extra?: JsonObject;
}

export interface PromptResult {
  stopReason: StopReason;
  /** The reason why a plan or a goal is unfinished, if one is. */
  unfinished?: string;
  /** Set if the prompt was a command that failed, or an undo that restored nothing. The reply text has the reason. */
  commandFailed?: true;
  /** The token usage of all model requests, including those of subagents. Undefined if none was reported. */
  usage?: Usage;
  /** Set by `/fork` and `/rewind`: the id of the stored session in which to continue. */
  branch?: string;
  /** dsh's response to `session/prompt`, which may have unknown fields. */
  extra?: JsonObject;
}

export interface ConfigChoice {
  value: string;
  name: string;
  description?: string;
}

/** One of ACP's config options, such as `model` or `reasoning_effort`. */
export interface ConfigOption {
  id: string;
  name: string;
  type?: string;
  category?: string;
  currentValue: string;
  options: (ConfigChoice | { group: string; name: string; options: ConfigChoice[] })[];
}

export interface Command {
  name: string;
  description: string;
  input?: { hint: string };
}

export interface Modes {
  currentModeId: string;
  availableModes: { id: string; name: string; description?: string }[];
}

/** A session's modes, config options and commands. A field is undefined if this dsh does not support it. */
export interface SessionConfig {
  modes?: Modes;
  configOptions?: ConfigOption[];
  commands?: Command[];
}

export interface PermissionOption {
  optionId: string;
  name: string;
  kind: string;
}

/** A `session/request_permission` from dsh. `extra` has its unknown fields. */
export interface AcpPermissionRequest {
  callId: string;
  title?: string;
  options: PermissionOption[];
  extra: JsonObject;
}

/** A permission request or a list of questions that blocks the agent. `call` is the tool call that it belongs to. */
export type UserRequest =
  | {
      kind: 'permission';
      call: ToolCall;
      reason?: string;
      options: PermissionOption[];
      /** The most specific rules that together would allow the call, in the format of `Prompt.allow`. */
      rules?: string[];
      /**
       * Set if the request comes from hnx-tap and not from the agent. No rule applies to it. `markdown` is the complete
       * request, for a form.
       */
      confirmation?: { question: string; markdown: string };
      extra?: JsonObject;
    }
  | { kind: 'questions'; call: ToolCall; questions: Question[] };

/** If both `optionId` and `answers` are undefined, the user has dismissed the request. */
export interface UserResponse {
  optionId?: string;
  answers?: Answer[];
  /** With an `optionId` that rejects the call: the user's reason, which the model receives in the same turn. */
  reason?: string;
  /** True if the client has rejected the request because it has no user to ask. */
  isUnattended?: boolean;
}
