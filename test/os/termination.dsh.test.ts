import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { formatCommandLine } from '../../fixtures/home.js';
import { readSessionLog } from '../../src/session-log/index.js';
import { createBashStep } from '../support/acp.js';
import { createTestEnvironment } from '../support/environment.js';
import { findProcesses, runLeaks } from '../support/leaks.js';
import { describeDsh, dsh } from '../support/real-dsh.js';

// SIGKILL is first, so that the later runs must also remove its stale files.
const SHUTDOWN_METHODS = ['SIGKILL', 'SIGHUP', 'SIGINT', 'SIGTERM', 'EOF'];

/** Returns variables that make hnx-tap start dsh through the real npx, offline. */
function createNpxEnv({ project }) {
  const bin = join(project, 'node_modules', '.bin');
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(project, 'package.json'), '{}');
  writeFileSync(join(bin, 'dsh'), `#!/bin/sh\nexec ${formatCommandLine(dsh.command)} "$@"\n`, {
    mode: 0o755,
  });
  return {
    HN_ACP_COMMAND_DEEPSEEK: 'npx --offline --no -- dsh --profile acp',
    npm_config_update_notifier: 'false',
  };
}

/** Opens a session that runs a command, whose child calls `setsid` and ignores SIGTERM. */
async function openBusySession(testEnv, env = {}) {
  const { client, id } = await testEnv.openSession({ env });
  const markerName = `started-${crypto.randomUUID()}`;
  const script = `use POSIX; setsid; $SIG{TERM} = "IGNORE"; open F, ">${markerName}"; sleep 600`;
  const turn = client.prompt(
    id,
    testEnv.model.script([createBashStep(`perl -e '${script}' & sleep 600`)], ['done']),
  );
  // Every test interrupts the turn, and only one checks the error.
  turn.catch(() => {});
  await expect.poll(() => existsSync(join(testEnv.project, markerName))).toBe(true);
  return { client, id, turn };
}

async function shutDownClient({ child, exited }, method) {
  if (method === 'EOF') child.stdin.end();
  else child.kill(method);
  await exited;
}

const listCommands = (testEnv) => findProcesses(testEnv).map(({ command }) => command);
const waitUntilNoProcesses = (testEnv) =>
  expect.poll(() => listCommands(testEnv), { interval: 100 }).toEqual([]);

describeDsh('the shutdown of hnx-tap', () => {
  it('leaks nothing after each shutdown method, with and without npx', { timeout: 400_000 }, async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const { dshHome, project: cwd, runDir } = testEnv;
    const npxEnv = createNpxEnv(testEnv);
    for (const method of SHUTDOWN_METHODS) {
      const sessions = [await openBusySession(testEnv), await openBusySession(testEnv, npxEnv)];
      const perlCommands = listCommands(testEnv).filter((command) => command.startsWith('perl'));
      expect(perlCommands, method).toHaveLength(2);
      await Promise.all(sessions.map(({ client }) => shutDownClient(client, method)));
      // Unless it is killed, hnx-tap exits only after its cleanup is complete.
      if (method === 'SIGKILL') await waitUntilNoProcesses(testEnv);
      else {
        expect(listCommands(testEnv), method).toEqual([]);
        expect(readdirSync(runDir), method).toEqual([]);
      }
      for (const { id } of sessions) {
        const { events } = await readSessionLog({ dshHome, sessionId: id, cwd });
        const eventTypes = events.map(({ type }) => type);
        expect(eventTypes, method).toContain('tool/call');
      }
    }
    expect(await runLeaks(testEnv)).toMatchObject({ exitCode: 0, stdout: 'No leaks found.' });
    expect(readdirSync(runDir)).toEqual([]);
  });

  it('terminates the commands of a dsh that is killed, and fails the prompt with the cause', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const { client, turn } = await openBusySession(testEnv);
    const [agent] = findProcesses(testEnv).filter(({ parent }) => parent === client.child.pid);
    process.kill(agent.pid, 'SIGKILL');
    await expect(turn).rejects.toThrow('SIGKILL');
    expect(findProcesses(testEnv).filter(({ pid }) => pid !== client.child.pid)).toEqual([]);
  });

  it('leaves no dsh when hnx-tap is killed while dsh boots', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const client = testEnv.startAgent();
    await expect.poll(() => listCommands(testEnv).join()).toContain('--patch');
    await shutDownClient(client, 'SIGKILL');
    await waitUntilNoProcesses(testEnv);
  });

  it('lets `leaks --fix` remove the leaks of a SIGKILL without the tap', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const { client } = await openBusySession(testEnv, { HN_DISABLE_DSH_TAP: '1' });
    await shutDownClient(client, 'SIGKILL');
    const { exitCode, stdout } = await runLeaks(testEnv, '--fix');
    // Later versions exit at EOF.
    if (dsh.version === 'rc8') expect(stdout).toMatch(/terminated orphan \d+: .*--profile acp/);
    expect(exitCode).toBe(0);
    expect(listCommands(testEnv)).toEqual([]);
    expect(readdirSync(testEnv.runDir)).toEqual([]);
  });
});
