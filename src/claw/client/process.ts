import { type ChildProcessWithoutNullStreams, execFile, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import which from 'which';
import { ClawError } from '../errors.js';
import { parseTrailingObject } from '../json.js';
import { isFailure, toClawError } from './replies.js';
import { MINIMUM_CLAW_VERSION } from './version.js';

const MAX_STDERR_CHARS = 128 * 1024;

export function findProgram(name: 'claw' | 'node'): string {
  // Search absolute entries only: a relative entry, or Windows' implicit search of the cwd, can resolve to a file in
  // the workspace.
  for (const entry of (process.env.PATH ?? '').split(delimiter)) {
    const directory = entry.replace(/^"|"$/g, '');
    const path = isAbsolute(directory) && which.sync(join(directory, name), { nothrow: true });
    if (path) return path;
  }
  throw new ClawError(
    'CLAW_NOT_INSTALLED',
    `"${name}" is not on PATH. Install the claw-kit CLI, ${MINIMUM_CLAW_VERSION} or later, with \`npm install -g @veewo/claw\` (source: https://github.com/chanyuenpang/claw-kit), and start dsh with it on PATH.`,
  );
}

/** On Windows, `claw` is a batch file that could resolve `node` from the workspace, so its script is run directly. */
export function resolveClawCommand(path: string = findProgram('claw')): string[] {
  if (!/\.(cmd|bat)$/i.test(path)) return [path];
  const [, script] = /"%~?dp0%?\\([^"]+\.[cm]?js)"/.exec(readFileSync(path, 'utf8')) ?? [];
  if (script) return [findProgram('node'), join(dirname(path), ...script.split('\\'))];
  throw new ClawError(
    'CLAW_NOT_INSTALLED',
    `Cannot find the script path in the batch file ${path}. Install claw with npm.`,
  );
}

/** A spawned claw CLI process. */
export class ClawProcess {
  readonly child: ChildProcessWithoutNullStreams;
  /** Resolves with the exit code after stdout and stderr have closed. */
  readonly exited: Promise<number | null>;
  #stderr = '';

  constructor([program = '', ...args]: string[], cwd: string, env: NodeJS.ProcessEnv) {
    // A separate process group lets `kill` terminate claw's descendants.
    const detached = process.platform !== 'win32';
    this.child = spawn(program, args, { cwd, env, detached, windowsHide: true });
    const appendStderr = (chunk: string): void => {
      this.#stderr = (this.#stderr + chunk).slice(-MAX_STDERR_CHARS);
    };
    this.child.on('error', (error) => appendStderr(error.message));
    this.child.stderr.setEncoding('utf8').on('data', appendStderr);
    // A write fails only if the process has exited, which `exited` reports.
    this.child.stdin.on('error', () => {});
    this.exited = new Promise((resolve) => this.child.on('close', resolve));
  }

  /** Returns the failure that the process printed to stderr, or else an error with its exit status. */
  getExitError(): ClawError {
    const reported = parseTrailingObject(this.#stderr);
    if (reported && isFailure(reported)) return toClawError(reported);
    const status = this.child.signalCode ?? `code ${this.child.exitCode}`;
    return new ClawError('CLAW_EXITED', `claw exited with ${status}. ${this.#stderr.slice(-2000)}`.trim());
  }

  /** Kills the process and its descendants. */
  async kill(): Promise<void> {
    const { pid, stdout, stderr } = this.child;
    if (pid === undefined) return;
    const taskkill = join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', 'taskkill.exe');
    const args = ['/pid', String(pid), '/t', '/f'];
    try {
      if (process.platform !== 'win32') process.kill(-pid, 'SIGKILL');
      else await new Promise((resolve) => execFile(taskkill, args, { windowsHide: true }, resolve));
    } catch {
      // The process group has already exited.
    }
    // A detached descendant may still hold the pipes open.
    for (const pipe of [stdout, stderr]) pipe.destroy();
    await this.exited;
  }
}
