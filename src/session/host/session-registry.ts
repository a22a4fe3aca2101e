import { setImmediate as nextTick } from 'node:timers/promises';
import type { DshProcess } from '../../dsh/process/dsh-process.js';
import { createSession, type OpenedSession, reopenSession } from '../../dsh/session/lifecycle.js';
import {
  createClosedError,
  createInternalError,
  createInvalidParamsError,
  NOT_FOUND,
  RpcError,
} from '../../transport/json-rpc.js';
import { isRunning, type OpenRequest, type Session, type Workspace } from '../api.js';
import type { Client } from '../client/client.js';
import {
  type CloseOptions,
  type JoinRequest,
  LiveSession,
  type LiveSessionOwner,
  type SessionObserver,
} from '../live-session.js';
import { ReplayBuffer } from '../state/replay-buffer.js';
import { DshBinding } from './dsh-binding.js';
import type { DshProvider } from './dsh-provider.js';
import { type ExpiryLimits, SessionExpiry } from './session-expiry.js';
import { validateSessionCwd, validateWorkingDirectory } from './working-directory.js';

export interface RegistryLimits extends ExpiryLimits {
  maxSessions: number;
  /** The size of each session's replay buffer, which serves clients that join during a turn. */
  maxReplayChars: number;
}

/** The live sessions of this process: those of one client, or in the daemon those of all clients. */
export class SessionRegistry implements LiveSessionOwner {
  readonly #sessions = new Map<string, LiveSession>();
  readonly sessions: ReadonlyMap<string, LiveSession> = this.#sessions;
  readonly #expiry: SessionExpiry<LiveSession>;
  /** The last operation that `withSessionLock` has queued for each session id. */
  readonly #sessionLocks = new Map<string, Promise<unknown>>();
  #openingCount = 0;
  #closing: Promise<void> | undefined;

  constructor(
    readonly dshProvider: DshProvider,
    private readonly limits: RegistryLimits,
    readonly observer?: SessionObserver,
  ) {
    this.#expiry = new SessionExpiry(limits, (session) =>
      this.closeSession(session, { unless: () => session.clientCount > 0 }),
    );
  }

  async open(client: Client, request: OpenRequest): Promise<Session> {
    if (request.kind === 'new') {
      validateWorkingDirectory(request.cwd);
      return this.addSession(client, request, true, (dsh) => createSession(dsh, request));
    }
    const { sessionId } = request;
    return this.withSessionLock(sessionId, async () => {
      const liveSession = this.sessions.get(sessionId);
      if (liveSession) return this.#joinSession(liveSession, client, request);
      if ((request.kind !== 'load' && request.kind !== 'resume') || !client.launch)
        throw createNotLiveError(sessionId);
      const isLoad = request.kind === 'load';
      return this.addSession(client, request, isLoad, (dsh) =>
        reopenSession(dsh, sessionId, request, isLoad).catch(async (error) => {
          const sessionCwd = await (await import('./stored-sessions.js')).readStoredCwd(dsh, sessionId);
          validateSessionCwd(sessionId, sessionCwd, request.cwd);
          throw error;
        }),
      );
    });
  }

  /** Creates a live session for the session that `openSession` opens in the client's dsh process. */
  async addSession(
    client: Client,
    workspace: Workspace,
    isHistoryComplete: boolean,
    openSession: (dsh: DshProcess) => Promise<OpenedSession>,
  ): Promise<Session> {
    const { maxSessions, maxReplayChars } = this.limits;
    if (this.#closing) throw createClosedError();
    if (this.sessions.size + this.#openingCount >= maxSessions)
      throw createInternalError(
        `there are ${maxSessions} live sessions, which is the limit.\nEnd one with \`hnx-tap close <id>\`; \`hnx-tap sessions\` lists them.`,
      );
    using cleanup = new DisposableStack();
    this.#openingCount++;
    try {
      const lease = cleanup.use(await client.acquireLease());
      const opened = await openSession(lease.dsh);
      cleanup.move();
      const binding = new DshBinding(opened.session, lease, workspace, this.dshProvider);
      const replayBuffer = new ReplayBuffer(maxReplayChars, isHistoryComplete ? opened.history : undefined);
      const liveSession = new LiveSession(binding, replayBuffer, this);
      this.#sessions.set(liveSession.id, liveSession);
      return liveSession.start(client, opened);
    } finally {
      this.#openingCount--;
    }
  }

  /** Removes a disconnected client from its sessions, and waits for the sessions that close as a result. */
  async removeClient(client: Client): Promise<void> {
    const clientSessions = [...this.sessions.values()].filter((session) => session.hasClient(client));
    for (const session of clientSessions) {
      if (client.canReconnect) this.#expiry.startGracePeriod(session);
      session.removeClient(client);
    }
    await Promise.allSettled(clientSessions.map(({ id }) => this.#sessionLocks.get(id)));
  }

  closeSession(session: LiveSession, { reason, unless }: CloseOptions): Promise<void> {
    return this.withSessionLock(session.id, async () => {
      if (this.sessions.get(session.id) !== session || unless?.()) return;
      this.#sessions.delete(session.id);
      this.#expiry.clearTimers(session);
      await session.stop(reason);
      // A dsh process that is about to be terminated closes its sessions itself.
      if (!this.#closing) await session.unload();
      session.removeAllClients();
      this.observer?.onChange(session);
    });
  }

  /** Cancels every turn, calls `onDrained` once the results are delivered, and then terminates every dsh process. */
  close(reason?: string, onDrained?: () => void): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      await Promise.all([...this.sessions.values()].map((session) => session.stop(reason)));
      for (const session of this.sessions.values()) this.#expiry.clearTimers(session);
      this.#sessions.clear();
      await nextTick();
      onDrained?.();
      await this.dshProvider.close();
    });
    return this.#closing;
  }

  handleSessionChange(session: LiveSession): void {
    if (this.sessions.get(session.id) === session && !this.#closing) this.#expiry.resetTimers(session);
    this.observer?.onChange(session);
  }

  #joinSession(liveSession: LiveSession, client: Client, request: JoinRequest): Promise<Session> {
    const { id, cwd, state } = liveSession;
    if ('cwd' in request) validateSessionCwd(id, cwd, request.cwd);
    if (request.kind === 'load' && isRunning(state.status) && this.limits.maxReplayChars === 0)
      throw createInvalidParamsError(
        'this session is open here, and a turn is running.\nWait for it or cancel it. Through the daemon, a load joins a running turn.',
      );
    return liveSession.join(client, request);
  }

  /** Runs `operation` exclusively for `sessionId`. The session is neither opened nor closed meanwhile. */
  withSessionLock<T>(sessionId: string, operation: () => Promise<T>): Promise<T> {
    const result = Promise.resolve(this.#sessionLocks.get(sessionId)).then(operation, operation);
    const releaseLock = (): void =>
      void (this.#sessionLocks.get(sessionId) === result && this.#sessionLocks.delete(sessionId));
    this.#sessionLocks.set(sessionId, result);
    result.then(releaseLock, releaseLock);
    return result;
  }
}

function createNotLiveError(sessionId: string): Error {
  const remedy = '`hnx-tap sessions` shows the live ones, and `--resume` opens a stored one.';
  return new RpcError(
    NOT_FOUND,
    `hnx-tap: the daemon holds no session ${JSON.stringify(sessionId)}.\n${remedy}`,
    { sessionId },
  );
}
