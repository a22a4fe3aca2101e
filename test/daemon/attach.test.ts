import { readFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { REPLAY_CHARS } from '../../src/daemon/limits.js';
import { DaemonLog } from '../../src/daemon/log.js';
import { openChannel } from '../../src/index.js';
import { cancelPrompt, getToolCalls, selectOption } from '../support/acp.js';
import { getCountOutput, getPermissionRequests, startDaemonEnvironment } from './support.js';

async function openDaemonSession(variables = {}) {
  const testEnv = await startDaemonEnvironment({ variables });
  const { client, id } = await testEnv.openSession();
  client.onRequest = () => new Promise(() => {});
  const attachClient = async (extraParams = {}) => {
    const attachedClient = testEnv.startPassiveClient();
    return Object.assign(attachedClient, {
      attachResult: await attachedClient.request('_hnx/attach', { sessionId: id, ...extraParams }),
    });
  };
  return { testEnv, client, id, attachClient };
}

const allowLatestRequest = (client) =>
  client.send({
    id: getPermissionRequests(client).at(-1).id,
    result: selectOption('allow-once'),
  });

it('sends the prompts and all text exactly once to each client that attaches during a turn', async () => {
  const { client, id, attachClient } = await openDaemonSession();
  await client.prompt(id, 'first ');
  const turn = client.prompt(id, 'count 100000 1');
  await expect.poll(() => client.getText(id)).toContain('2');
  const attachedClients = await Promise.all([attachClient(), attachClient(), attachClient()]);
  cancelPrompt(attachedClients[0], id);
  await turn;
  await client.prompt(id, 'last');
  for (const attachedClient of attachedClients) {
    expect(attachedClient.attachResult).toMatchObject({ busy: true, partial: false });
    await expect.poll(() => attachedClient.getText(id)).toBe(client.getText(id));
    expect(attachedClient.getText(id, 'user_message_chunk')).toBe('first count 100000 1last');
  }
  expect(client.getText(id, 'user_message_chunk')).toBe('');
});

it('buffers all text for a suspended client without blocking the others', async () => {
  const { client, id, attachClient } = await openDaemonSession();
  const suspendedClient = await attachClient();
  suspendedClient.child.kill('SIGSTOP');
  onTestFinished(() => void suspendedClient.child.kill('SIGCONT'));
  await client.prompt(id, 'count 100000');
  expect(client.getText(id) === getCountOutput(100_000)).toBe(true);
  suspendedClient.child.kill('SIGCONT');
  await expect.poll(() => suspendedClient.getText(id) === getCountOutput(100_000)).toBe(true);
});

it('sends a pending permission request to all clients, and withdraws it after the first response', async () => {
  const { client, id, attachClient } = await openDaemonSession();
  const turn = client.prompt(id, 'permission');
  await expect.poll(() => getPermissionRequests(client)).toHaveLength(1);
  const [responder, passiveClient, watcher] = await Promise.all([
    attachClient(),
    attachClient(),
    attachClient({ watch: true }),
  ]);
  await expect
    .poll(() =>
      [responder, passiveClient, watcher].map((recipient) => getPermissionRequests(recipient).length),
    )
    .toEqual([1, 1, 0]);
  allowLatestRequest(responder);
  await turn;
  client.send({ id: getPermissionRequests(client)[0].id, result: selectOption('reject-once') });
  await responder.prompt(id, ' again');
  for (const recipient of [client, responder, passiveClient, watcher])
    await expect.poll(() => recipient.getText(id)).toBe('allowed again');
  const countWithdrawals = (recipient) =>
    recipient.messages.filter(({ method }) => method === '$/cancel_request').length;
  expect([client, responder, passiveClient, watcher].map(countWithdrawals)).toEqual([1, 0, 1, 0]);
  expect(getToolCalls(passiveClient, id)).toMatchObject([{ status: 'completed' }]);
  expect(client.getText(id, 'user_message_chunk')).toBe(' again');
});

it('lets a watcher cancel a turn that waits for permission', async () => {
  const { client, id, attachClient } = await openDaemonSession();
  const turn = client.prompt(id, 'permission');
  await expect.poll(() => getPermissionRequests(client)).toHaveLength(1);
  cancelPrompt(await attachClient({ watch: true }), id);
  expect(await turn).toMatchObject({ stopReason: 'cancelled' });
  expect(client.messages.filter(({ method }) => method === '$/cancel_request')).toHaveLength(1);
});

it('lets a restarted editor load its session, respond to a pending request and create another session', async () => {
  const { testEnv, client, id, attachClient } = await openDaemonSession();
  client.prompt(id, 'permission').catch(() => {});
  await expect.poll(() => getPermissionRequests(client)).toHaveLength(1);
  client.child.kill('SIGKILL');
  await expect.poll(() => testEnv.getSession(id)).toMatchObject({ clients: 0 });
  await attachClient();
  const { client: editor, id: otherId } = await testEnv.openSession();
  editor.onRequest = () => selectOption('allow-once');
  expect((await testEnv.loadSession(editor, id))._meta.hnx).toMatchObject({ busy: true });
  await expect.poll(() => testEnv.getSession(id)).toMatchObject({ busy: false });
  await Promise.all([editor.prompt(id, ' again'), editor.prompt(otherId, 'elsewhere')]);
  expect(editor.getText(id)).toBe('allowed again');
  expect(editor.getText(otherId)).toBe('elsewhere');
  expect((await testEnv.getSession(id)).pid).toBe((await testEnv.getSession(otherId)).pid);
});

it('closes a session without clients after the grace period, unless it is detached', async () => {
  const { testEnv, client, id, attachClient } = await openDaemonSession({ HNX_DAEMON_GRACE_MS: '50' });
  const undetached = await testEnv.openSession();
  client.prompt(id, 'permission').catch(() => {});
  await client.request('_hnx/detach', { sessionId: id });
  await client.stop();
  await undetached.client.stop();
  await expect
    .poll(async () => (await testEnv.getStatus()).sessions)
    .toMatchObject([{ sessionId: id, detached: true, busy: true, clients: 0 }]);

  const laterClient = await attachClient();
  expect(laterClient.attachResult).toMatchObject({ cwd: testEnv.project });
  await expect.poll(() => getPermissionRequests(laterClient)).toHaveLength(1);
  allowLatestRequest(laterClient);
  await expect.poll(() => laterClient.getText(id)).toBe('allowed');
  await laterClient.request('session/close', { sessionId: id });
  expect(await testEnv.getStatus()).toMatchObject({ sessions: [], spares: 1 });
});

it('keeps only the 4 latest idle sessions during the grace period', async () => {
  const testEnv = await startDaemonEnvironment({ variables: { HNX_DAEMON_GRACE_MS: '600000' } });
  const ids = [];
  for (let index = 0; index < 6; index++) {
    const { client, id } = await testEnv.openSession();
    ids.push(id);
    await client.stop();
  }
  await expect
    .poll(async () => (await testEnv.getStatus()).sessions.map(({ sessionId }) => sessionId))
    .toEqual(ids.slice(2));
});

it('notifies an idle editor that its session was closed', async () => {
  const { testEnv, client, id } = await openDaemonSession();
  await testEnv.runCli('close', id);
  await expect.poll(() => client.getText(id)).toContain('This thread has ended');
});

it('leaves a session open for the others when one client closes it', async () => {
  const { client, id, attachClient } = await openDaemonSession();
  const attachedClient = await attachClient();
  await client.request('session/close', { sessionId: id });
  await attachedClient.prompt(id, 'mine now');
  expect(attachedClient.getText(id)).toBe('mine now');
  expect(client.getText(id)).toBe('');
});

it('reports a partial history if neither the replay buffer nor a log has its start', async () => {
  const { testEnv, client, id } = await openDaemonSession();
  await client.prompt(id, 'x'.repeat(REPLAY_CHARS));
  await client.prompt(id, 'recent');
  const editor = testEnv.startPassiveClient();
  await editor.initialize();
  expect((await testEnv.loadSession(editor, id))._meta.hnx.partial).toBe(true);
  expect(editor.getText(id)).toMatch(
    /^\s*\\?\[The start of this conversation is not shown\\?\..*\]\n\nrecent$/,
  );
  await expect.poll(() => editor.stderr).toContain('is not shown');
});

it("serves a library client over the daemon's socket", async () => {
  const testEnv = await startDaemonEnvironment();
  const options = { env: testEnv.env, cwd: testEnv.project, onPermission: () => true };
  const channel = await openChannel({ ...options, daemon: true });
  onTestFinished(() => channel.close());
  const session = await channel.newSession();
  expect(await session.prompt('permission').result).toMatchObject({
    stopReason: 'end_turn',
    text: 'allowed',
  });
  expect(await testEnv.getSession(session.id)).toMatchObject({ clients: 1 });
});

it('boots no dsh for a client that only attaches', async () => {
  const { testEnv, id, attachClient } = await openDaemonSession();
  const attachOnlyClient = testEnv.startAgent(undefined, { ANOTHER: 'launch' });
  await expect(attachOnlyClient.request('_hnx/attach', { sessionId: 'unknown' })).rejects.toThrow(
    'holds no session "unknown"',
  );
  await Promise.all([attachOnlyClient.request('_hnx/attach', { sessionId: id }), attachClient()]);
  expect(readFileSync(new DaemonLog(testEnv.env).path, 'utf8').match(/dsh starts/g)).toHaveLength(1);
});
