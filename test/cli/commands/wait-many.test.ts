import { expect, it } from 'vitest';
import { startDaemonEnvironment } from '../../daemon/support.js';
import { parseJsonLines } from '../../support/cli-fixture.js';

async function startTasks(...prompts: string[]) {
  const testEnv = await startDaemonEnvironment();
  const ids: string[] = [];
  for (const prompt of prompts) ids.push((await testEnv.runCli('run', '--detach', prompt)).stdout);
  return { ...testEnv, ids };
}

it('waits for all sessions, and exits with the first code that is not 0', async () => {
  const { runCli, ids } = await startTasks('permission', 'done');
  const [waitingId, doneId] = ids;
  const waitProcess = runCli('wait', doneId.slice(0, 8), waitingId);
  let stderr = '';
  waitProcess.stderr.on('data', (data) => (stderr += data));
  await expect.poll(() => stderr).toContain(`hnx-tap attach ${waitingId}`);
  await runCli('attach', '--cancel', waitingId);
  const { exitCode, stdout } = await waitProcess;
  expect(stdout).toContain(`==> ${doneId} <==\ndone\n==> ${waitingId} <==`);
  expect(exitCode).toBe(130);
});

it('prints only an ended turn with --any or after --timeout, and rejects an unknown id', async () => {
  const { runCli, ids } = await startTasks('permission', 'done');
  const anyResult = await runCli('wait', '--any', '--json', ...ids);
  expect(anyResult.exitCode).toBe(0);
  expect(parseJsonLines(anyResult.stdout).filter(({ type }) => type === 'result')).toMatchObject([
    { sessionId: ids[1], answer: 'done' },
  ]);
  const timeoutResult = await runCli('wait', '--timeout', '3', '--json', ...ids);
  expect(timeoutResult.exitCode).toBe(124);
  expect(parseJsonLines(timeoutResult.stdout).filter(({ type }) => type === 'result')).toMatchObject([
    { sessionId: ids[1] },
    { cause: 'timeout' },
  ]);
  expect(await runCli('wait', ids[0], 'missing')).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining('there is no session "missing"'),
  });
});

it('reports the open request in `sessions` and `show`, and filters by --state', async () => {
  const { runCli, getSession, ids } = await startTasks('permission', 'done');
  const [sessionId] = ids;
  await expect.poll(() => getSession(sessionId)).toMatchObject({ state: 'waiting' });
  expect(parseJsonLines((await runCli('sessions', '--json', '--state', 'waiting')).stdout)).toMatchObject([
    { sessionId, waitingFor: 'bash' },
  ]);
  expect((await runCli('show', sessionId)).stdout).toContain('Waiting for: bash');
  expect(parseJsonLines((await runCli('show', '--json', sessionId)).stdout).at(-1)).toEqual({
    type: 'waiting',
    waitingFor: 'bash',
  });
  expect((await runCli('sessions', '--state', 'blocked')).exitCode).toBe(2);
});
