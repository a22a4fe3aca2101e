import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { cancelPrompt } from '../support/acp.js';
import { createCliFixture } from '../support/cli-fixture.js';
import { cliCommand } from '../support/environment.js';
import { findProcesses } from '../support/leaks.js';
import { createDaemonEnvironment, getCountOutput, startDaemonEnvironment } from './support.js';

describe('the daemon, by default', () => {
  it('is started by acp, runs while it has a client or a running session, and then exits and removes its files', async () => {
    const testEnv = await createDaemonEnvironment({
      variables: { HNX_DAEMON_LINGER_MS: '300', HNX_DAEMON_GRACE_MS: '0' },
    });
    const { client, id } = await testEnv.openSession();
    await client.prompt(id, 'count 30 20');
    const detachedId = (await testEnv.runCli('run', '--detach', 'permission')).stdout;
    await client.stop();
    // Each status request would count as use, so the test sends only one, well after the idle timeout.
    await sleep(900);
    expect(await testEnv.getSession(detachedId)).toMatchObject({ state: 'waiting' });
    await testEnv.runCli('attach', '--cancel', detachedId);
    await expect.poll(() => findProcesses(testEnv)).toEqual([]);
    expect(testEnv.listRunFiles()).toEqual([]);
  });

  it('has no idle timeout after `daemon start`', async () => {
    const testEnv = await startDaemonEnvironment({ variables: { HNX_DAEMON_LINGER_MS: '1000' } });
    await expect.poll(async () => (await testEnv.getStatus()).uptime).toBeGreaterThan(1);
  });

  it('is started by chat but not by run, and not with --no-daemon or HNX_NO_DAEMON', async () => {
    const cliFixture = await createCliFixture();
    cliFixture.useDaemon();
    const isDaemonRunning = async () => (await cliFixture.runPiped(['daemon', 'status'])).exitCode === 0;
    await cliFixture.runPiped(['run', 'hi']);
    await cliFixture.runPiped(['chat', '--no-daemon'], { input: 'hi' });
    await cliFixture.runPiped(['chat'], { input: 'hi', env: { HNX_NO_DAEMON: '1' } });
    await cliFixture.openSession({ command: [...cliCommand, 'acp', '--no-daemon'] });
    expect(await isDaemonRunning()).toBe(false);
    expect((await cliFixture.runPiped(['chat'], { input: 'hi' })).stdout).toBe('hi\n');
    expect(await isDaemonRunning()).toBe(true);
  });

  it('is replaced by a private dsh, with a warning, if it cannot start', async () => {
    const testEnv = await createDaemonEnvironment({ variables: { HNX_DAEMON_GRACE_MS: 'soon' } });
    expect(await testEnv.runCli('run', '--daemon', 'hi')).toMatchObject({
      exitCode: 0,
      stdout: 'hi',
      stderr: expect.stringMatching(/running without the daemon: .*HNX_DAEMON_GRACE_MS/),
    });
  });

  it('rejects a session beyond HNX_DAEMON_MAX_SESSIONS, and accepts one after a close', async () => {
    const testEnv = await startDaemonEnvironment({ variables: { HNX_DAEMON_MAX_SESSIONS: '2' } });
    const { client, id } = await testEnv.openSession();
    await testEnv.openSession();
    await expect(testEnv.openSession()).rejects.toThrow('there are 2 live sessions, which is the limit');
    await client.request('session/close', { sessionId: id });
    expect((await testEnv.openSession()).id).toBeTypeOf('string');
  });

  it('streams one session token by token while the client of another has stopped reading', async () => {
    const testEnv = await startDaemonEnvironment();
    const [blocked, active] = [await testEnv.openSession(), await testEnv.openSession()];
    blocked.client.child.stdout.pause();
    const blockedTurn = blocked.client.prompt(blocked.id, 'count 200000');
    const activeTurn = active.client.prompt(active.id, 'count 100000 20');
    await expect
      .poll(() => active.client.getUpdates(active.id, 'agent_message_chunk').length)
      .toBeGreaterThan(5);
    cancelPrompt(active.client, active.id);
    await activeTurn;
    const text = active.client.getText(active.id);
    expect(text).toBe(getCountOutput(text.split(' ').length - 1));
    expect(active.client.stderr).toBe('');
    expect(new Set((await testEnv.getStatus()).sessions.map(({ pid }) => pid)).size).toBe(1);
    blocked.client.child.stdout.resume();
    await blockedTurn;
    expect(blocked.client.getText(blocked.id) === getCountOutput(200_000)).toBe(true);
  });

  it('keeps streaming one session when the socket of another stalls', async () => {
    const testEnv = await createDaemonEnvironment();
    const patchPath = join(testEnv.home, 'chaos.yml');
    const name = new URL('../support/plugins/chaos.mjs', import.meta.url).href;
    writeFileSync(patchPath, JSON.stringify([{ insert: [{ id: 'chaos', name, config: {} }] }]));
    const command = [...cliCommand, 'acp', '--', '--patch', patchPath];
    const [stalledSession, responsiveSession] = [
      await testEnv.openSession({ command }),
      await testEnv.openSession({ command }),
    ];
    await stalledSession.client.prompt(stalledSession.id, 'STALL here');
    await responsiveSession.client.prompt(responsiveSession.id, 'count 20 20');
    expect(stalledSession.client.getText(stalledSession.id)).toBe('STALL here');
    expect(responsiveSession.client.getText(responsiveSession.id)).toBe(getCountOutput(20));
    const [first, second] = (await testEnv.getStatus()).sessions;
    expect(first.source).not.toBe('tap');
    expect(second.source).toBe('tap');
    expect(first.pid).toBe(second.pid);
  });

  it.each(['', '1'])(
    'rejects a 90 MB prompt within a 160 MB heap, with HNX_NO_DAEMON=%s',
    async (noDaemon) => {
      const testEnv = await createDaemonEnvironment();
      const env = { HNX_NO_DAEMON: noDaemon, NODE_OPTIONS: '--max-old-space-size=160' };
      const { client, id } = await testEnv.openSession({ env });
      const text = 'x'.repeat(90_000_000);
      await expect(client.prompt(id, text)).rejects.toThrow('over the limit');
      client.send({
        method: 'session/prompt',
        params: { sessionId: id, prompt: [{ type: 'text', text }] },
        id: 'last',
      });
      await expect.poll(() => client.messages.at(-1)).toMatchObject({ id: 'last', error: { code: -32600 } });
      expect(await client.prompt(id, 'hello')).toMatchObject({ stopReason: 'end_turn' });
    },
  );

  it('rejects 90 MB on stdin within a 160 MB heap', async () => {
    const cliFixture = await createCliFixture();
    const options = { input: 'x'.repeat(90_000_000), env: { NODE_OPTIONS: '--max-old-space-size=160' } };
    expect(await cliFixture.runPiped(['run'], options)).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('exceeds the limit of 64 MiB'),
    });
  });
});
