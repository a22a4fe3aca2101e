import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { parseJsonLines } from '../support/cli-fixture.js';
import { isRunning } from '../support/processes.js';
import { startDaemonEnvironment } from './support.js';

const LONG_TASK = 'count 100000 10';

async function startTask() {
  const testEnv = await startDaemonEnvironment();
  const id = (await testEnv.runCli('run', '--detach', LONG_TASK)).stdout;
  const getState = async () => parseJsonLines((await testEnv.runCli('sessions', '--json')).stdout)[0]?.state;
  return { testEnv, id, getState, recordDirectory: join(testEnv.home, '.hnx', 'tasks') };
}

it.each([
  ['a crash', 'ended unexpectedly'],
  ['daemon stop', 'the daemon was stopped'],
])('reports a task and its queued prompts as interrupted after %s', async (termination, cause) => {
  const { testEnv, id, getState, recordDirectory } = await startTask();
  for (const prompt of ['second', 'third \x1b[31m'])
    await testEnv.runCli('run', '--detach', '-r', id, prompt);
  expect(await getState()).toBe('busy');
  const { pid } = await testEnv.getStatus();
  if (termination === 'a crash') process.kill(pid, 'SIGKILL');
  else
    expect((await testEnv.runDaemonCommand('stop')).stdout).toMatch(
      /Never ran: “second”\n +Never ran: “third/,
    );
  await expect.poll(() => isRunning(pid)).toBe(false);

  expect(await getState()).toBe('interrupted');
  const waitResult = await testEnv.runCli('wait', id, '--json');
  expect(waitResult.exitCode).toBe(1);
  expect(parseJsonLines(waitResult.stdout).at(-1)).toMatchObject({
    cause: 'interrupted',
    answer: '',
    error: expect.stringContaining(cause),
  });
  const showOutput = (await testEnv.runCli('show', id)).stdout;
  expect(showOutput).toMatch(/“count 100000 10” was interrupted.*\nNever ran: second\nNever ran: third/);
  expect(showOutput).not.toContain('\x1b');
  const recordPath = join(recordDirectory, readdirSync(recordDirectory)[0]);
  expect(JSON.parse(readFileSync(recordPath, 'utf8')).version).toBe(1);
  expect(statSync(recordPath).mode & 0o777).toBe(0o600);

  // A slash command does not complete the interrupted task.
  await testEnv.runCli('run', '--detach', '-r', id, '/rules');
  expect((await testEnv.runCli('wait', id)).exitCode).toBe(1);
  await expect.poll(getState).toBe('interrupted');

  await testEnv.runCli('run', '-r', id, 'second');
  expect(await getState()).toBe('idle');
  expect(await testEnv.runCli('wait', id)).toMatchObject({ exitCode: 0, stdout: 'second' });
  const events = parseJsonLines((await testEnv.runCli('show', '--json', id)).stdout);
  expect(events.filter(({ type }) => ['interrupted', 'skipped_prompt'].includes(type))).toEqual([
    { type: 'skipped_prompt', text: 'third \x1b[31m' },
  ]);
});

it('reports a task as interrupted after its dsh was killed', async () => {
  const { testEnv, id, getState } = await startTask();
  process.kill((await testEnv.getSession(id)).pid, 'SIGKILL');
  await expect.poll(getState).toBe('failed');
  await testEnv.runDaemonCommand('stop');
  expect(await getState()).toBe('interrupted');
  expect(await testEnv.runCli('wait', id)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('dsh exited'),
  });
});

it('reports a task without the daemon as interrupted only once its process is killed', async () => {
  const testEnv = await startDaemonEnvironment();
  const runProcess = testEnv.runCli('run', '--no-daemon', LONG_TASK);
  const recordDirectory = join(testEnv.home, '.hnx', 'tasks');
  await expect.poll(() => readdirSync(recordDirectory)).toEqual([expect.stringMatching(/json$/)]);
  expect((await testEnv.runCli('sessions')).stdout).not.toContain('interrupted');
  runProcess.kill('SIGKILL');
  await runProcess;
  expect((await testEnv.runCli('sessions')).stdout).toMatch(/interrupted .* count 100000 10/);
});

it('keeps no record of a task that has finished, or that the user has closed', async () => {
  const { testEnv, id, recordDirectory } = await startTask();
  await testEnv.runCli('run', '--detach', '-r', id, 'second');
  await testEnv.runCli('close', id);
  await testEnv.runCli('wait', (await testEnv.runCli('run', '--detach', 'hello')).stdout);
  await testEnv.runDaemonCommand('stop');
  expect(readdirSync(recordDirectory)).toEqual([]);
});

it('keeps the answer and the exit code of the task after a slash command', async () => {
  const testEnv = await startDaemonEnvironment();
  const id = (await testEnv.runCli('run', '--detach', 'the answer')).stdout;
  expect((await testEnv.runCli('run', '-r', id, '/rules')).stdout).not.toBe('');
  expect(await testEnv.runCli('wait', id)).toMatchObject({ exitCode: 0, stdout: 'the answer' });

  await testEnv.runCli('run', '--detach', '-r', id, LONG_TASK);
  await testEnv.runCli('run', '--detach', '-r', id, '/rules');
  const waitProcess = testEnv.runCli('wait', id);
  await expect.poll(() => testEnv.getSession(id)).toMatchObject({ clients: 1 });
  process.kill((await testEnv.getSession(id)).pid, 'SIGKILL');
  expect(await waitProcess).toMatchObject({ exitCode: 1, stdout: '' });
});
