import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import type { Home } from '../fixtures/home.js';
import { getProcessTable } from '../src/os/process-table.js';

// A variant that hangs fails the run instead of blocking it.
const TIMEOUT_MS = 300_000;
const SAMPLE_INTERVAL_MS = 50;

/** Runs a command in the project and environment of `home`. */
export function runCommand({ project: cwd, env }: Home, [program = '', ...args]: string[], input = '') {
  return execa(program, args, {
    cwd,
    env,
    extendEnv: false,
    input,
    timeout: TIMEOUT_MS,
    stripFinalNewline: false,
  });
}

/** Runs a Node script in the project and environment of `home`, and returns its stdout. */
export async function runNode(home: Home, args: string[], { input = '' } = {}): Promise<string> {
  return (await runCommand(home, [process.execPath, ...args], input)).stdout;
}

/** Runs `program` with `job` as JSON on stdin, and parses its stdout as JSON. */
export async function runJob<Result>(home: Home, program: string, job: object): Promise<Result> {
  return JSON.parse(await runNode(home, [program], { input: JSON.stringify(job) }));
}

async function listTreePids(roots: number[]): Promise<number[]> {
  const rows = await getProcessTable().read();
  const pids = [...roots];
  for (const pid of pids) pids.push(...rows.filter(({ parent }) => parent === pid).map((row) => row.pid));
  return pids;
}

/** Returns the total RSS of a process and its descendants. A shared page counts once for each process. */
export async function measureTreeMegabytes(root: number): Promise<number> {
  const pids = await listTreePids([root]);
  const { stdout } = await execa('ps', ['-o', 'rss=', '-p', pids.join(',')]);
  return stdout.split('\n').reduce((sum, kibibytes) => sum + (Number(kibibytes) * 1024) / 1e6, 0);
}

/**
 * Returns the peak total memory, in MB, of `roots` and their descendants until `action` settles. Linux only. RSS counts
 * a shared page once for each process, and PSS divides it among them.
 */
export async function measurePeakMemory(
  roots: number[],
  action: Promise<unknown>,
): Promise<{ rss: number; pss: number }> {
  const peak = { rss: 0, pss: 0 };
  const settled = Promise.allSettled([action]);
  do {
    const pids = await listTreePids(roots);
    // An exited process uses no memory.
    const reads = pids.map((pid) => readFile(`/proc/${pid}/smaps_rollup`, 'utf8').catch(() => ''));
    const text = (await Promise.all(reads)).join('');
    for (const key of ['rss', 'pss'] as const) {
      const sizes = text.matchAll(new RegExp(`^${key}: +(\\d+) kB`, 'gim'));
      peak[key] = Math.max(
        peak[key],
        sizes.reduce((sum, [, kibibytes]) => sum + (Number(kibibytes) * 1024) / 1e6, 0),
      );
    }
  } while (!(await Promise.race([settled, sleep(SAMPLE_INTERVAL_MS)])));
  await action;
  return peak;
}
