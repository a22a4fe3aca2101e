import { type DirectoryDependency, findDirectoryDependency } from '../dsh/directory-dependency.js';
import { getFailureCause } from '../dsh/failures.js';
import { type LaunchConfig, toSharedLaunchConfig } from '../dsh/launch-config.js';
import { DshProcess } from '../dsh/process/dsh-process.js';
import { type PrespawnedDsh, prespawnDsh } from '../dsh/process/prespawn.js';
import { waitWithTimeout } from '../os/async.js';
import type { DshLease, DshProvider } from '../session/host/dsh-provider.js';
import { createInternalError, getErrorMessage } from '../transport/json-rpc.js';
import { BootFingerprint } from './fingerprint.js';
import type { DaemonLog } from './log.js';
import { openEmptyDirectory, resolveProcessLaunch } from './process-launch.js';

export const MAX_IDLE_PROCESSES = 3;
const BOOT_TIMEOUT_MS = 60_000;
// Booting the replacement immediately would compete for CPU with the client's first requests.
const REPLACEMENT_DELAY_MS = 500;

export interface PoolLimits {
  /** How long a dsh without sessions keeps running. */
  idleProcessTimeoutMs: number;
  /** A dsh whose memory has grown by more than this since its boot accepts no new session. */
  maxGrowthBytes: number;
  /** At this number of dsh processes, a new one replaces an idle one, or is refused. */
  maxProcesses: number;
}

interface PoolEntry {
  dsh: DshProcess;
  fingerprint: BootFingerprint;
  leaseCount: number;
  /**
   * `shared` accepts any client. `single` accepts one client: it cannot close a session, so it must exit with that
   * client. `private` accepts only a client that has leased it before. `retired` accepts none.
   */
  access: 'booting' | 'shared' | 'single' | 'private' | 'retired';
  /** Settles when `access` is no longer `booting`. */
  bootFinished: Promise<void>;
  memoryBytesAtBoot?: number;
  /** Active while `leaseCount` is 0. */
  idleTimer?: NodeJS.Timeout;
}

/**
 * The daemon's dsh processes. Clients with equal launch configurations share one. An idle one is kept until a timeout.
 */
export class DshPool implements DshProvider {
  readonly isShared = true;
  /** Least recently used first. */
  readonly #entries = new Set<PoolEntry>();
  readonly #terminations = new Set<Promise<void>>();
  #isClosed = false;

  constructor(
    private readonly limits: PoolLimits,
    private readonly log: DaemonLog,
  ) {}

  get idleProcessCount(): number {
    return this.#idleEntries.length;
  }

  get #idleEntries(): PoolEntry[] {
    return [...this.#entries].filter(({ leaseCount, access }) => leaseCount === 0 && access !== 'booting');
  }

  async acquireLease(launch: LaunchConfig, previousDsh?: DshProcess): Promise<DshLease> {
    for (;;) {
      const entry = this.#findOrStart(launch, previousDsh);
      const lease = this.#createLease(entry, toSharedLaunchConfig(launch));
      if (await this.#acceptsClient(entry, previousDsh)) return lease;
      lease[Symbol.dispose]();
    }
  }

  /** Resolves with `undefined` once a dsh for `launch` is ready, or with the reason why none can be. */
  async warmUp(launch: LaunchConfig, attemptCount = 2): Promise<string | undefined> {
    try {
      const entry = this.#findOrStart(launch);
      await entry.bootFinished;
      await entry.dsh.booted;
      if (entry.access === 'shared' || entry.access === 'single') return undefined;
      if (!entry.dsh.settings.tap) return 'HN_DISABLE_DSH_TAP=1 disables the tap.';
      if (entry.memoryBytesAtBoot === undefined)
        return 'the tap plugin in dsh did not complete its handshake. Run `hnx-tap doctor`.';
      // dsh's first boot creates its profile, which changes the settings fingerprint.
      return attemptCount > 1
        ? await this.warmUp(launch, attemptCount - 1)
        : (entry.fingerprint.problem ?? "dsh's settings change during every boot.");
    } catch (error) {
      return getErrorMessage(error);
    }
  }

  /** Takes ownership of a newly spawned dsh. */
  addProcess(prespawnedDsh: PrespawnedDsh): PoolEntry {
    const dsh = new DshProcess(prespawnedDsh);
    const entry: PoolEntry = {
      dsh,
      fingerprint: new BootFingerprint(prespawnedDsh.launchConfig),
      leaseCount: 0,
      access: 'booting',
      bootFinished: Promise.resolve(),
    };
    const directoryDependency = findDirectoryDependency(prespawnedDsh.launchConfig);
    entry.bootFinished = this.#awaitBoot(entry, directoryDependency);
    this.#entries.add(entry);
    this.log.write('dsh starts', { directoryDependency: directoryDependency ?? 'none' });
    void dsh.exited.then((error) => this.#terminateEntry(entry, getFailureCause(error) ?? 'failed'));
    return entry;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const entry of this.#entries) this.#terminateEntry(entry, 'stop');
    await Promise.all(this.#terminations);
  }

  #findOrStart(clientLaunch: LaunchConfig, previousDsh?: DshProcess): PoolEntry {
    if (this.#isClosed) throw createInternalError('the daemon is stopping.');
    const launch = resolveProcessLaunch(clientLaunch);
    for (const entry of this.#entries) {
      const { dsh, access, fingerprint } = entry;
      const isUnavailable = access === 'retired' || (access === 'private' && dsh !== previousDsh);
      if (isUnavailable || !fingerprint.matchesLaunch(launch)) continue;
      const isTapDisconnected =
        (access === 'shared' || access === 'single') && !dsh.controlSocket.isConnected;
      if (!dsh.isTerminating && !isTapDisconnected && fingerprint.isCurrent()) return entry;
      this.#retireEntry(entry, 'stale');
    }
    this.#enforceProcessLimit();
    return this.addProcess(prespawnDsh(launch));
  }

  /** Terminates the least recently used idle dsh if a new one would exceed `maxProcesses`. Throws if none is idle. */
  #enforceProcessLimit(): void {
    const { maxProcesses } = this.limits;
    if (this.#entries.size < maxProcesses) return;
    const [oldestIdleEntry] = this.#idleEntries;
    if (!oldestIdleEntry)
      throw createInternalError(
        `cannot start another dsh: the daemon's limit is ${maxProcesses} (HNX_DAEMON_MAX_PROCESSES), and all are in use.\nEnd a session with \`hnx-tap close\`, or pass --no-daemon.`,
      );
    this.#terminateEntry(oldestIdleEntry, 'process limit');
  }

  /** True if the client that has just leased `entry` may keep the lease. */
  async #acceptsClient(entry: PoolEntry, previousDsh?: DshProcess): Promise<boolean> {
    const { dsh, access, leaseCount } = entry;
    if (access === 'single') this.#makePrivate(entry);
    else if (access === 'shared') {
      // Without this check, an unresponsive dsh would block every later client.
      const isResponsive = await dsh.controlSocket.request('sync').then(
        () => true,
        () => false,
      );
      if (!isResponsive) this.#retireEntry(entry, 'silent');
      return isResponsive;
    } else if (access === 'booting' && leaseCount > 1 && dsh !== previousDsh) {
      // Sharing support is known only after the boot. If the boot fails, each client must receive the error.
      const canShare = dsh.booted.then(() => dsh.features.close).catch(() => true);
      // If the boot times out, the client gets the lease, so that it can release it.
      if (await Promise.race([canShare, entry.bootFinished.then(() => true)])) return true;
      await entry.bootFinished;
      return false;
    }
    return true;
  }

  async #awaitBoot(entry: PoolEntry, directoryDependency?: DirectoryDependency): Promise<void> {
    const { dsh, fingerprint } = entry;
    let programFiles: string[] | undefined;
    // `dsh.exited` reports a failed boot.
    await waitWithTimeout(
      BOOT_TIMEOUT_MS,
      dsh.warmUp().then(
        (files) => (programFiles = files),
        () => {},
      ),
    );
    if (programFiles)
      entry.memoryBytesAtBoot = await dsh.controlSocket.request('memory').catch(() => undefined);
    if (programFiles && directoryDependency === 'dotenv')
      await Promise.try(() =>
        dsh.controlSocket.request('chdir', openEmptyDirectory(dsh.launchConfig.env)),
      ).catch((error) => this.log.writeError('chdir fails', error));
    const isFingerprintStable = fingerprint.recordBoot(programFiles ?? []);
    if (entry.access === 'booting') {
      if (!isFingerprintStable || entry.memoryBytesAtBoot === undefined) entry.access = 'private';
      else entry.access = dsh.features.close ? 'shared' : 'single';
    }
    if (entry.access === 'single' && entry.leaseCount > 0) this.#makePrivate(entry);
    this.log.write('dsh ready', { pid: dsh.pid, access: entry.access });
    this.#scheduleEviction(entry);
  }

  #makePrivate(entry: PoolEntry): void {
    entry.access = 'private';
    this.#scheduleReplacement(entry);
  }

  #scheduleReplacement({ dsh }: PoolEntry): void {
    setTimeout(() => void this.warmUp(dsh.launchConfig), REPLACEMENT_DELAY_MS).unref();
  }

  #createLease(entry: PoolEntry, launch: LaunchConfig): DshLease {
    entry.leaseCount++;
    clearTimeout(entry.idleTimer);
    const release = new DisposableStack();
    release.defer(() => {
      entry.leaseCount--;
      this.#scheduleEviction(entry);
      void this.#retireIfGrown(entry);
    });
    const duplicate = (): DshLease | undefined =>
      entry.access === 'retired' || entry.dsh.isTerminating ? undefined : this.#createLease(entry, launch);
    return { dsh: entry.dsh, launch, duplicate, [Symbol.dispose]: () => release.dispose() };
  }

  /** dsh retains some memory for each closed session. */
  async #retireIfGrown(entry: PoolEntry): Promise<void> {
    if (entry.access !== 'shared') return;
    const bytes = await entry.dsh.controlSocket.request('memory').catch(() => 0);
    if (entry.access !== 'shared' || bytes - (entry.memoryBytesAtBoot ?? 0) <= this.limits.maxGrowthBytes)
      return;
    this.#retireEntry(entry, 'grown');
    this.#scheduleReplacement(entry);
  }

  #retireEntry(entry: PoolEntry, reason: string): void {
    entry.access = 'retired';
    this.log.write('dsh retires', { pid: entry.dsh.pid, why: reason });
    this.#scheduleEviction(entry);
  }

  /** Terminates an unleased dsh that accepts no clients. For another unleased dsh, starts the idle timer. */
  #scheduleEviction(entry: PoolEntry): void {
    if (entry.leaseCount > 0 || entry.access === 'booting' || !this.#entries.has(entry)) return;
    if (entry.access === 'private' || entry.access === 'retired') {
      this.#terminateEntry(entry, 'unused');
      return;
    }
    clearTimeout(entry.idleTimer);
    const { idleProcessTimeoutMs } = this.limits;
    entry.idleTimer = setTimeout(() => this.#terminateEntry(entry, 'expired'), idleProcessTimeoutMs);
    this.#entries.delete(entry);
    this.#entries.add(entry);
    for (const oldest of this.#idleEntries.slice(0, -MAX_IDLE_PROCESSES))
      this.#terminateEntry(oldest, 'too many spares');
  }

  #terminateEntry(entry: PoolEntry, reason: string): void {
    if (!this.#entries.delete(entry)) return;
    clearTimeout(entry.idleTimer);
    this.log.write('dsh ends', { pid: entry.dsh.pid, why: reason });
    const termination = entry.dsh.terminate().finally(() => this.#terminations.delete(termination));
    this.#terminations.add(termination);
  }
}
