import { waitWithTimeout } from '../../os/async.js';
import {
  createClosedError,
  createInternalError,
  RpcError,
  type RpcErrorBody,
  toErrorBody,
} from '../../transport/json-rpc.js';
import type { StoreFeatures } from '../../transport/records.js';
import { addRemedy, getFailureCause } from '../failures.js';
import type { DshSettings, LaunchConfig } from '../launch-config.js';
import { TapConnection } from '../tap-connection.js';
import type { Trace } from '../trace.js';
import type { AgentInfo, DshListener } from '../types.js';
import { ACP_VERSION, type AcpServerFeatures, detectFeatures } from '../versions.js';
import { type AcpConnectionListener, DshAcpConnection } from './acp-connection.js';
import { MessageRouter } from './message-router.js';
import { type PrespawnedDsh, spawnDsh } from './prespawn.js';
import { WorkspaceGuard } from './workspace-guard.js';

export interface DshSubscriber extends DshListener {
  trace?: Trace;
  isSubscribedTo(sessionId: string): boolean;
}

const DEFAULT_INITIALIZE_PARAMS = { protocolVersion: ACP_VERSION, clientCapabilities: {} };

/** One dsh process, with its ACP connection and the plugin's control socket. Each of its sessions is a `DshSession`. */
export class DshProcess {
  readonly launchConfig: LaunchConfig;
  readonly settings: DshSettings;
  /** Resolves when dsh has booted successfully, and otherwise rejects with the cause. */
  readonly booted: Promise<AgentInfo>;
  /** Resolves to the exit error, after all sessions have handled the exit. */
  readonly exited: Promise<RpcErrorBody>;
  /** The socket for requests that are not specific to a session. */
  readonly controlSocket: TapConnection = new TapConnection({
    onStateChange: () => this.router.handleControlSocketChange(),
    ping: () => this.ping(),
  });
  readonly router: MessageRouter = new MessageRouter((sessionId) => this.#getSubscribers(sessionId));
  /** `info` and `features` have default values until `booted` resolves. */
  info: AgentInfo = { protocolVersion: ACP_VERSION };
  features: AcpServerFeatures = detectFeatures(this.info);
  #storeFeatures: Partial<StoreFeatures> = {};
  runDir = '';
  readonly #subscribers = new Set<DshSubscriber>();
  readonly #warnings = new Set<string>();
  readonly #prespawnedDsh: PrespawnedDsh;
  readonly #workspaceGuard: WorkspaceGuard;
  #acpConnection: DshAcpConnection | undefined;
  #termination: Promise<void> | undefined;

  constructor(prespawnedDsh: PrespawnedDsh) {
    this.#prespawnedDsh = prespawnedDsh;
    this.launchConfig = prespawnedDsh.launchConfig;
    this.settings = prespawnedDsh.settings;
    this.#workspaceGuard = new WorkspaceGuard(this.settings, this.controlSocket);
    this.booted = this.#boot();
    this.exited = this.booted
      .then(() => this.acpConnection.exited, toErrorBody)
      .then(async (cause) => {
        const error = this.#termination ? toErrorBody(createClosedError()) : cause;
        this.controlSocket.close('dsh has exited');
        await this.router.handleDshExit(error);
        return error;
      });
  }

  get acpConnection(): DshAcpConnection {
    if (!this.#acpConnection) throw createInternalError('dsh has not been started.');
    return this.#acpConnection;
  }

  get pid(): number | undefined {
    return this.#acpConnection?.process.pid;
  }

  /** True if dsh has exited or is being terminated. Sessions then suppress their fallback warnings. */
  get isTerminating(): boolean {
    return this.#termination !== undefined || this.#acpConnection?.failure !== undefined;
  }

  /** True if this dsh currently supports `operation` on stored sessions. */
  supportsStoreOperation(operation: keyof StoreFeatures): boolean {
    return this.controlSocket.isConnected && this.#storeFeatures[operation] === true;
  }

  /** Rejects if a session in `cwd` would need a protection that this dsh lacks. */
  assertWorkspaceGuarded(cwd: unknown): Promise<void> {
    return this.#workspaceGuard.assertGuarded(cwd, this.runDir);
  }

  /** Replays the earlier warnings to `subscriber`, and also dsh's stderr if no session has been opened yet. */
  addSubscriber(subscriber: DshSubscriber): void {
    if (this.#subscribers.has(subscriber)) return;
    if (!this.router.hasOpenedSession && this.#acpConnection?.stderr)
      subscriber.onStderr(this.#acpConnection.stderr);
    for (const message of this.#warnings) subscriber.warn(message);
    this.#subscribers.add(subscriber);
  }

  removeSubscriber(subscriber: DshSubscriber): void {
    this.#subscribers.delete(subscriber);
  }

  writeTrace(write: (trace: Trace) => void): void {
    for (const { trace } of this.#subscribers) if (trace) write(trace);
  }

  /** Sends a request to dsh's ACP server. A rejection includes the remedy if one is known. */
  request<Result>(method: string, params: unknown, signal?: AbortSignal): Promise<Result> {
    return this.acpConnection.peer.request<Result>(method, params, signal).catch((error: unknown) => {
      throw RpcError.from(addRemedy(toErrorBody(error)));
    });
  }

  /** Sends `initialize`. It has no side effects in dsh, so it can be repeated with each client's `params`. */
  async initialize(params: object = DEFAULT_INITIALIZE_PARAMS): Promise<AgentInfo> {
    const info = await this.request<AgentInfo>('initialize', params);
    if (info?.protocolVersion === ACP_VERSION) return info;
    throw createInternalError(
      `this dsh uses ACP version ${JSON.stringify(info?.protocolVersion)}, but hnx-tap supports only version ${ACP_VERSION}.\nUpgrade hnx-tap.`,
    );
  }

  /** Resolves when dsh has responded on stdout or has exited. */
  async ping(): Promise<void> {
    await this.initialize().catch(() => {});
  }

  /** Waits until dsh has loaded all that a session needs. Returns its program files, or undefined without the tap. */
  async warmUp(): Promise<string[] | undefined> {
    await this.booted;
    return this.controlSocket.request('ready').catch(() => undefined);
  }

  /** Terminates dsh and its descendants, and removes its files. */
  terminate(): Promise<void> {
    this.#termination ??= this.#prespawnedDsh.spawned
      .then(
        () => this.#acpConnection?.terminate(),
        () => {},
      )
      .then(async () => void (await this.exited));
    return this.#termination;
  }

  /** Returns all subscribers if `sessionId` is undefined. */
  #getSubscribers(sessionId?: string): DshSubscriber[] {
    const subscribers = [...this.#subscribers];
    return sessionId === undefined
      ? subscribers
      : subscribers.filter((subscriber) => subscriber.isSubscribedTo(sessionId));
  }

  readonly #connectionListener: AcpConnectionListener = {
    onRequest: (request) => this.router.routeRequest(request),
    onNotification: (message) => this.router.routeNotification(message),
    onMessage: (stream, message) => this.writeTrace((trace) => trace.writeMessage(stream, message)),
    onStderr: (text) => {
      for (const subscriber of this.#subscribers) subscriber.onStderr(text);
    },
  };

  /** Restarts dsh without the overlays if it exits with them. */
  async #boot(): Promise<AgentInfo> {
    const { settings } = this;
    const { process, runDir, hasOverlay, tap } = await this.#prespawnedDsh.spawned;
    const firstConnection = new DshAcpConnection(process, settings, this.#connectionListener);
    this.#acpConnection = firstConnection;
    this.runDir = runDir;
    if (tap instanceof Error) this.controlSocket.close(tap.message);
    else this.controlSocket.listen(tap);
    void import('../../os/leaks.js').then(({ removeStaleFiles }) => removeStaleFiles(runDir));

    let pendingInfo = this.initialize();
    await pendingInfo.catch(() => {});
    // dsh responds to `initialize` even if an overlay is about to crash it. The tap's handshake proves that the tap
    // overlay has loaded, but not that the claw overlay has.
    const overlaysLoaded = this.controlSocket.handshakeComplete.then(async () => {
      if (settings.claw && hasOverlay)
        await this.controlSocket.request('booted').catch(() => firstConnection.exited);
    });
    await waitWithTimeout(settings.helloGraceMs, Promise.race([overlaysLoaded, firstConnection.exited]));
    if (firstConnection.hasBootFailed) await firstConnection.exited;
    if (getFailureCause(firstConnection.failure) === 'dsh-exited' && hasOverlay && !this.#termination) {
      this.controlSocket.close('dsh failed to start with the --patch overlay');
      this.#acpConnection = new DshAcpConnection(
        spawnDsh(settings, runDir),
        settings,
        this.#connectionListener,
      );
      pendingInfo = this.initialize();
      await pendingInfo;
      if (settings.claw) this.#warn('claw_run is not mounted: dsh failed to start with its overlay.');
    }
    if (this.#acpConnection.failure) throw RpcError.from(this.#acpConnection.failure);
    this.info = await pendingInfo;
    this.features = detectFeatures(this.info);
    // A plugin that connects late reports its features then.
    const featureDetection = this.controlSocket.handshakeComplete.then(() => this.#detectStoreFeatures());
    if (this.controlSocket.isConnected) await featureDetection;
    return this.info;
  }

  async #detectStoreFeatures(): Promise<void> {
    if (this.features.resume)
      this.#storeFeatures = await this.controlSocket.request('storeFeatures').catch(() => ({}));
  }

  #warn(message: string): void {
    this.#warnings.add(message);
    for (const subscriber of this.#subscribers) subscriber.warn(message);
  }
}
