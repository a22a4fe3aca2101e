/** Types for the parts of dsh that the plugin uses. It cannot import dsh's packages. Member names mirror dsh's. */
import type { Chunk } from '../transport/chunks.js';
import type { LogEvent, LogHeader, Question, SkillSummary, ToolView } from '../transport/records.js';

export interface Session {
  id: string;
  header: LogHeader;
  /** Up to rc.8. */
  events?: readonly LogEvent[];
  append(type: string, data: object, options?: { surfaceOp: 'append' }): unknown;
  /** From 0.1.5 on. */
  requestContext?(): { contextWindow?: number } | undefined;
  snapshotEvents?(): readonly LogEvent[];
  /** From 0.4 on. */
  readEvents?(): Promise<readonly LogEvent[]>;
}

export interface Message {
  id: string;
  role: 'user';
  content: { type: 'text'; text: string }[];
  source: { kind: string };
}

export interface Agent {
  inbox: { remove(messageId: string): boolean };
  inject(message: Message): void;
  session: Session;
  status: string;
  whenIdle(): Promise<void>;
  cancel(cause: { kind: 'user' } | { kind: 'hook'; reason: string }): void;
}

export interface AgentHandle {
  agent: Agent;
  dispose(): Promise<void>;
}

export interface Goal {
  id: string;
  revision: number;
  phase: string;
  activation: string;
  blockedReason?: { message: string };
}

export type Frame = { type: 'start' | 'end' } | { type: 'chunk'; chunk: Chunk };

export interface QuestionRequest {
  questions: Question[];
  agent?: Agent;
  signal?: AbortSignal;
}

export interface ApprovalRequest {
  agent: Agent;
  callId?: string;
  reason?: string;
  displayReason?: { en?: string };
  signal?: AbortSignal;
}

/** A command's stdout or stderr. Offsets are in bytes. `lossy` is true if `from` is no longer in memory. */
export interface OutputSource {
  read(from: number): { text: string; nextOffset: number; lossy: boolean; spillPath?: string };
}

type Skill = SkillSummary & { invocation: { userInvocable: boolean } };

interface SessionObservation extends Disposable {
  persistedEventCount?: number;
  data: { fork(id: string, options: { at: number; meta: object }): Promise<object> };
}

export interface SandboxPolicy {
  mode: string;
  workspaceRoot: string;
  /** From 0.3 on. */
  additionalWritableRoots?: readonly string[];
}

export type ToolDecision = { kind: 'allow' | 'cancel' } | { kind: 'deny' | 'ask'; reason?: string };

export interface Tool {
  /** The JSON schema of the tool's arguments. */
  parameters?: { properties?: object };
  presentCall?(args: unknown): ToolView | undefined;
  presentResult?(args: unknown, result: object): ToolView | undefined;
}

export interface Services {
  agentDefaultModel: { currentSelection(): { provider: string; model?: string } };
  agents: {
    get(id: string): Agent | undefined;
    create(options: object): Promise<AgentHandle>;
    createFromData?(data: object): Promise<AgentHandle>;
    resume(options: { resumeSessionId: string }): Promise<AgentHandle>;
  };
  attachments: {
    readImage(attachment: object): Promise<{ data: Uint8Array }>;
    saveImages(images: { data: Buffer; mediaType: string }[]): Promise<object[]>;
  };
  appReady: { onReady(listener: () => void): void };
  commands: {
    list(agent: Agent): { name: string; description: string; input?: { hint: string } }[];
    execute(
      agent: Agent,
      line: string,
      attachments: [],
      signal: AbortSignal,
    ): Promise<{ result?: { kind: string } } | undefined>;
  };
  credentials: {
    describe(name: string): Promise<{ source?: string }>;
    set(name: string, key: string): Promise<void>;
    unset(name: string): Promise<void>;
    refresh?(): Promise<void>;
    enqueue?(operation: () => Promise<void> | undefined): Promise<void>;
  };
  goals: {
    get(agent: Agent): Goal | undefined;
    pause(agent: Agent, goal: Pick<Goal, 'id' | 'revision'>): void;
  };
  llm: {
    listModels(
      provider: string,
      ...rest: unknown[]
    ): Promise<{ provider: string; id: string; name: string }[]>;
    resolveModelInfo(
      provider: string,
      model: string,
    ): Promise<{ inputModalities?: string[]; reasoning?: object }>;
    resolveCallConfig(selection: {
      provider: string;
      model?: string;
    }): Promise<{ provider: string; model: string }>;
    listProviders(): { id: string; name: string }[];
    listConfigurableProviders(): { provider: string; settingsNs: string; settingsPath: string[] }[];
  };
  jobs: {
    /** `toolCall`, `output` and `readAt` exist from 0.2 on. */
    start(spec: { owner?: string; toolCall?: object; output?: OutputSource[] }): string;
    readAt?: unknown;
    kill(id: string, caller: string, reason: string): 'requested' | 'already-finished';
    wait(id: string, timeoutMs: number, caller: string): Promise<unknown>;
  };
  skills: { list(options: { cwd?: string; scope: Agent }): Promise<Skill[]> };
  fs: { resolve(path: string, options: { cwd: string }): Promise<{ displayPath: string }> };
  loader: {
    await(): Promise<void>;
    import<Module>(name: string): Promise<Module>;
    entries(): Iterable<{
      options: { name: string };
      fiber?: { config?: { provider?: string; model?: string } };
    }>;
  };
  permissionPresets: {
    names: string[];
    defaultPreset: string;
    current(of: unknown): string;
    set(session: Session, name: string): void;
    apply(session: Session, name: string, ...rest: unknown[]): void;
    resolve(name: string): { sandbox: string };
  };
  planMode: {
    get(agent: Agent): { active: boolean; pending?: boolean };
    set(agent: Agent, active: boolean): void;
  };
  sandboxPolicy: {
    resolve(request?: { session?: Session; mode?: string }): SandboxPolicy;
    overrideOf(session: Session): string | undefined;
  };
  settings: {
    describe(options: { redactSecrets: true }): { ns: string; value: unknown }[];
    /** The members below exist from 0.2 on. */
    ownerContext: { profileContext: { name: string; home: string }; logger: unknown };
    closed?: boolean;
    update(entry: string, values: object): Promise<void>;
    importLegacyDocument(): Promise<void>;
  };
  sessions: { flush(session: Session): Promise<void> };
  sessionPersistence: {
    stat(id: string): Promise<{ header: LogHeader } | undefined>;
    capabilities?(): { delete: boolean };
    reserveDeletion?(id: string): Promise<AsyncDisposable & { delete(): Promise<void> }>;
    locate?(header: LogHeader): { kind: string; path: string } | undefined;
    open(id: string, access: 'write'): Promise<{ close(): Promise<void> }>;
    acquireLease?(
      id: string,
      cwd: string | undefined,
      directory: string,
    ): Promise<{ release(): Promise<void> }>;
  };
  sessionTitle: { rename(session: Session, title: string): { title: string } };
  sessionQuery: {
    readSession(id: string): Promise<{ events: LogEvent[] }>;
    observeSession?(id: string): Promise<SessionObservation>;
  };
  subagents: { rootOf?(agent: Agent): Agent };
  tokenMeter: { measure(session: Session): { totalTokens: number } };
  tools: {
    get(name: string, agent?: Agent): Tool | undefined;
    /** Before 0.4. */
    schemas?(agent: Agent): { name: string }[];
    /** The members below exist from 0.4 on. */
    getAll?(agent: Agent): { name: string }[];
    getRegistration?(name: string, agent?: Agent): Tool | undefined;
  };
  workingDirectory: { get(session: Session): string };
  userQuestions: { registerProvider?(provider: { ask(request: QuestionRequest): Promise<unknown> }): void };
}

export interface StepMessage {
  content: { type: string; text?: string }[];
  source: { kind: string; name?: string };
}

interface SystemPrompt {
  sections: { name: string; text: string; order: number }[];
  variables: Record<string, string | undefined>;
}

interface Events {
  'agent/pre-step'(
    step: { agent: Agent },
    next: () => Promise<{ kind: string; messages?: StepMessage[] }>,
  ): unknown;
  'system-prompt/assemble'(
    prompt: SystemPrompt,
    context: { agent?: Agent },
    next: () => Promise<SystemPrompt>,
  ): Promise<SystemPrompt>;
  'session/event'(session: Session, event: LogEvent): void;
  'session/disposed'(session: Session): void;
  'agent/assistant-stream'(payload: { agent: Agent; frame: Frame }): void;
  'agent/status'(change: { agent: Agent }): void;
  /** Any plugin may emit this event to show `text` to the session's user. */
  'hnx/notice'(session: Session, text: string): void;
  'tools/pre-execute'(
    call: { agent?: Agent; name: string },
    next: () => Promise<ToolDecision>,
  ): Promise<ToolDecision>;
  'tools/execute'(
    call: { agent?: Agent; name: string; arguments: unknown; callId: string; signal?: AbortSignal },
    next: () => unknown,
  ): unknown;
  'user-questions/request'(request: QuestionRequest, next: () => unknown): unknown;
  'approval/request'(request: ApprovalRequest, next: () => unknown): unknown;
}

/** A cordis context. `get` returns undefined for a service that has not loaded, or that the profile lacks. */
export interface Context {
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined;
  on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): unknown;
  emit<Name extends keyof Events>(name: Name, ...args: Parameters<Events[Name]>): void;
  /** A listener returns a message for the user if `agent` has unfinished work. */
  bail(name: 'hnx/unfinished', agent: Agent): string | undefined;
  /** A listener returns `true` while it has background work for `agent` that would be lost if dsh exited. */
  bail(name: 'hnx/busy', agent: Agent): true | undefined;
  effect(start: () => () => void): unknown;
  inject(services: string[], apply: (ctx: Context) => void): unknown;
}
