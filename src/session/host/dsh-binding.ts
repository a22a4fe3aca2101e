import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { LaunchConfig } from '../../dsh/launch-config.js';
import type { DshProcess } from '../../dsh/process/dsh-process.js';
import type { DshSession } from '../../dsh/session/dsh-session.js';
import { closeSession, findSessionProcesses, reopenSession } from '../../dsh/session/lifecycle.js';
import { isMcpServer } from '../../dsh/session/mcp-servers.js';
import { createInternalError, createInvalidParamsError } from '../../transport/json-rpc.js';
import type { Workspace } from '../api.js';
import type { DshLease, DshProvider } from './dsh-provider.js';

/** Tracks which dsh process has a live session open. The session survives the process's exit, and can be unloaded. */
export class DshBinding {
  readonly id: string;
  readonly launch: LaunchConfig;
  #loaded: { dshSession: DshSession; lease: DshLease } | undefined;
  #workspace: Workspace;
  #wasUnloaded = false;
  #lastDsh: DshProcess;
  readonly #mutex = pLimit(1);

  constructor(
    dshSession: DshSession,
    lease: DshLease,
    workspace: Workspace,
    private readonly dshProvider: DshProvider,
  ) {
    this.id = dshSession.id;
    this.#workspace = workspace;
    this.launch = lease.launch;
    this.#loaded = { dshSession, lease };
    this.#lastDsh = lease.dsh;
  }

  get workspace(): Workspace {
    return this.#workspace;
  }

  get dshSession(): DshSession | undefined {
    return this.#loaded?.dshSession;
  }

  /** True if the session has ever been closed in dsh, so that another process may have added turns. */
  get wasUnloaded(): boolean {
    return this.#wasUnloaded;
  }

  get isShared(): boolean {
    return this.dshProvider.isShared;
  }

  /** True if `mcpServers` has a server that the session was not opened with. */
  lacksMcpServers({ mcpServers }: Workspace): boolean {
    const isMissing = (server: object): boolean =>
      !this.workspace.mcpServers?.some((sessionServer) => isDeepStrictEqual(sessionServer, server));
    return Array.isArray(mcpServers) && mcpServers.some(isMissing);
  }

  /** True if `unload` would terminate neither a job nor a process that a command has started. */
  async canUnload(): Promise<boolean> {
    const { dshSession } = this;
    if (!dshSession?.dsh.features.unload) return false;
    return !(await findSessionProcesses(dshSession))?.count && !dshSession.hasBackgroundWork;
  }

  /** Unloads the session, because dsh starts MCP servers only when it opens one. `ensureDshSession` reopens it. */
  async addMcpServers(mcpServers: object[]): Promise<void> {
    if (!Array.isArray(mcpServers) || !mcpServers.every(isMcpServer))
      throw createInvalidParamsError('mcpServers must be an array of servers, each with a name.');
    if (!this.lacksMcpServers({ ...this.#workspace, mcpServers })) return;
    if (this.dshSession && (this.dshSession.isInTurn || !(await this.canUnload())))
      throw createInvalidParamsError(
        'cannot start more MCP servers: the session has a running turn, job or process, or this dsh cannot reopen it.\nStart a new session.',
      );
    const isReplaced = (server: object): boolean =>
      isMcpServer(server) && mcpServers.some(({ name }) => name === server.name);
    const keptServers = this.#workspace.mcpServers?.filter((server) => !isReplaced(server)) ?? [];
    this.#workspace = { ...this.#workspace, mcpServers: [...keptServers, ...mcpServers] };
    await this.unload();
  }

  /** If no dsh process has the session open, resumes it and calls `onResumed`. */
  ensureDshSession(onResumed: (dshSession: DshSession) => void): Promise<DshSession> {
    return this.#mutex(async () => {
      if (this.#loaded) return this.#loaded.dshSession;
      if (this.isShared && !this.#lastDsh.features.resume)
        throw createInternalError(
          'the dsh process of this session has exited, and this dsh version cannot resume a session.\nStart a new session.',
        );
      using leases = new DisposableStack();
      const lease = leases.use(await this.dshProvider.acquireLease(this.launch, this.#lastDsh));
      await lease.dsh.booted;
      const { session: dshSession } = await reopenSession(lease.dsh, this.id, this.workspace, false);
      leases.move();
      this.#loaded = { dshSession, lease };
      this.#lastDsh = lease.dsh;
      onResumed(dshSession);
      return dshSession;
    });
  }

  /** Closes the session in its dsh process. */
  unload(): Promise<void> {
    return this.#mutex(async () => {
      if (this.#loaded) await closeSession(this.#loaded.dshSession);
      this.markDisconnected();
    });
  }

  markDisconnected(): void {
    this.#loaded?.lease[Symbol.dispose]();
    this.#loaded = undefined;
    this.#wasUnloaded = true;
  }
}
