import { existsSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Policy } from '../dsh.js';
import { ClawError, getErrorMessage } from '../errors.js';
import { type JsonObject, parseTrailingObject } from '../json.js';
import { waitWithTimeout } from '../timeout.js';
import { findProjectRoot, isInside } from '../workspace.js';
import { ClawProcess, findProgram, resolveClawCommand } from './process.js';
import { isFailure, toClawError } from './replies.js';
import { type FileJob, migrateState, StateDirectory } from './state-directory.js';
import { assertSupportedVersion } from './version.js';

export interface Sandbox {
  getPolicy(): Policy | undefined;
  confine(argv: string[], policy: Policy | undefined): Promise<string[]>;
}

interface RunOptions {
  input?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
}

export const REQUEST_TIMEOUT_MS = 30_000;
// dsh removes the same variables from the environment of its own child processes.
const SECRET_NAME_PATTERN = /KEY|TOKEN|SECRET|PASSWORD/i;
// claw reports a denied write only as the message of Node or SQLite. Under bwrap, a recursive mkdir in a read-only
// directory fails with ENOENT.
const DENIAL_PATTERN =
  /EROFS|EACCES|EPERM|ENOENT.*mkdir|unable to open database|readonly database|directory is not writable/;
const FIXED_ENV = {
  // These helper processes are shared by all of the user's sessions, so they would run outside this session's sandbox.
  CLAW_EMBEDDING_WARMUP_DISABLE_LAUNCH: '1',
  CLAW_EMBEDDING_PERSISTENT_WORKER: '0',
  CLAW_SEARCH_PERSISTENT_READER: '0',
  NoDefaultCurrentDirectoryInExePath: '1',
};

/** Spawns one session's claw processes, each under the sandbox policy that is current at spawn time. */
export class Launcher {
  #versionCheck?: Promise<void>;

  constructor(
    readonly workdir: string,
    readonly sessionId: string,
    readonly sandbox: Sandbox,
  ) {}

  get stateDirectory(): StateDirectory {
    return new StateDirectory(findProjectRoot(this.workdir) ?? this.workdir);
  }

  /** Returns the error to report if the sandbox policy denies writes to `.claw`, or undefined if it allows them. */
  checkWriteAccess(): ClawError | undefined {
    const { mode, workspaceRoot = '', additionalWritableRoots = [] } = this.sandbox.getPolicy() ?? {};
    if (mode === 'read-only') {
      const message = `This session is read-only, so claw can only show the plan and search. The user can switch it to workspace-write, or leave plan mode.`;
      return new ClawError('CLAW_READ_ONLY', message);
    }
    const root = mode === 'workspace-write' ? findProjectRoot(this.workdir) : undefined;
    const directory = root && realpathSync(join(root, '.claw'));
    const writableRoots = [workspaceRoot, ...additionalWritableRoots].filter((path) => existsSync(path));
    if (!directory || writableRoots.some((path) => isInside(realpathSync(path), directory))) return undefined;
    return createDeniedError(
      `${directory} is outside it. Open the session in the project that contains that directory.`,
    );
  }

  /** Converts an `error` caused by a denied write to `CLAW_SANDBOX_DENIED`. Returns any other error unchanged. */
  translateDenial(error: unknown): unknown {
    const isDenial =
      DENIAL_PATTERN.test(getErrorMessage(error)) && this.sandbox.getPolicy()?.mode === 'workspace-write';
    return isDenial
      ? createDeniedError(`Check for a symbolic link that points outside it: ${getErrorMessage(error)}`)
      : error;
  }

  /** Rejects if claw is missing or too old. Only success is cached, so an upgrade needs no restart of dsh. */
  checkVersion(): Promise<void> {
    const runVersionCheck = async (): Promise<void> => {
      const claw = await this.#spawn([...resolveClawCommand(), '--version'], this.sandbox.getPolicy());
      assertSupportedVersion(await readStdout(claw, 'claw --version', {}));
    };
    this.#versionCheck ??= runVersionCheck().catch((error: unknown) => {
      this.#versionCheck = undefined;
      throw error;
    });
    return this.#versionCheck;
  }

  async openSession(policy: Policy | undefined): Promise<ClawProcess> {
    await this.#prepareLaunch();
    const args = ['session', 'open', this.workdir, this.sessionId, '--host', 'dsh'];
    return this.#spawn([...resolveClawCommand(), ...args], policy);
  }

  /** Runs `claw <args>` to completion, and returns the JSON object from its stdout. */
  async runCommand(args: string[], options: RunOptions = {}): Promise<JsonObject> {
    await this.#prepareLaunch();
    const claw = await this.#spawn([...resolveClawCommand(), ...args], this.sandbox.getPolicy());
    const stdout = await readStdout(claw, `claw ${args[0]}`, options);
    const output = parseTrailingObject(stdout);
    if (output) return output;
    throw new ClawError('CLAW_EXITED', `claw ${args[0]} printed no JSON object: ${stdout.slice(-2000)}`);
  }

  /**
   * Runs `job` in a sandboxed process. dsh itself is unconfined, so the plugin must not write to the workspace
   * directly.
   */
  async runFileJob<Input>(job: FileJob<Input>, input: Input): Promise<void> {
    const script = `(${job})(fs, JSON.parse(fs.readFileSync(0, 'utf8')))`;
    const node = await this.#spawn([findProgram('node'), '-e', script], this.sandbox.getPolicy());
    await readStdout(node, 'The file write in .claw', { input: JSON.stringify(input) });
  }

  async #prepareLaunch(): Promise<void> {
    await this.checkVersion();
    const migration = this.checkWriteAccess() ? undefined : this.stateDirectory.findMigration();
    if (migration) await this.runFileJob(migrateState, migration);
  }

  async #spawn(argv: string[], policy: Policy | undefined): Promise<ClawProcess> {
    const inherited = Object.entries(process.env).filter(([name]) => !SECRET_NAME_PATTERN.test(name));
    const variables = {
      ...this.stateDirectory.getEnvironment(!this.checkWriteAccess()),
      CLAW_SESSION_ID: this.sessionId,
    };
    const env = { ...Object.fromEntries(inherited), ...FIXED_ENV, ...variables };
    return new ClawProcess(await this.sandbox.confine(argv, policy), this.workdir, env);
  }
}

const createDeniedError = (detail: string): ClawError =>
  new ClawError('CLAW_SANDBOX_DENIED', `In workspace-write, claw can write only in the workspace. ${detail}`);

async function readStdout(claw: ClawProcess, label: string, options: RunOptions): Promise<string> {
  const { input = '', timeoutMs = REQUEST_TIMEOUT_MS, signal } = options;
  claw.child.stdin.end(input);
  const waitResult = await waitWithTimeout(
    Promise.all([text(claw.child.stdout), claw.exited]),
    timeoutMs,
    signal,
  );
  if (waitResult.kind !== 'done') {
    await claw.kill();
    if (waitResult.kind === 'aborted') throw new ClawError('CLAW_CANCELLED', `${label} was cancelled.`);
    throw new ClawError('CLAW_TIMEOUT', `${label} did not finish within ${timeoutMs} ms, and was killed.`);
  }
  const [stdout, exitCode] = waitResult.value;
  const output = parseTrailingObject(stdout);
  if (output && isFailure(output)) throw toClawError(output);
  if (exitCode !== 0) throw claw.getExitError();
  return stdout;
}
