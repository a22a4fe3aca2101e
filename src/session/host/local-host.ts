import { serializeLaunchConfig } from '../../dsh/launch-config.js';
import { getAuthStatus, setApiKey } from '../../dsh/process/api-keys.js';
import type { DshProcess } from '../../dsh/process/dsh-process.js';
import type { PrespawnedDsh } from '../../dsh/process/prespawn.js';
import { DshSession } from '../../dsh/session/dsh-session.js';
import { attachSession } from '../../dsh/session/lifecycle.js';
import {
  createClosedError,
  createInvalidParamsError,
  type JsonObject,
  type RpcMessage,
  toErrorBody,
} from '../../transport/json-rpc.js';
import type {
  AgentInfo,
  AuthStatus,
  Host,
  HostListener,
  ListRequest,
  OpenRequest,
  OptionsRequest,
  Session,
  SessionConfig,
  SessionPage,
} from '../api.js';
import type { Client } from '../client/client.js';
import { createSingleDshProvider, type DshLease } from './dsh-provider.js';
import { SessionRegistry } from './session-registry.js';

type ClientOptions = Partial<Pick<Client, 'launch' | 'canReconnect' | 'trace' | 'isInDaemon'>>;

// An editor opens a session right after `start`, so the check that the dsh process matches `launch` is reused.
const LEASE_CHECK_MAX_AGE_MS = 100;

const getSessionId = (fields: unknown): string | undefined => {
  const { sessionId } = (fields ?? {}) as JsonObject;
  return typeof sessionId === 'string' ? sessionId : undefined;
};

/** One client's `Host` for the sessions and dsh processes of this process. */
export class LocalHost implements Host {
  readonly sessions = new Map<string, Session>();
  readonly #client: Client;
  readonly #subscribedProcesses = new Set<DshProcess>();
  /** The lease that `start` acquired. It is held until the first session has opened. */
  #reservedLease: DshLease | undefined;
  #reservedAt = 0;
  /** The lease that an opening session of this client awaits. */
  #pendingLease: Promise<DshLease> | undefined;
  /** Leases on a dsh process that is still booting. `close` releases them, since the boot may never finish. */
  readonly #bootingLeases = new Set<DshLease>();
  /** The warnings sent since the client subscribed to its latest dsh process. They are not repeated. */
  readonly #reportedWarnings = new Set<string>();
  #lastDsh: DshProcess | undefined;
  #isClosed = false;

  constructor(
    protected readonly registry: SessionRegistry,
    private readonly listener: HostListener,
    { launch, canReconnect = false, ...clientOptions }: ClientOptions,
  ) {
    const warn = (message: string): void => {
      if (!this.#reportedWarnings.has(message)) listener.warn(message);
      this.#reportedWarnings.add(message);
    };
    this.#client = {
      ...listener,
      ...clientOptions,
      launch,
      canReconnect,
      warn,
      acquireLease: () =>
        (this.#pendingLease = this.#acquireLease().finally(() => (this.#pendingLease = undefined))),
      subscribeToDsh: (dsh) => this.subscribeToDsh(dsh),
      isSubscribedTo: (sessionId) => this.sessions.has(sessionId),
      handleUnsubscribe: (sessionId) => this.sessions.delete(sessionId),
      warnIfLaunchDiffers(sessionLaunch) {
        if (launch && serializeLaunchConfig(launch) !== serializeLaunchConfig(sessionLaunch))
          warn(
            'the daemon still holds this session, so it keeps the working directory, environment and flags that it started with. To apply yours, end it with `hnx-tap close` first.',
          );
      },
    };
  }

  async start(initializeParams?: JsonObject): Promise<AgentInfo> {
    const lease = await this.#acquireLease().catch((error) => {
      if (this.registry.dshProvider.isShared && this.sessions.size === 0)
        this.listener.onFailure(toErrorBody(error));
      throw error;
    });
    this.#reserveLease(lease);
    const { dsh } = lease;
    const info = initializeParams ? await dsh.initialize(initializeParams) : dsh.info;
    // The core adds history and embedded context to the capabilities of dsh's ACP server.
    const dshCapabilities = info.agentCapabilities;
    const promptCapabilities = { ...dshCapabilities?.promptCapabilities, embeddedContext: true };
    const sessionCapabilities = {
      ...dshCapabilities?.sessionCapabilities,
      ...(dsh.supportsStoreOperation('fork') && { fork: {} }),
      ...(dsh.supportsStoreOperation('rename') && { title: {} }),
      ...(dsh.supportsStoreOperation('delete') && { delete: {} }),
    };
    return {
      ...info,
      ...(dsh.controlSocket.isConnected && {
        _meta: { ...(info._meta as JsonObject), steering: { supported: true } },
      }),
      agentCapabilities: {
        ...dshCapabilities,
        ...(dsh.features.resume && { sessionCapabilities }),
        ...(dsh.controlSocket.isConnected && { auth: { status: {}, logout: {} } }),
        ...(dsh.features.resume && { loadSession: true }),
        promptCapabilities,
      },
    };
  }

  async open(request: OpenRequest): Promise<Session> {
    return this.#addSession(await this.registry.open(this.#client, request));
  }

  async list(filter: ListRequest): Promise<SessionPage> {
    using lease = await this.#acquireLease();
    const { dsh } = lease;
    if (!dsh.features.list) return await dsh.request<SessionPage>('session/list', filter);
    return await (await import('./stored-sessions.js')).listSessionPage(dsh, filter);
  }

  async fork(sessionId: string, cwd?: string): Promise<string> {
    return (await import('./manage-sessions.js')).forkSession(this.registry, this.#client, sessionId, cwd);
  }

  async rename(sessionId: string, title: string): Promise<string> {
    return (await import('./manage-sessions.js')).renameSession(
      this.registry,
      this.#client,
      sessionId,
      title,
    );
  }

  async delete(sessionId: string): Promise<boolean> {
    return (await import('./manage-sessions.js')).deleteSession(this.registry, this.#client, sessionId);
  }

  async getOptions(request: OptionsRequest): Promise<SessionConfig> {
    return (await import('./session-options.js')).getSessionOptions(this.registry, this.#client, request);
  }

  async authStatus(): Promise<AuthStatus> {
    // An editor requests the status while it opens a session, and needs that of the session's dsh process.
    if (this.#pendingLease) return getAuthStatus((await this.#pendingLease).dsh);
    using lease = await this.#acquireLease();
    return await getAuthStatus(lease.dsh);
  }

  async setKey(key: string | undefined, provider?: string): Promise<AuthStatus> {
    using lease = await this.#acquireLease();
    return await setApiKey(lease.dsh, key, provider);
  }

  async passThrough(method: string, params: unknown, signal?: AbortSignal): Promise<unknown> {
    const requestedId = getSessionId(params) ?? '';
    const session = this.sessions.has(requestedId)
      ? await this.registry.sessions.get(requestedId)?.ensureDshSession()
      : undefined;
    using leases = new DisposableStack();
    const { dsh } = session ?? leases.use(await this.#acquireLease());
    const result = await dsh
      .request(method, params, signal)
      .finally(() => new Promise<void>((resolve) => dsh.router.runAfterQueuedMessages(session, resolve)));
    // An unknown method of a later dsh version may open a session.
    const openedId = getSessionId(result);
    if (openedId !== undefined && openedId !== requestedId && !this.registry.sessions.has(openedId)) {
      const cwd = String(
        (params as JsonObject | undefined)?.cwd ??
          session?.cwd ??
          (this.#client.launch ?? dsh.launchConfig).cwd,
      );
      this.#addSession(
        await this.registry.addSession(this.#client, { cwd }, false, () =>
          attachSession(new DshSession(dsh, openedId, cwd), { response: result as JsonObject }),
        ),
      );
    }
    return result;
  }

  passNotification(message: RpcMessage): void {
    const dsh =
      this.registry.sessions.get(getSessionId(message.params) ?? '')?.dshSession?.dsh ?? this.#lastDsh;
    // The notification is dropped if dsh fails to boot.
    dsh?.booted.then(() => dsh.acpConnection.peer.send(message)).catch(() => {});
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#reserveLease(undefined);
    for (const lease of this.#bootingLeases) lease[Symbol.dispose]();
    await this.registry.removeClient(this.#client);
    for (const dsh of this.#subscribedProcesses) dsh.removeSubscriber(this.#client);
  }

  protected subscribeToDsh(dsh: DshProcess): void {
    if (this.#isClosed || this.#subscribedProcesses.has(dsh)) return;
    this.#subscribedProcesses.add(dsh);
    this.#reportedWarnings.clear();
    dsh.addSubscriber(this.#client);
    for (const candidate of this.#subscribedProcesses)
      if (candidate.isTerminating) this.#subscribedProcesses.delete(candidate);
  }

  #addSession(session: Session): Session {
    this.#reserveLease(undefined);
    this.sessions.set(session.id, session);
    if (!this.#isClosed) return session;
    // The client disconnected while the session was opening.
    void this.close();
    throw createClosedError();
  }

  #reserveLease(lease: DshLease | undefined): void {
    this.#reservedLease?.[Symbol.dispose]();
    this.#reservedLease = lease;
    this.#reservedAt = performance.now();
    if (this.#isClosed) lease?.[Symbol.dispose]();
  }

  async #acquireLease(): Promise<DshLease> {
    const { launch } = this.#client;
    if (!launch)
      throw createInvalidParamsError(
        '`launch` is missing from the handshake, so this client can only attach to live sessions.',
      );
    using cleanup = new DisposableStack();
    const isChecked = this.#reservedLease && performance.now() - this.#reservedAt < LEASE_CHECK_MAX_AGE_MS;
    const lease = cleanup.use(
      (isChecked && this.#reservedLease?.duplicate()) ||
        (await this.registry.dshProvider.acquireLease(launch, this.#lastDsh)),
    );
    if (this.#isClosed) throw createClosedError();
    this.#lastDsh = lease.dsh;
    this.subscribeToDsh(lease.dsh);
    this.#bootingLeases.add(lease);
    await lease.dsh.booted.finally(() => this.#bootingLeases.delete(lease));
    cleanup.move();
    return lease;
  }
}

/** A host with a private dsh process, which `close` terminates. */
export class PrivateHost extends LocalHost {
  #isClosing = false;

  constructor(prespawnedDsh: PrespawnedDsh, listener: HostListener, clientOptions: ClientOptions) {
    const dshProvider = createSingleDshProvider(prespawnedDsh);
    const limits = { graceMs: 0, detachedIdleMs: 0, maxSessions: Infinity, maxReplayChars: 0 };
    const launch = prespawnedDsh.launchConfig;
    super(new SessionRegistry(dshProvider, limits), listener, { ...clientOptions, launch });
    this.subscribeToDsh(dshProvider.dsh);
    void dshProvider.dsh.exited.then((error) => this.#isClosing || listener.onFailure(error));
  }

  override async close(): Promise<void> {
    this.#isClosing = true;
    await Promise.all([this.registry.close(), super.close()]);
  }
}
