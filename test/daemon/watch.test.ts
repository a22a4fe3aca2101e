import { expect, it, onTestFinished } from 'vitest';
import { type WatchedSession, watchSessions } from '../../src/daemon/watch.js';
import { cliCommand } from '../support/environment.js';
import { isRunning } from '../support/processes.js';
import { createDaemonEnvironment } from './support.js';

/** Returns the lists that the watcher has received. */
function startWatcher(env: NodeJS.ProcessEnv): WatchedSession[][] {
  const updates: WatchedSession[][] = [];
  const controller = new AbortController();
  const finished = watchSessions(env, (sessions) => updates.push(sessions), controller.signal);
  onTestFinished(() => {
    controller.abort();
    return finished;
  });
  return updates;
}

it('follows the sessions of a daemon that starts later, is killed and is replaced', async () => {
  const testEnv = await createDaemonEnvironment();
  const updates = startWatcher(testEnv.env);
  const getSessions = () => updates.at(-1);
  expect(updates).toEqual([[]]);

  const sessionId = (await testEnv.runCli('run', '--detach', 'count 3')).stdout;
  await expect.poll(getSessions).toMatchObject([{ sessionId, state: 'idle', tokens: 4, clients: 0 }]);
  await testEnv.runCli('run', '--detach', '-r', sessionId, 'permission');
  await expect
    .poll(getSessions)
    .toMatchObject([
      { state: 'waiting', waitingFor: 'bash', activity: 'bash', busySince: expect.any(String) },
    ]);

  process.kill(getSessions()[0].daemon.pid, 'SIGKILL');
  await expect.poll(getSessions).toEqual([]);
  const nextId = (await testEnv.runCli('run', '--detach', 'permission')).stdout;
  await expect.poll(getSessions).toMatchObject([{ sessionId: nextId, state: 'waiting' }]);
  await testEnv.runCli('close', nextId);
  await expect.poll(getSessions).toEqual([]);
});

it('sends no update for a text delta, and does not keep the daemon running', async () => {
  const testEnv = await createDaemonEnvironment({ variables: { HNX_DAEMON_LINGER_MS: '300' } });
  const client = testEnv.startAgent([...cliCommand, 'acp', '--daemon']);
  await client.initialize();
  const { sessionId } = await client.request('session/new', { cwd: testEnv.project, mcpServers: [] });
  const updates = startWatcher(testEnv.env);
  await expect.poll(() => updates.at(-1)).toMatchObject([{ sessionId, clients: 1 }]);
  const { pid } = updates.at(-1)[0].daemon;
  await client.request('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'count 200 10' }] });
  await expect.poll(() => updates.at(-1)).toMatchObject([{ state: 'idle', tokens: 201 }]);
  expect(updates.length).toBeLessThan(15);
  await client.stop();
  await expect.poll(() => isRunning(pid)).toBe(false);
});
