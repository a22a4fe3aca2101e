/** The subset of dsh's API that this plugin uses. A plugin cannot import dsh's packages. */
import { ClawError } from './errors.js';

export interface Agent {
  id: string;
  inbox: { remove(messageId: string): unknown };
  options: { provider?: string; model?: string };
  session: {
    id: string;
    header: { cwd?: string; parentSession?: string; origin?: string };
    requestHeader(): { config: { provider: string; model: string } } | undefined;
    append(type: string, data: object): unknown;
  };
}

export type InboxMessage = { id: string; source?: { kind: string; senderSessionId?: string } };

export type ToolCall = { callId: string; agent?: Agent; signal: AbortSignal };

export type Goal = { id: string; revision: number; phase: string; activation: string; objective: string };
export type Goals = {
  get(agent: Agent): Goal | undefined;
  create(agent: Agent, request: { objective: string }): unknown;
} & Record<'complete' | 'pause' | 'resume', (agent: Agent, goal: Pick<Goal, 'id' | 'revision'>) => unknown>;

export type Policy = { mode: string; workspaceRoot: string; additionalWritableRoots?: readonly string[] };
export type Message = { id?: string; content?: { type: string; text?: string }[] };

export interface SessionEvent {
  type: string;
  seq: number;
  time: number;
  surfaceOp?: unknown;
  data: Message & {
    turn?: number;
    message?: Message;
    source?: { kind: string; round?: number };
    reason?: { kind: string };
    operation?: string;
  };
}

export type Content = { type: 'text'; text: string }[];

/** dsh 0.1.0-rc.8 ignores `reasoningEffort`. */
export type AgentOptions = { model?: string; reasoningEffort?: string };

export interface ChildSpec {
  provider: string;
  label: string;
  request: { parent: Agent; prompt: Content; agentOptions?: AgentOptions };
  signal: AbortSignal;
}

/** With `parent`, dsh sends the child's final answer to the parent's model. */
export type Delivery = 'parent' | 'caller';

export type OneShotChild = { id: string; result: Promise<{ stopReason: string }>; dispose(): Promise<void> };
/** `path` is the child's name in dsh 0.4 and later. */
export type ChildEntry = { id: string; path?: string };

type Send<Options> = (parent: Agent, id: string, content: Content, options: Options) => Promise<unknown>;

type ChildStarter =
  // Up to 0.1.5.
  | {
      startContinuable(spec: ChildSpec): Promise<unknown>;
      start(provider: string, request: ChildSpec['request'] & Partial<ChildSpec>): Promise<OneShotChild>;
    }
  | {
      startActivation(
        spec: ChildSpec & { delivery: Delivery },
      ): Promise<Omit<OneShotChild, 'id'> & { childId: string }>;
    };

type ChildMessenger =
  // 0.1.0-rc.8.
  | { followup: Send<{ source: object; signal: AbortSignal }> }
  | { sendMessage: Send<{ signal: AbortSignal }> };

type ChildCatalog =
  // Up to 0.2.1.
  | { listChildren(parentId: string): Promise<ChildEntry[]> }
  | { listDescendants(rootId: string): Promise<(ChildEntry & { parentId: string })[]> };

export type Subagents = ChildStarter &
  ChildMessenger &
  ChildCatalog & { interrupt(id: string, authority: { kind: 'ancestor'; agent: Agent }): void };

export interface Teams {
  tryMembership(agent: Agent): { role: string } | undefined;
  listMembers(agent: Agent): { id: string; name: string; status: string }[];
  spawnTeammate(agent: Agent, request: object): Promise<{ member: { id: string } }>;
  sendMessage(agent: Agent, request: object): Promise<unknown>;
}

export interface Services {
  agentTeams: Partial<Teams>;
  connection: { rpc: { handle(channel: string, handler: () => Promise<object>, options: object): unknown } };
  goals: Goals;
  llm: {
    resolveModelInfo(provider: string, model: string): Promise<{ reasoning?: { efforts: { id: string }[] } }>;
  };
  sandbox: { confine(argv: string[], policy: Policy): { argv: string[] } | Promise<{ argv: string[] }> };
  sandboxPolicy: { resolve(request: { session: Agent['session'] }): Policy };
  sessionPersistence: object;
  sessionQuery: { readSession(id: string): Promise<{ events: SessionEvent[] }> };
  skills: { registerProvider(create: () => object): unknown };
  subagents: Subagents;
  systemPrompt: { context(entry: object): unknown; section(entry: object): unknown };
  tools: { register(definition: object): unknown; get(name: string, scope: Agent): object | undefined };
  webServer: { host: string };
  workspaceRegistry: { list(): { path: string; sessionIds: readonly string[] }[] };
}

export interface Events {
  'agent/created'(event: { agent: Agent }): void;
  'agent/disposed'(event: { agent: Agent }): void;
  'agent/inbox/inserted'(event: { agent: Agent; message: InboxMessage }): void;
  'agent/status'(event: { agent: Agent; status: string }): void;
  'session/event'(session: Agent['session'], event: SessionEvent): void;
  /** Emitted by the tap plugin at the end of a prompt, to query background work and unfinished work. */
  'hnx/busy'(agent: Agent): true | undefined;
  'hnx/unfinished'(agent: Agent): string | undefined;
  'subagent/end'(event: { id: string; stopReason: string }): void;
  'system-prompt/assemble'(
    assembly: { contexts: { name: string; text: string }[] },
    context: { agent?: Agent },
    next: () => Promise<unknown>,
  ): Promise<unknown>;
}

export interface Context {
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined;
  /** Calls `use` when all services in `names` exist, which may never happen. */
  inject<Name extends keyof Services>(
    names: Name[],
    use: (ctx: Context & Pick<Services, Name>) => unknown,
  ): unknown;
  on<Name extends keyof Events>(name: Name, listener: Events[Name]): () => void;
  emit(name: 'hnx/notice', session: Agent['session'], text: string): void;
  extend(properties: object): this;
  effect(start: () => () => unknown): unknown;
}

/** Checks `origin`, because a forked session also has a `parentSession` but belongs to the user. */
export const isSubagent = (agent: Agent): boolean => agent.session.header.origin === 'subagent';

export function requireService<Name extends keyof Services>(ctx: Context, name: Name, code: string) {
  const service = ctx.get(name);
  if (service) return service;
  throw new ClawError(code, `This dsh profile has no ${name} service.`);
}
