import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { mkdirSync, readdirSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { beforeEach, describe, onTestFinished } from 'vitest';
import { createHome, type Home } from '../../fixtures/home.js';
import { isPidInUse, sendSignal } from '../../src/os/process-identity.js';
import { getProcessTable } from '../../src/os/process-table.js';

export const IDLE_SCRIPT = 'setInterval(() => {}, 1000);';

export const toNodeCommand = (script: string): string[] => [process.execPath, '-e', script];

/** True if the process exists and is not a zombie. */
export const isRunning = (pid: number): boolean =>
  isPidInUse(pid) && (process.platform === 'win32' || getProcessTable().readSync([pid]).length > 0);

export function createHomeWithRunDirectory(): Home & { listRunFiles(): string[] } {
  const home = createHome();
  mkdirSync(home.runDir, { recursive: true, mode: 0o700 });
  onTestFinished(home.remove);
  return { ...home, listRunFiles: () => readdirSync(home.runDir).sort() };
}

export async function readFirstLine(stream: Readable, pattern = /^/): Promise<string> {
  for await (const [line] of on(createInterface(stream), 'line', { close: ['close'] })) {
    if (pattern.test(line)) return line;
  }
  throw new Error(`The process printed no line that matches ${pattern}.`);
}

/** Reads the pids that a process prints on one line, and kills those that outlive the test. */
export async function readPids(stream: Readable): Promise<number[]> {
  const pids = (await readFirstLine(stream, /^[1-9]\d*( [1-9]\d*)*$/)).split(' ').map(Number);
  onTestFinished(() => {
    for (const pid of pids.filter(isRunning)) sendSignal(pid, 'SIGKILL');
  });
  return pids;
}

/** Starts a process, and kills it when the test finishes. */
export function startProcess([program = '', ...args]: string[], env = process.env) {
  const child: ChildProcessWithoutNullStreams = spawn(program, args, { env });
  const exited = once(child, 'exit');
  const kill = async (): Promise<void> => {
    child.kill('SIGKILL');
    await exited;
  };
  onTestFinished(kill);
  return { child, pid: child.pid as number, kill };
}

/** Returns the pid of a process that has exited. */
export async function getExitedPid(): Promise<number> {
  const { pid, kill } = startProcess(toNodeCommand(IDLE_SCRIPT));
  await kill();
  return pid;
}

/** Runs a suite on this system's process table and, on Linux, once more on `ps`, as macOS would. */
export function describeEachProcessTable(title: string, body: () => void): void {
  const actualPlatform = process.platform;
  const setPlatform = (value: string): void => void Object.defineProperty(process, 'platform', { value });
  describe
    .skipIf(actualPlatform === 'win32')
    .each(actualPlatform === 'linux' ? [actualPlatform, 'darwin'] : [actualPlatform])(
    `${title}, as on %s`,
    (platform) => {
      beforeEach(() => {
        setPlatform(platform);
        onTestFinished(() => setPlatform(actualPlatform));
      });
      body();
    },
  );
}
