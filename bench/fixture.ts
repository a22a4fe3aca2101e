/** Runs hnx-tap on the fixture agent, whose cost is negligible, so that only hnx-tap is measured. */
import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { createFixtureEnv } from '../fixtures/agent/command.js';
import type { Home } from '../fixtures/home.js';
import { type BenchContext, getBuildPath } from './context.js';
import type { Usage } from './programs/probe.js';

export function createFixtureHome(context: BenchContext): Home {
  const home = context.createHome();
  return { ...home, env: { ...home.env, ...createFixtureEnv() } };
}

/** Returns the fixture agent's response to the prompt `count <count>`. */
export const getCountOutput = (count: number): string =>
  Array.from({ length: count }, (_, index) => `${index + 1} `).join('');

/** Returns an hnx-tap command line whose process responds to `requestUsage`. */
export function getProbedCommand(context: BenchContext, ...args: string[]): string[] {
  const probe = pathToFileURL(context.getProgramPath('probe')).href;
  return [process.execPath, '--expose-gc', '--import', probe, getBuildPath('cli.js'), ...args];
}

export async function requestUsage(child: ChildProcessWithoutNullStreams): Promise<Usage> {
  child.kill('SIGUSR2');
  for (;;) {
    const [, usage] = /^usage (.*)$/m.exec(String(await once(child.stderr, 'data'))) ?? [];
    if (usage) return JSON.parse(usage);
  }
}
