import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep } from '../support/acp.js';
import { parseJsonLines } from '../support/cli-fixture.js';
import { createGate } from '../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { startDaemonEnvironment } from './support.js';

describeDsh('a detached session', () => {
  it.skipIf(!isAtLeast('0.2'))('stays open until its background job has exited', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, variables: { HNX_DAEMON_DETACHED_MS: '300' } });
    const jobStep = createBashStep('until [ -e done ]; do sleep 0.1; done', { run_in_background: true });
    const id = (
      await testEnv.runCli('run', '--detach', testEnv.model.script([jobStep], ['Started.'], ['Ended.']))
    ).stdout;
    await expect.poll(() => testEnv.getSession(id)).toMatchObject({ state: 'idle' });
    // The expiry of a session that became idle later proves that the timeout has elapsed.
    const laterId = (await testEnv.runCli('run', '--detach', testEnv.model.script(['Done.']))).stdout;
    await expect.poll(() => testEnv.getSession(laterId)).toBeUndefined();
    expect(await testEnv.getSession(id)).toMatchObject({ state: 'idle' });
    writeFileSync(join(testEnv.project, 'done'), '');
    await expect.poll(() => testEnv.getSession(id)).toBeUndefined();
    expect(readdirSync(join(testEnv.home, '.hnx', 'tasks'))).toEqual([]);
  });

  it.skipIf(!isAtLeast('0.2'))('counts the tokens of its subagents when it is stored', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const prompt = testEnv.model.script([createBashStep('true')], ['Helped.']);
    const subagentStep = { tool: 'subagent', args: { description: 'Helper', prompt } };
    const id = (await testEnv.runCli('run', '--detach', testEnv.model.script([subagentStep], ['Done.'])))
      .stdout;
    const getUsage = async () =>
      parseJsonLines((await testEnv.runCli('wait', id, '--json')).stdout).at(-1).usage;
    await expect.poll(() => testEnv.model.requests.length).toBeGreaterThanOrEqual(4);
    await expect
      .poll(async () => (await getUsage()).inputTokens - 100 * testEnv.model.requests.length)
      .toBe(0);
    await testEnv.runCli('close', id);
    expect((await getUsage()).inputTokens).toBe(100 * testEnv.model.requests.length);
  });

  it.skipIf(!isAtLeast('0.2'))(
    'reports the same answer and usage when live, stored and reopened',
    async () => {
      const testEnv = await startDaemonEnvironment({ dsh });
      const id = (
        await testEnv.runCli(
          'run',
          '--detach',
          testEnv.model.script([createBashStep('true')], ['The answer.']),
        )
      ).stdout;
      const getResult = async () => {
        const { answer, usage, exitCode } = parseJsonLines(
          (await testEnv.runCli('wait', id, '--json')).stdout,
        ).at(-1);
        return { answer, usage, exitCode };
      };
      const expected = await getResult();
      expect(expected.answer).toBe('The answer.');
      expect(expected.usage.outputTokens).toBeGreaterThan(0);
      for (const command of ['/diff', '/permission']) await testEnv.runCli('run', '-r', id, command);
      expect(await getResult()).toEqual(expected);
      await testEnv.runCli('close', id);
      expect(await getResult()).toEqual(expected);
      await testEnv.runCli('run', '--detach', '-r', id, '/diff');
      expect(await getResult()).toEqual(expected);

      await testEnv.runCli('run', '--detach', '-r', id, testEnv.model.script(['Half', createGate().wait]));
      await testEnv.runCli('run', '--detach', '-r', id, 'queued');
      await testEnv.runDaemonCommand('stop');
      expect((await testEnv.runCli('sessions')).stdout).toContain('interrupted');
      expect(await testEnv.runCli('wait', id)).toMatchObject({ exitCode: 1, stdout: '' });
      // The task record is deleted even if dsh's log is missing.
      rmSync(join(testEnv.dshHome, 'sessions'), { recursive: true });
      expect((await testEnv.runCli('delete', id)).exitCode).toBe(0);
      expect(readdirSync(join(testEnv.home, '.hnx', 'tasks'))).toEqual([]);
    },
  );
});
