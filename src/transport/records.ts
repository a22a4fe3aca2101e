/** The records and requests of the tap protocol. docs/internals/tap-protocol.md describes the framing. */
import type { FileEdit } from '../os/blob-id.js';

/** One event of a session's log, from dsh's event bus or from disk. `seq` has no gaps within a session. */
export interface LogEvent {
  type: string;
  seq: number;
  time: number;
  data?: unknown;
  /** `"append"`, or an object when compaction rewrites history. */
  surfaceOp?: unknown;
}

export interface LogHeader {
  id: string;
  /** The log format, 0 to 4. Only formats 0 and 1 contain token deltas. */
  version: number;
  createdAt: number;
  cwd?: string;
  parentSession?: string;
  origin?: string;
}

/** A change to one file. The tool provides `path`, `oldText` and `newText`, and the plugin adds the other fields. */
export interface ViewDiff {
  path: string;
  oldText: string | null;
  newText: string;
  operation?: 'add' | 'overwrite' | 'update' | 'delete';
  movedFrom?: string;
  note?: string;
}

/** A tool's presentation of a call or a result, from its `presentCall` or `presentResult`. */
export interface ToolView {
  card: string;
  title?: string;
  kind?: string;
  description?: string;
  /** The session's working directory when the call starts. The plugin adds it. */
  directory?: string;
  locations?: { path: string; line?: number }[];
  diffs?: ViewDiff[];
  content?: unknown[];
  output?: string;
  exitCode?: number;
  signal?: string;
}

/** The concatenated deltas of one block. If dsh logs deltas, they are the `count` events that start at `seq`. */
export type DeltaRecord = [
  kind: 'text' | 'thought',
  slot: number,
  block: number,
  text: string,
  seq?: number,
  count?: number,
];

/** A record of one session. An earlier `session` record maps `slot` to the session. */
export type SessionRecord =
  | DeltaRecord
  | [kind: 'event', slot: number, event: LogEvent, view?: ToolView]
  /** The model has started a call to the tool `name`, and is streaming its arguments. */
  | [kind: 'call', slot: number, callId: string, name: string, seq?: number]
  /** A chunk of a job's output. An empty chunk marks the job's start, and the last one precedes its `job/settled`. */
  | [kind: 'output', slot: number, jobId: string, text: string, isLast: boolean]
  /** A plugin's message for the user. */
  | [kind: 'notice', slot: number, text: string]
  /** The reason for the permission request of `callId`. */
  | [kind: 'approval', slot: number, callId: string, reason: string]
  /** The plugin has omitted an event of this `type`, because it could not process it. */
  | [kind: 'unreadable', slot: number, type: string]
  /** The `count` log events that start at `seq` have nothing to display. */
  | [kind: 'skip', slot: number, seq: number, count: number]
  /** The agent is idle, and has no goal or plan that would continue the prompt. */
  | [kind: 'settled', slot: number]
  /** A model attempt has started or ended, or (`shed`) deltas were dropped because the backlog was full. */
  | [kind: 'start' | 'end' | 'shed', slot: number];

export interface Question {
  id: string;
  question: string;
  header?: string;
  detail?: string;
  options?: { label: string; description?: string }[];
  multiSelect?: boolean;
  intent?: { kind: string; approve?: string };
}

export interface Answer {
  id: string;
  selected: string[];
  custom?: string;
}

/** Sent when a tool that may change files starts or ends. A starting tool waits for the host's response. */
export interface ToolsReport {
  running: boolean;
  /** True while a command or an unknown tool runs outside a read-only sandbox. */
  canWriteAnywhere?: boolean;
  /** The absolute paths of the running edit tools. */
  editedPaths?: string[];
  /** The changes made by the edit tool that has just ended. */
  edits?: FileEdit[];
  /** True if a tool has started without the host's response, after a timeout. */
  hasTimedOut?: boolean;
}

/** A request from the plugin to the host. `questions` and `approval` are for the user. */
export type Ask =
  | { kind: 'questions'; sessionId: string; questions: Question[] }
  | { kind: 'approval'; sessionId: string; callId: string }
  | ({ kind: 'tools' } & ToolsReport);

/** `null` if no user was available, or the user dismissed the request. */
export type AskResult = Answer[] | 'allowed-once' | 'rejected' | 'cancelled' | null;

export type ControlRecord =
  | [kind: 'session', slot: number, header: LogHeader]
  | [kind: 'reply', id: number, value: unknown, error?: string]
  | [kind: 'ask', id: number, ask: Ask]
  | [kind: 'withdraw', id: number];

export type TapRecord = SessionRecord | ControlRecord;

/** The commands and modes of a session. A field is absent if dsh lacks the service for it. */
export interface SessionControls {
  commands?: { name: string; description: string; hint?: string }[];
  presets?: { names: string[]; current: string };
  plan?: boolean;
  /** True if background jobs can be monitored and terminated. */
  jobs?: boolean;
}

export interface ModelSelection {
  provider: string;
  model: string;
  reasoningEffort?: string;
}

/** A provider, a model or an effort. */
export interface CatalogEntry {
  id: string;
  name: string;
  description?: string;
}

/** The values with which a new session starts, and their alternatives. */
export interface SessionDefaults {
  selection: ModelSelection;
  providers: (CatalogEntry & { models: CatalogEntry[] })[];
  /** Undefined unless the selected model has efforts. */
  reasoning?: { efforts: CatalogEntry[]; defaultEffort?: string };
  controls: SessionControls;
}

/** The operations on stored sessions for which this dsh has an API. */
export type StoreFeatures = Record<'fork' | 'rename' | 'delete', boolean>;

export interface SkillSummary {
  name: string;
  description: string;
}

export type HistoryRow = [event: LogEvent, view?: ToolView];

/**
 * A configured provider. `name` is the variable name of its API key, if it needs one. `source` is where dsh found the
 * key, and is absent if the key is missing.
 */
export interface ProviderKey {
  provider: string;
  isDefault: boolean;
  name?: string;
  source?: string;
}

/** A prompt, with the number and the start time of its first turn. */
export interface PastPrompt {
  turn: number;
  time: number;
  text: string;
  /** True if the model has called a tool that may write, before the next prompt. */
  mayHaveWritten: boolean;
}

export interface RoundsEnd {
  /** A message for the user, if a plan or a goal is unfinished. */
  unfinished?: string;
  /** The command rejected its argument or failed. Its output has the reason. */
  commandFailed?: true;
}

export interface TurnSetup {
  systemPrompt?: string;
  /** The maximum number of model steps after this request. */
  maxSteps?: number;
  /** The prefix of the piped part of a message. Skills named in that part are not loaded. */
  pipedStart?: string;
}

/** The prefix of the notes about files mentioned in a user message. The notes follow all typed text. */
export const NOTE_START = '\n\n⟦@';

/** The cancellation reason in the log for a turn that has reached `maxSteps`. */
export const STEP_LIMIT = 'hnx-tap: step limit';

/** The requests from the host to the plugin. A reply arrives after all records that were queued before it. */
export interface TapRequests {
  sync(): void;
  /** Sends all records of the session, including buffered ones, to the socket at `address`. */
  connect(sessionId: string, address: string): void;
  /** dsh's resident memory, in bytes. */
  memory(): number;
  /** Changes the working directory of the dsh process. */
  chdir(directory: string): void;
  /** Replies when dsh has booted and preloaded slow modules, with the paths of its executable and main script. */
  ready(): string[];
  /** Replies when dsh has booted. There is no timeout. */
  booted(): void;
  /** Waits for the boot. `booted` is false if the boot has stalled, for example in a user's plugin. */
  describe(sessionId: string): { controls: SessionControls; booted: boolean };
  /** The variables that determine dsh's log directory. A wrapper script may have changed them. */
  home(): Record<string, string | undefined>;
  setMode(sessionId: string, mode: { preset?: string; plan?: boolean }): void;
  /** Replies when the command and the turns that it started have ended, or with `false` for an unknown command. */
  command(sessionId: string, line: string): RoundsEnd | false;
  /** Replies when the session's goal has stopped starting rounds, or immediately if there is no goal. */
  awaitRounds(sessionId: string): RoundsEnd;
  /** Aborts the session's command and pauses its goal. Send it together with ACP's `session/cancel`. */
  stop(sessionId: string): void;
  storeFeatures(): StoreFeatures;
  /**
   * Stores a copy of the session with the turns before the turn number `before`, or with all finished turns. Replies
   * with the id of the copy, or `null` if the session does not exist. `cwd` replaces the working directory.
   */
  fork(sessionId: string, before?: number, note?: string, cwd?: string): string | null;
  /** Replies with the stored title, or `null` if the session does not exist. */
  rename(sessionId: string, title: string): string | null;
  /** Replies with `false` if the session does not exist. */
  delete(sessionId: string): boolean;
  /** Waits for the boot, and fails if the boot has stalled. */
  keys(): ProviderKey[];
  /** `null` removes the key. */
  setKey(name: string, key: string | null): void;
  /** Injects a message into the running turn. Replies when the agent is idle and the message has left its inbox. */
  steer(sessionId: string, messageId: string, text: string): void;
  /**
   * Replies with a placeholder for each image, to include in the next prompt, or `null` if `model` accepts no images.
   */
  holdImages(
    sessionId: string,
    model: [provider: string, id: string],
    images: { data: string; mimeType: string }[],
  ): string[] | null;
  /** Adds a model to dsh's catalog, until the next call for this session. */
  setCatalogEntry(sessionId: string, model: [provider: string, id: string] | null): void;
  /** Opens no session. `model` replaces dsh's default model. */
  sessionDefaults(cwd: string, model: ModelSelection | null): SessionDefaults;
  setUp(sessionId: string, setup: TurnSetup): void;
  /** Terminates the job. Replies when it has exited, or after 8 s. */
  endJob(sessionId: string, jobId: string): void;
  skills(sessionId: string): SkillSummary[];
  /** The names of the session's MCP tools, or `null` if dsh does not list its tools to the model. */
  mcpTools(sessionId: string): string[] | null;
  history(sessionId: string): HistoryRow[];
  /** Replies with the image for a log event's `attachment`, in base64. */
  readImage(attachment: object): string;
  prompts(sessionId: string): PastPrompt[];
  /** Adds `text` for the model to read with its next prompt. The session must be idle. */
  tell(sessionId: string, text: string): void;
  answer(id: number, result: AskResult): void;
}

export type TapHandlers = {
  [Name in keyof TapRequests]: (
    ...args: Parameters<TapRequests[Name]>
  ) => ReturnType<TapRequests[Name]> | Promise<ReturnType<TapRequests[Name]>>;
};
