import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gte, valid } from 'semver';
import type { LaunchConfig, LaunchOptions } from '../dsh/launch-config.js';
import { Trace } from '../dsh/trace.js';
import type { Host } from '../session/api.js';
import { getDshHome } from '../session-log/locate.js';
import { IsolatedHost } from './isolated-host.js';
import { ACP_PACKAGE_PATH, createAcpProfile, createProviderRows } from './isolation.js';
import { type ScriptedModel, startModel } from './model/server.js';
import { ScriptedSession } from './scripted-session.js';
import { TemporaryHome } from './temporary-home.js';

interface SessionOptions {
  /** Default: a new, empty workspace. */
  cwd?: string;
  /** Default: the host that all checks share. */
  host?: Host;
  /** Set to load a stored session. */
  sessionId?: string;
}

/** The temporary home, the scripted model and the dsh processes of one self-test. Disposal removes them all. */
export class SelfTestEnvironment implements AsyncDisposable {
  /** As `dsh --version` prints it. */
  dshVersion: string | undefined;
  readonly #hosts: Host[] = [];
  #sharedHost: Promise<Host> | undefined;
  #isDisposed = false;

  private constructor(
    private readonly options: LaunchOptions,
    readonly home: TemporaryHome,
    readonly model: ScriptedModel,
    readonly launch: LaunchConfig,
    private readonly trace: Trace | undefined,
    private readonly resources: AsyncDisposableStack,
  ) {}

  static async create(options: LaunchOptions): Promise<SelfTestEnvironment> {
    await using resources = new AsyncDisposableStack();
    const home = resources.use(new TemporaryHome());
    const model = resources.adopt(await startModel(), ({ close }) => close());
    const launch = home.createLaunch(options, model.url);
    const trace = options.trace ? Trace.create(options.trace) : undefined;
    return new SelfTestEnvironment(options, home, model, launch, trace, resources.move());
  }

  /** A dsh with an unknown version counts as new, so that no check is skipped for it. */
  isDshAtLeast(minimumVersion: string): boolean {
    const version = valid(this.dshVersion);
    return !version || gte(version, `${minimumVersion}-0`);
  }

  /** Boots the dsh that the checks share, on the first call. */
  getSharedHost(): Promise<Host> {
    if (!this.#sharedHost && !this.isDshAtLeast('0.1.5')) this.#linkAcpPackage();
    this.#sharedHost ??= this.startHost();
    return this.#sharedHost;
  }

  /** Boots another dsh. `patchRows` apply after the user's patches. */
  async startHost(patchRows: object[] = []): Promise<Host> {
    if (this.#isDisposed) throw new Error('the self-test has ended');
    const patchPath = join(this.home.rootDirectory, `patch-${this.#hosts.length}.yml`);
    writeFileSync(patchPath, JSON.stringify([...patchRows, ...createProviderRows(this.model.url)]));
    const args = [...(this.launch.args ?? []), '--patch', patchPath];
    const host = new IsolatedHost({ ...this.launch, args }, this.trace);
    this.#hosts.push(host);
    await host.verifyIsolation();
    return host;
  }

  async openSession({
    cwd = this.home.createWorkspace(),
    host,
    sessionId,
  }: SessionOptions = {}): Promise<ScriptedSession> {
    const session = await (host ?? (await this.getSharedHost())).open(
      sessionId === undefined ? { kind: 'new', cwd } : { kind: 'load', cwd, sessionId },
    );
    return new ScriptedSession(session, this.model);
  }

  /** dsh 0.1.0-rc.8 has no `acp` profile, so the ACP server's package is linked from the user's profile. */
  #linkAcpPackage(): void {
    const userDshHome = getDshHome(this.options.env ?? process.env);
    const packageDirectory = join(userDshHome, 'profiles', 'acp', ACP_PACKAGE_PATH);
    if (existsSync(packageDirectory)) createAcpProfile(this.home.dshHome, packageDirectory);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isDisposed = true;
    await Promise.allSettled(this.#hosts.map((host) => host.close()));
    await this.resources.disposeAsync();
  }
}
