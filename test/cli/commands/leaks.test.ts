import { chmodSync, readdirSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { createFixtureEnv } from '../../../fixtures/agent/command.js';
import { createTestEnvironment } from '../../support/environment.js';
import { findProcesses, runLeaks } from '../../support/leaks.js';
import { createHomeWithRunDirectory, readPids, startProcess } from '../../support/processes.js';
import { useRoles } from '../../support/roles.js';

const createRoleCommand = useRoles();

describe.skipIf(process.platform === 'win32')('hnx-tap leaks', () => {
  it('lists orphans and exits 1, and with --fix terminates them and exits 0', async () => {
    const home = createHomeWithRunDirectory();
    const owner = startProcess(
      createRoleCommand('owner', home.runDir, ...createRoleCommand('agent')),
      home.env,
    );
    const [, agent, command] = await readPids(owner.child.stdout);
    expect(await runLeaks(home)).toMatchObject({ exitCode: 0, stdout: 'No leaks found.' });
    await owner.kill();

    const [text, json] = await Promise.all([runLeaks(home), runLeaks(home, '--json')]);
    expect(text.exitCode).toBe(1);
    expect(json.exitCode).toBe(1);
    expect(text.stdout).toContain(`orphan ${command}: sleep 600\nstale process record ${home.runDir}`);
    expect(JSON.parse(json.stdout)).toMatchObject({
      leaks: [{ pid: agent }, { pid: command }, { kind: 'ledger', ownerPid: owner.pid }],
      fixed: [],
    });

    const fixed = await runLeaks(home, '--fix');
    expect(fixed).toMatchObject({
      exitCode: 0,
      stdout: expect.stringContaining(`terminated orphan ${agent}`),
    });
    expect(findProcesses(home)).toEqual([]);
    expect(home.listRunFiles()).toEqual([]);
  });

  it('rejects a run directory that other users can write to', async () => {
    const home = createHomeWithRunDirectory();
    chmodSync(home.runDir, 0o777);
    expect(await runLeaks(home, '--fix')).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('chmod 700'),
    });
  });

  it.each([
    ['in the run directory', 'home', 'socket'],
    ['moved to the short path', 'h'.repeat(120), 'address'],
  ])('reports a killed channel’s socket %s until the next start removes it', async (_, name, kind) => {
    const testEnv = await createTestEnvironment({ name });
    const { client } = await testEnv.openSession({ env: createFixtureEnv() });
    client.child.kill('SIGKILL');
    await expect.poll(() => findProcesses(testEnv)).toEqual([]);
    const { leaks } = JSON.parse((await runLeaks(testEnv, '--json')).stdout);
    expect(leaks.map((leak) => leak.kind)).toEqual(expect.arrayContaining([kind, 'ledger']));

    const next = await testEnv.openSession({ env: createFixtureEnv() });
    await expect.poll(() => readdirSync(testEnv.runDir).join()).not.toContain(`hnx-${client.child.pid}-`);
    await next.client.stop();
    expect(readdirSync(testEnv.runDir)).toEqual([]);
  });
});
