import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { isRunning } from '../support/processes.js';
import { getCountOutput, startDaemonEnvironment } from './support.js';

it('serves two clients from an idle dsh, and terminates all processes at `daemon stop`', async () => {
  const testEnv = await startDaemonEnvironment();
  expect(await testEnv.getStatus()).toMatchObject({ spares: 1, sessions: [] });
  const { client, id } = await testEnv.openSession();
  expect(readFileSync(join(testEnv.home, '.hnx', 'tap', 'daemon.log'), 'utf8')).toMatch(
    /^(?!.*dsh starts.*dsh starts).*dsh ready/s,
  );
  const turn = client.prompt(id, 'count 100 5');
  await expect.poll(() => client.getText(id)).not.toBe('');
  const secondClient = testEnv.startPassiveClient();
  await secondClient.request('_hnx/attach', { sessionId: id });
  await turn;
  await expect.poll(() => secondClient.getText(id)).toBe(getCountOutput(100));
  expect(client.getText(id)).toBe(getCountOutput(100));

  const { pid, sessions } = await testEnv.getStatus();
  expect(sessions).toMatchObject([{ sessionId: id, source: 'tap', clients: 2 }]);
  expect((await testEnv.runDaemonCommand('stop')).exitCode).toBe(0);
  expect(isRunning(sessions[0].pid)).toBe(false);
  expect(testEnv.listRunFiles()).toEqual([]);
  await expect.poll(() => isRunning(pid)).toBe(false);
  await expect(client.prompt(id, 'hello')).rejects.toThrow('the daemon was stopped');
});

it('reports a killed daemon to its client, and restarts despite its stale files', async () => {
  const testEnv = await startDaemonEnvironment();
  const { client, id } = await testEnv.openSession();
  const turn = client.prompt(id, 'count 1000 50');
  await expect.poll(() => client.getText(id)).not.toBe('');
  const { pid, sessions } = await testEnv.getStatus();
  process.kill(pid, 'SIGKILL');
  await expect(turn).rejects.toThrow(`the daemon (pid ${pid}) has exited`);
  expect((await client.exited).code).toBe(1);
  await expect.poll(() => isRunning(sessions[0].pid) || isRunning(pid)).toBe(false);
  expect((await testEnv.runDaemonCommand('status')).exitCode).toBe(3);
  expect((await testEnv.runDaemonCommand('start')).exitCode).toBe(0);
  expect(
    testEnv.listRunFiles().filter((name) => name.startsWith(`hnx-${pid}-`) && !name.endsWith('.proc')),
  ).toEqual([]);
});
