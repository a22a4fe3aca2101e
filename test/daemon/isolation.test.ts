/** The actions and failures of one client do not affect other clients or the daemon. */

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { connectHost, SILENT_LISTENER } from '../../src/daemon/connect.js';
import { connectToDaemon } from '../../src/daemon/dial.js';
import { readDaemonLimits } from '../../src/daemon/limits.js';
import { DshPool } from '../../src/daemon/pool.js';
import { createLaunchConfig } from '../../src/dsh/launch-config.js';
import { prespawnDsh } from '../../src/dsh/process/prespawn.js';
import { openChannel } from '../../src/index.js';
import { createSingleDshProvider } from '../../src/session/host/dsh-provider.js';
import { LocalHost } from '../../src/session/host/local-host.js';
import { SessionRegistry } from '../../src/session/host/session-registry.js';
import { selectOption } from '../support/acp.js';
import { createDaemonEnvironment, getPermissionRequests, startDaemonEnvironment } from './support.js';

const createPrompt = (text) => ({ id: crypto.randomUUID(), content: [{ type: 'text', text }] });

/** Creates the daemon's pool and registry in this process, so that a test can access the dsh objects. */
async function createInProcessDaemon(variables = {}) {
  const testEnv = await createDaemonEnvironment({ variables });
  const limits = readDaemonLimits(testEnv.env);
  const pool = new DshPool(limits, { write() {} });
  const registry = new SessionRegistry(pool, limits);
  onTestFinished(() => registry.close());
  const launch = createLaunchConfig({ cwd: testEnv.project, env: testEnv.env });
  const createHost = (listener = {}) =>
    new LocalHost(registry, { ...SILENT_LISTENER, ...listener }, { launch });
  const createSession = (host) => host.open({ kind: 'new', cwd: testEnv.project });
  const getLiveSession = ({ id }) => registry.sessions.get(id);
  return { pool, launch, createHost, createSession, getLiveSession };
}

it('does not route late notifications of a closed session to another client', async () => {
  const { createHost, createSession, getLiveSession } = await createInProcessDaemon();
  const notifiedIds = [];
  const closedSession = await createSession(createHost());
  const { dsh } = getLiveSession(closedSession).dshSession;
  await createSession(
    createHost({ onUnknownNotification: ({ params }) => notifiedIds.push(params.sessionId) }),
  );
  await closedSession.close();
  const update = { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: 'late' } };
  for (const method of ['session/update', '_later/news'])
    dsh.router.routeNotification({ jsonrpc: '2.0', method, params: { sessionId: closedSession.id, update } });
  dsh.router.routeNotification({ jsonrpc: '2.0', method: '_later/news', params: { sessionId: 'not ours' } });
  await expect.poll(() => notifiedIds).toEqual(['not ours']);
});

it('replaces a dsh that exits while a session opens', async () => {
  const { pool, launch, createHost, createSession, getLiveSession } = await createInProcessDaemon();
  using lease = await pool.acquireLease(launch);
  await lease.dsh.warmUp();
  const { router, pid } = lease.dsh;
  const addSession = router.addSession.bind(router);
  router.addSession = (session) => {
    addSession(session);
    process.kill(pid, 'SIGKILL');
  };
  const session = await createSession(createHost());
  await expect.poll(() => getLiveSession(session).dshSession).toBeUndefined();
  expect(await session.prompt(createPrompt('hi'))).toMatchObject({ stopReason: 'end_turn' });
});

it('warns the client at each dsh exit, and runs its queued prompts', async () => {
  const { createHost, createSession, getLiveSession } = await createInProcessDaemon();
  const warnings = [];
  const session = await createSession(createHost({ warn: (message) => warnings.push(message) }));
  for (let round = 0; round < 2; round++) {
    const results = Promise.allSettled(
      [createPrompt('count 1000 20'), createPrompt('next')].map(session.prompt),
    );
    await expect.poll(() => getLiveSession(session).dshSession.isInTurn).toBe(true);
    process.kill(getLiveSession(session).dshSession.dsh.pid, 'SIGKILL');
    expect(await results).toMatchObject([{ status: 'rejected' }, { value: { stopReason: 'end_turn' } }]);
  }
  expect(warnings.filter((message) => message.includes('next prompt'))).toHaveLength(2);
});

it('unloads an idle session again after `setMode` has resumed it', async () => {
  const { createHost, createSession, getLiveSession } = await createInProcessDaemon({
    HNX_DAEMON_IDLE_MS: '300',
  });
  const session = await createSession(createHost());
  await expect.poll(() => getLiveSession(session).dshSession).toBeUndefined();
  await session.setMode('any').catch(() => {});
  expect(getLiveSession(session).dshSession).toBeDefined();
  await expect.poll(() => getLiveSession(session).dshSession).toBeUndefined();
});

it('releases the lease on an unresponsive dsh when its client disconnects', async () => {
  const testEnv = await createDaemonEnvironment();
  const script = join(testEnv.home, 'unresponsive.cjs');
  writeFileSync(script, 'process.stdin.resume();');
  const env = { ...testEnv.env, HN_ACP_COMMAND_DEEPSEEK: `"${process.execPath}" "${script}"` };
  const launch = createLaunchConfig({ cwd: testEnv.project, env });
  const provider = createSingleDshProvider(prespawnDsh(launch));
  onTestFinished(() => provider.close());
  const leases = new Set();
  provider.acquireLease = async () => {
    const lease = { dsh: provider.dsh, [Symbol.dispose]: () => leases.delete(lease) };
    leases.add(lease);
    return lease;
  };
  const host = new LocalHost(new SessionRegistry(provider, readDaemonLimits(env)), SILENT_LISTENER, {
    launch,
  });
  host.start().catch(() => {});
  await expect.poll(() => provider.dsh.pid).toBeDefined();
  expect(leases.size).toBe(1);
  await host.close();
  expect(leases.size).toBe(0);
});

it('cancels the prompts of an editor that closes a session that has another subscriber', async () => {
  const testEnv = await startDaemonEnvironment();
  const { client, id } = await testEnv.openSession();
  const otherClient = testEnv.startPassiveClient();
  await otherClient.initialize();
  await testEnv.loadSession(otherClient, id);
  const runningTurn = client.prompt(id, 'count 1000 20');
  const queued = client.prompt(id, 'never run');
  await expect.poll(() => otherClient.getText(id)).not.toBe('');
  await client.request('session/close', { sessionId: id });
  for (const prompt of [runningTurn, queued]) expect(await prompt).toMatchObject({ stopReason: 'cancelled' });
  expect(await otherClient.prompt(id, 'mine now')).toMatchObject({ stopReason: 'end_turn' });
});

it('keeps a turn running when a different client closes the session', async () => {
  const testEnv = await startDaemonEnvironment();
  const { client, id } = await testEnv.openSession();
  const response = Promise.withResolvers();
  client.onRequest = () => response.promise;
  const otherClient = testEnv.startPassiveClient();
  await otherClient.initialize();
  await testEnv.loadSession(otherClient, id);
  const runningTurn = client.prompt(id, 'permission');
  await expect.poll(() => testEnv.getSession(id)).toMatchObject({ state: 'waiting' });
  await otherClient.request('session/close', { sessionId: id });
  response.resolve(selectOption('allow-once'));
  expect((await runningTurn).stopReason).toBe('end_turn');
  expect(client.getText(id)).toBe('allowed');
});

it('keeps a permission request pending for the prompt sender when a different client dismisses it', async () => {
  const testEnv = await startDaemonEnvironment();
  const { client, id } = await testEnv.openSession();
  const response = Promise.withResolvers();
  client.onRequest = () => response.promise;
  const otherClient = testEnv.startAgent();
  otherClient.onRequest = async () => ({ outcome: { outcome: 'cancelled' } });
  await otherClient.initialize();
  await testEnv.loadSession(otherClient, id);
  const turn = client.prompt(id, 'permission');
  await expect.poll(() => getPermissionRequests(otherClient)).toHaveLength(1);
  // The response to a later request proves that the daemon has received the dismissal.
  await otherClient.request('session/list', {}).catch(() => {});
  response.resolve({ outcome: { outcome: 'selected', optionId: 'allow-once' } });
  await turn;
  expect(client.getText(id)).toBe('allowed');
});

it('keeps running after a hello without params and a prompt without content', async () => {
  const testEnv = await startDaemonEnvironment();
  const { socket, pid } = await connectToDaemon(testEnv.env);
  socket.resume().end('{"jsonrpc":"2.0","method":"_hnx/hello","params":null}\n');
  const host = (await connectHost({ cwd: testEnv.project, env: testEnv.env }, { daemon: 'require' }))(
    SILENT_LISTENER,
  );
  onTestFinished(() => host.close());
  const session = await host.open({ kind: 'new', cwd: testEnv.project });
  await expect(session.prompt(undefined)).rejects.toThrow(
    'prompt content must be an array of content blocks',
  );
  expect(await session.prompt(createPrompt('hi'))).toMatchObject({ stopReason: 'end_turn' });
  expect((await testEnv.getStatus()).pid).toBe(pid);
});

it('rejects a prompt that exceeds the nesting limit only inside a daemon call', async () => {
  const testEnv = await startDaemonEnvironment();
  const { client, id } = await testEnv.openSession();
  const _meta = Array.from({ length: 496 }).reduce((inner) => ({ inner }), {});
  const prompt = [{ type: 'text', text: 'hi' }];
  await expect(client.request('session/prompt', { sessionId: id, prompt, _meta })).rejects.toThrow(
    'levels deep',
  );
});

it('returns the same library object for a session that is opened twice', async () => {
  const testEnv = await startDaemonEnvironment();
  await using channel = await openChannel({ cwd: testEnv.project, env: testEnv.env, daemon: true });
  const session = await channel.newSession();
  expect(await channel.loadSession(session.id)).toBe(session);
  expect((await session.prompt('hello there').result).text).toBe('hello there');
});
