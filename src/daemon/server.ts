import { existsSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { LaunchConfig } from '../dsh/launch-config.js';
import { BUILD, readBuildManifest } from '../os/package-dir.js';
import { SessionRegistry } from '../session/host/session-registry.js';
import { listenAtEndpoint } from '../transport/admission.js';
import { createMethodNotFoundError, type IncomingRequest, toErrorBody } from '../transport/json-rpc.js';
import { ClientConnection, validateLaunch } from './connection.js';
import type { DaemonLock } from './election.js';
import type { DaemonLimits } from './limits.js';
import { DaemonLog } from './log.js';
import { Notifier } from './notifier.js';
import { DshPool } from './pool.js';
import {
  type DaemonStatus,
  STATUS_METHOD,
  STOP_METHOD,
  type StopResult,
  VERSION,
  WARM_METHOD,
  WATCH_METHOD,
} from './protocol.js';
import { describeSession, SessionFeed } from './session-feed.js';

const OBSOLESCENCE_CHECK_INTERVAL_MS = 2000;
// The minimum initial idle timeout, so that the process that started the daemon can connect.
const FIRST_CLIENT_TIMEOUT_MS = 10_000;
// An install is briefly missing during a rebuild, which may produce the same build.
const MISSING_INSTALL_TIMEOUT_MS = 60_000;

const STOPPED_ERROR = toErrorBody(
  new Error(
    "the daemon was stopped, and its dsh processes have exited.\nRestart this client; the conversation is in dsh's log.",
  ),
);

interface DaemonOptions {
  /** True if the user started the daemon explicitly, which disables the idle timeout. */
  isPersistent: boolean;
  /** The install from which the daemon's build was copied. */
  installDirectory: string | undefined;
}

/** The daemon of one user and build. Serves one `SessionRegistry`, backed by one `DshPool`, to all clients. */
export class Daemon {
  readonly log: DaemonLog;
  readonly pool: DshPool;
  readonly #registry: SessionRegistry;
  readonly #feed: SessionFeed;
  readonly #notifier: Notifier;
  readonly #connections = new Set<ClientConnection>();
  readonly #stopped = Promise.withResolvers<void>();
  #stopping: Promise<StopResult> | undefined;
  readonly #listenerCleanup = new DisposableStack();
  readonly #idleTimeoutMs: number;
  #isPersistent: boolean;
  /** True while the install has a different build or is missing. New clients then start another daemon. */
  #isOutdated = false;
  #installSeenAt = performance.now();
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(env: NodeJS.ProcessEnv, lock: DaemonLock, limits: DaemonLimits, options: DaemonOptions) {
    this.log = new DaemonLog(env);
    this.pool = new DshPool(limits, this.log);
    this.#registry = new SessionRegistry(this.pool, limits, {
      onChange: (session) => {
        this.#restartIdleTimer();
        this.#feed.markChanged(session.id);
        this.#notifier.handleSessionChange(session);
      },
      onActivity: ({ id }) => this.#feed.markChanged(id),
      onTaskEnd: (session, outcome) => this.#notifier.handleTaskEnd(session, outcome),
    });
    this.#feed = new SessionFeed(this.#registry.sessions);
    this.#notifier = new Notifier(env, this.log);
    this.#idleTimeoutMs = limits.idleTimeoutMs;
    this.#isPersistent = options.isPersistent;

    const listener = listenAtEndpoint(lock.endpoint, (socket) => this.#acceptConnection(socket));
    const checkTimer = setInterval(() => {
      if (options.installDirectory) this.#checkInstall(options.installDirectory);
      // Without its discovery file, no client can connect to the daemon, even to stop it.
      const isObsolete = !existsSync(lock.path) || (this.#isOutdated && this.#registry.sessions.size === 0);
      if (isObsolete && !this.#hasActiveConnection) void this.stop();
    }, OBSOLESCENCE_CHECK_INTERVAL_MS);
    this.#listenerCleanup.defer(() => {
      clearInterval(checkTimer);
      lock.release();
      listener.close();
    });
    this.log.write('daemon starts', { pid: process.pid, version: VERSION });
    this.#restartIdleTimer(FIRST_CLIENT_TIMEOUT_MS);
  }

  /** Resolves once all sessions are closed and all dsh processes have exited. */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  /** A watcher does not keep the daemon running. */
  get #hasActiveConnection(): boolean {
    return this.#connections.values().some(({ isWatcher }) => !isWatcher);
  }

  stop(): Promise<StopResult> {
    this.#stopping ??= this.#stop();
    return this.#stopping;
  }

  async #stop(): Promise<StopResult> {
    this.#listenerCleanup.dispose();
    const notifierClosed = this.#notifier.close();
    const sessions = [...this.#registry.sessions.values()];
    const cancelled = sessions
      .filter(({ isWorking }) => isWorking)
      .map((session) => ({ ...describeSession(session), skippedPrompts: session.queuedPromptTexts }));
    for (const session of sessions) session.recordInterruption('the daemon was stopped');
    await this.#registry.close('the daemon is stopping', () => {
      for (const connection of this.#connections)
        if (connection.isClient) connection.closeWithError(STOPPED_ERROR);
    });
    await notifierClosed;
    this.log.write('daemon stops', { pid: process.pid });
    // Deferred, so that the responses to stop requests are written first.
    setImmediate(this.#stopped.resolve);
    return { cancelled };
  }

  #getStatus(): DaemonStatus {
    const sessions = [...this.#registry.sessions.values()].map(describeSession);
    return {
      pid: process.pid,
      version: VERSION,
      build: BUILD?.id,
      uptime: Math.floor(process.uptime()),
      spares: this.pool.idleProcessCount,
      sessions,
    };
  }

  async #handleControlRequest(
    { method, params }: IncomingRequest,
    connection: ClientConnection,
  ): Promise<object> {
    if (method === WATCH_METHOD) {
      connection.subscribeToFeed(this.#feed);
      return {};
    }
    if (method === STATUS_METHOD) return this.#getStatus();
    if (method === STOP_METHOD) return this.stop();
    if (method !== WARM_METHOD) throw createMethodNotFoundError(method);
    const launch = validateLaunch((params as { launch?: LaunchConfig } | undefined)?.launch);
    // `daemon start` sends this request. The daemon then runs until it is stopped or outdated.
    this.#isPersistent = true;
    this.#restartIdleTimer();
    return { cause: await this.pool.warmUp(launch) };
  }

  #checkInstall(directory: string): void {
    const installedBuild = readBuildManifest(directory);
    if (installedBuild) this.#installSeenAt = performance.now();
    else if (performance.now() - this.#installSeenAt < MISSING_INSTALL_TIMEOUT_MS) return;
    const isOutdated = installedBuild?.id !== BUILD?.id;
    if (isOutdated === this.#isOutdated) return;
    this.#isOutdated = isOutdated;
    this.log.write('install changes', { pid: process.pid, isOutdated });
    this.#restartIdleTimer();
  }

  #acceptConnection(socket: Socket): void {
    const connection: ClientConnection = new ClientConnection(socket, this.#registry, (request) =>
      this.#handleControlRequest(request, connection),
    );
    this.#connections.add(connection);
    socket.on('close', () => {
      this.#connections.delete(connection);
      if (connection.isClient) this.#restartIdleTimer();
    });
  }

  /** Restarts the timer that stops an unused daemon. */
  #restartIdleTimer(minTimeoutMs = 0): void {
    clearTimeout(this.#idleTimer);
    if (this.#isPersistent && !this.#isOutdated) return;
    const timeoutMs = Math.max(this.#idleTimeoutMs, minTimeoutMs);
    this.#idleTimer = setTimeout(() => {
      const isInUse =
        this.#hasActiveConnection || this.#registry.sessions.values().some(({ isWorking }) => isWorking);
      if (isInUse) this.#restartIdleTimer();
      else void this.stop();
    }, timeoutMs);
  }
}
