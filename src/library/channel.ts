import { resolve } from 'node:path';
import { handleRequest } from '../acp/methods.js';
import { openConfiguredSession } from '../config/open-session.js';
import { resolveLaunchOptions } from '../config/resolve.js';
import { connectHost, SILENT_LISTENER } from '../daemon/connect.js';
import type { LaunchOptions } from '../dsh/launch-config.js';
import type {
  AuthStatus,
  Host,
  OpenRequest,
  Session as SessionHandle,
  StoredSession,
  Workspace,
} from '../session/api.js';
import type { JsonObject } from '../transport/json-rpc.js';
import { findWorktreeTask } from '../worktrees/task-record.js';
import { type Callbacks, invokeIsolated, reportWarning } from './callbacks.js';
import { Session } from './session.js';
import { Worktree } from './worktree.js';

export interface ChannelOptions extends LaunchOptions, Callbacks {
  /** Share sessions and a running dsh with editors and terminals through the daemon. Starts the daemon if necessary. */
  daemon?: boolean;
  /** Apply `~/.hnx/config.yaml`, its variables and an approved `.mcp.json`. Explicit options take precedence. */
  config?: boolean;
  /** Aborting closes the channel. */
  signal?: AbortSignal;
}

export interface SessionOptions {
  /** Default: the channel's `cwd`. */
  cwd?: string;
  /** MCP server definitions, in the format of ACP's `session/new`. */
  mcpServers?: object[];
  /** As for `--mode`, such as `read-only`. Like `systemPrompt`, it applies only to this channel in a shared session. */
  mode?: string;
  /** As for `--model`, such as `deepseek-flash`. */
  model?: string;
  /** As for `--effort`, such as `high`. */
  effort?: string;
  /**
   * Appended to dsh's system prompt while the session is live. If the session is shared or busy, it applies only to
   * this channel's prompts.
   */
  systemPrompt?: string;
}

export interface NewSessionOptions extends SessionOptions {
  /** Start in a new git worktree and branch, from the `HEAD` of the repository of `cwd`. See `Session.worktree`. */
  worktree?: boolean;
  /** The session's title, and the name of its worktree's branch. */
  name?: string;
}

/** A program's connection to dsh. */
export class Channel implements AsyncDisposable {
  readonly #host: Host;
  readonly #options: ChannelOptions;
  readonly #sessions = new Map<string, Session>();
  readonly #handleAbort = (): void => void this.close();

  private constructor(host: Host, options: ChannelOptions) {
    this.#host = host;
    this.#options = options;
    options.signal?.addEventListener('abort', this.#handleAbort);
  }

  /** Resolves when dsh is ready. On failure, no process is left running. */
  static async open(options: ChannelOptions): Promise<Channel> {
    const { signal, onFailure } = options;
    signal?.throwIfAborted();
    const launchOptions = options.config ? await resolveLaunchOptions(options) : options;
    const connect = await connectHost(launchOptions, { daemon: options.daemon ? 'start' : 'never' });
    const host = connect({
      ...SILENT_LISTENER,
      warn: (message) => reportWarning(options, message),
      onFailure: ({ message }) => invokeIsolated(() => onFailure?.(message)),
    });
    const channel = new Channel(host, options);
    try {
      signal?.throwIfAborted();
      await host.start();
      return channel;
    } catch (error) {
      await channel.close();
      throw signal?.aborted ? signal.reason : error;
    }
  }

  /** Sends any ACP request. Rejects with an `RpcError` for an error response. */
  request(method: string, params: JsonObject = {}): Promise<JsonObject> {
    const request = { method, params, signal: new AbortController().signal };
    return handleRequest(this.#host, request, (session) => this.#wrapSession(session)) as Promise<JsonObject>;
  }

  async newSession(options: NewSessionOptions = {}): Promise<Session> {
    const { name, worktree } = options;
    const workspace = this.#resolveWorkspace(options);
    const openIn = async (cwd: string): Promise<Session> => {
      const session = await this.#openSession({ kind: 'new', ...workspace, cwd }, options);
      if (name !== undefined)
        await this.#host.rename(session.id, name).catch(async (error) => {
          await session.close().catch(() => {});
          throw error;
        });
      return session;
    };
    if (!worktree) return openIn(workspace.cwd);
    const { env = process.env } = this.#options;
    const warn = (message: string): void => reportWarning(this.#options, message);
    return (await import('../worktrees/start.js')).startTask({ cwd: workspace.cwd, name, env, warn }, openIn);
  }

  /** Opens a stored session or attaches to a live one, and loads its `history`. */
  loadSession(sessionId: string, options: SessionOptions = {}): Promise<Session> {
    return this.#openSession({ kind: 'load', sessionId, ...this.#resolveWorkspace(options) }, options);
  }

  /** Like `loadSession`, but does not load `history`. */
  resumeSession(sessionId: string, options: SessionOptions = {}): Promise<Session> {
    return this.#openSession({ kind: 'resume', sessionId, ...this.#resolveWorkspace(options) }, options);
  }

  /**
   * Attaches to a live session in any directory, and loads its `history`. With `watch`, no user requests are received.
   */
  attachSession(sessionId: string, { watch }: { watch?: boolean } = {}): Promise<Session> {
    return this.#openSession({ kind: watch ? 'watch' : 'attach', sessionId });
  }

  /**
   * Lists the stored sessions, most recently updated first. `cwd` restricts the list to one directory, and `search` to
   * the sessions that contain that text.
   */
  async listSessions({ cwd, search }: { cwd?: string; search?: string } = {}): Promise<StoredSession[]> {
    const sessions: StoredSession[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.#host.list({ cwd: cwd && resolve(cwd), cursor, search });
      sessions.push(...page.sessions);
      cursor = page.nextCursor;
    } while (cursor);
    return sessions;
  }

  /**
   * Copies a live or stored session, and opens the copy with its `history`. The session must belong to `options.cwd`,
   * unless its own directory no longer exists.
   */
  async forkSession(sessionId: string, options: SessionOptions = {}): Promise<Session> {
    return this.loadSession(await this.#host.fork(sessionId, this.#resolveWorkspace(options).cwd), options);
  }

  /** Resolves with the title that dsh stored, which is a single line and may be truncated. */
  renameSession(sessionId: string, title: string): Promise<string> {
    return this.#host.rename(sessionId, title);
  }

  /** Resolves with `false` if the session does not exist. Rejects if another client or process has it open. */
  deleteSession(sessionId: string): Promise<boolean> {
    return this.#host.delete(sessionId);
  }

  /** Reports whether dsh has an API key, and the source of each key. */
  authStatus(): Promise<AuthStatus> {
    return this.#host.authStatus();
  }

  /** Stores `key` in dsh. `provider` defaults to the provider of new sessions. */
  login(key: string, { provider }: { provider?: string } = {}): Promise<AuthStatus> {
    // `setKey(undefined)` would delete the stored key.
    return this.#host.setKey(key ?? '', provider);
  }

  /** Deletes the stored key. A key in the environment or in a `.env` file remains in effect. */
  logout({ provider }: { provider?: string } = {}): Promise<AuthStatus> {
    return this.#host.setKey(undefined, provider);
  }

  /**
   * Cancels this channel's turns and closes the sessions that have no other client. Without `daemon`, also stops dsh.
   */
  close(): Promise<void> {
    this.#options.signal?.removeEventListener('abort', this.#handleAbort);
    return this.#host.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #resolveWorkspace({ cwd = '.', mcpServers }: SessionOptions): Workspace {
    return { cwd: resolve(this.#options.cwd ?? '.', cwd), mcpServers };
  }

  async #openSession(request: OpenRequest, options: SessionOptions = {}): Promise<Session> {
    const { mode, model, effort, systemPrompt } = options;
    const settings = { mode, model, effort, systemPrompt };
    const { config, env } = this.#options;
    const warn = (message: string): void => reportWarning(this.#options, message);
    const sessionHandle = await (config
      ? openConfiguredSession(this.#host, request, { env, overrides: settings, warn })
      : this.#host.open(request));
    await sessionHandle.listSkills();
    if (Object.values(settings).some((value) => value !== undefined))
      await sessionHandle.configure(settings).catch(async (error) => {
        // The caller gets no `Session` to close. One that it has opened before stays open.
        const openSession = this.#sessions.get(sessionHandle.id);
        if (openSession && openSession.status !== 'closed') Session.follow(openSession, sessionHandle);
        else await sessionHandle.close().catch(() => {});
        throw error;
      });
    return this.#wrapSession(sessionHandle, options);
  }

  /** Returns the same `Session` if a session is opened twice, so that both callers receive its events. */
  #wrapSession(sessionHandle: SessionHandle, options: SessionOptions = {}): Session {
    for (const [id, { status }] of this.#sessions) if (status === 'closed') this.#sessions.delete(id);
    const existingSession = this.#sessions.get(sessionHandle.id);
    if (existingSession) Session.follow(existingSession, sessionHandle);
    // A fork inherits the session's current mode, model and effort, which may differ from `options`.
    const { mcpServers, systemPrompt } = options;
    const loadFork = (id: string): Promise<Session> =>
      this.loadSession(id, { mcpServers, systemPrompt, cwd: sessionHandle.cwd });
    return this.#sessions.getOrInsertComputed(
      sessionHandle.id,
      () => new Session(sessionHandle, this.#options, loadFork, this.#findWorktree(sessionHandle.cwd)),
    );
  }

  #findWorktree(cwd: string): Worktree | undefined {
    const { env = process.env } = this.#options;
    const task = findWorktreeTask(cwd, env);
    if (!task) return undefined;
    const endOwnSessions = (): Promise<unknown> =>
      Promise.all(
        [...this.#host.sessions.values()]
          .filter((session) => findWorktreeTask(session.cwd, env)?.directory === task.directory)
          .map((session) => session.end()),
      );
    return new Worktree(task, env, endOwnSessions);
  }
}
