/** The ACP agents that are compared. Each has a separate home directory, and all run the same dsh. */
import { join } from 'node:path';
import type { Home } from '../fixtures/home.js';
import { RawClient } from '../fixtures/raw-client.js';
import { type BenchContext, getBuildPath } from './context.js';

export interface Agent {
  command: string[];
  home: Home;
}

export const PLAIN_DSH = 'plain dsh';
export const NEXUS = 'TCP tap';
export const OPENMA = 'openma';

export function createAgents({ dsh, createHome, getProgramPath, nexus, openma }: BenchContext) {
  const plainCommand = [...dsh.command, '--profile', 'acp'];
  const tapCommand = [process.execPath, getBuildPath('cli.js'), 'acp'];

  function createAgent(
    command: string[],
    getVariables: (home: Home) => Record<string, string> = () => ({}),
  ): Agent {
    const agentHome = createHome({ dsh });
    return { command, home: { ...agentHome, env: { ...agentHome.env, ...getVariables(agentHome) } } };
  }

  return {
    plain: createAgent(plainCommand),
    cachedPlain: createAgent(plainCommand, (agentHome) => ({
      NODE_COMPILE_CACHE: join(agentHome.home, 'cache'),
    })),
    bare: createAgent([process.execPath, getProgramPath('bare-agent')]),
    tap: createAgent(tapCommand),
    spare: createAgent(tapCommand, () => ({ HNX_NO_DAEMON: '' })),
    tail: createAgent(tapCommand, () => ({ HN_DISABLE_DSH_TAP: '1' })),
    // harness-nexus splits the command at spaces, and does not support quoting.
    nexus: createAgent([process.execPath, getProgramPath('nexus-agent'), nexus], () => ({
      HN_ACP_COMMAND_DEEPSEEK: plainCommand.join(' '),
    })),
    // openma provides its own profile, so its home needs none.
    openma: { command: [process.execPath, openma, '--dsh-path', dsh.directory], home: createHome() },
  } satisfies Record<string, Agent>;
}

/** Starts an agent, creates a session, runs `action`, and stops the agent. */
export async function withSession<T>(
  { command, home }: Agent,
  action: (client: RawClient, sessionId: string, startupMs: number) => Promise<T>,
): Promise<T> {
  const client = new RawClient(command, { cwd: home.project, env: home.env });
  // Timing starts after the spawn, whose duration depends on the benchmark's own memory size.
  const start = performance.now();
  try {
    await client.initialize();
    return await action(client, await client.newSession(home.project), performance.now() - start);
  } finally {
    await client.stop();
  }
}
