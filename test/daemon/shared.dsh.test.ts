import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { openChannel } from '../../src/index.js';
import { createBashStep, createEscalatedBashStep, getToolCalls } from '../support/acp.js';
import { isRc8 } from '../support/dsh-session.js';
import { createGate } from '../support/environment.js';
import { findProcesses } from '../support/leaks.js';
import { isRunning } from '../support/processes.js';
import { describeDsh, dsh } from '../support/real-dsh.js';
import { getPermissionRequests, startDaemonEnvironment } from './support.js';

const listSleepDurations = (testEnv) =>
  findProcesses(testEnv)
    .flatMap(({ command }) => /^sleep (\d+)$/.exec(command)?.[1] ?? [])
    .sort();

async function openDaemonChannel(testEnv, options = {}) {
  const channel = await openChannel({ cwd: testEnv.project, env: testEnv.env, daemon: true, ...options });
  onTestFinished(() => channel.close());
  return channel;
}

describeDsh('a dsh in the daemon', () => {
  it('removes terminal-specific variables from the environment of commands', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, variables: { TMUX_PANE: '%1' } });
    const { client, id } = await testEnv.openSession({ env: { TMUX_PANE: '%2' } });
    await client.prompt(id, testEnv.model.script([createBashStep('echo "pane=$TMUX_PANE."')], ['Done.']));
    expect(JSON.stringify(testEnv.model.requests.at(-1).messages.at(-1))).toContain('pane=.');
  });
});

// rc.8 cannot close a session, so each of its clients has a separate dsh process.
describeDsh('sessions that share a dsh', () => {
  it.skipIf(isRc8)('do not inherit another client’s environment, mode or MCP servers', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const server = new URL('../support/plugins/mcp-server.mjs', import.meta.url).pathname;
    const mcpServers = [{ name: 'mine', command: process.execPath, args: [server], env: [] }];
    const first = await (await openDaemonChannel(testEnv)).newSession({ mcpServers });
    await first.setMode('read-only');
    const [second, other] = [
      await testEnv.openSession(),
      await testEnv.openSession({ env: { COLOR: 'red' } }),
    ];
    await first.prompt('Hello').result;
    expect(JSON.stringify(testEnv.model.requests.at(-1).tools)).toContain('greet');
    for (const [{ client, id }, file] of [
      [second, 'second'],
      [other, 'other'],
    ])
      await client.prompt(id, testEnv.model.script([createBashStep(`echo "$COLOR" > ${file}`)], ['Done.']));
    expect(JSON.stringify(testEnv.model.requests.slice(-4))).not.toContain('greet');
    expect(['second', 'other'].map((file) => readFileSync(join(testEnv.project, file), 'utf8'))).toEqual([
      '\n',
      'red\n',
    ]);
    const pids = (await testEnv.getStatus()).sessions.map(({ pid }) => pid);
    expect(pids[1]).toBe(pids[0]);
    expect(pids[2]).not.toBe(pids[0]);
  });

  it.skipIf(isRc8)(
    'terminate only their own turn, commands and jobs when their client disconnects',
    async () => {
      const testEnv = await startDaemonEnvironment({ dsh, shared: true });
      const startSleepCommands = async (durationPrefix) => {
        const channel = await openDaemonChannel(testEnv);
        const session = await channel.newSession();
        await session.setMode('danger-full-access');
        const steps = [
          [createBashStep(`sleep ${durationPrefix}1`, { run_in_background: true })],
          [createBashStep(`setsid sleep ${durationPrefix}2 >/dev/null 2>&1 &`)],
          [createBashStep(`sleep ${durationPrefix}3`)],
        ];
        session.prompt(testEnv.model.script(...steps));
        return channel;
      };
      const [closingChannel] = [await startSleepCommands(60), await startSleepCommands(70)];
      await expect
        .poll(() => listSleepDurations(testEnv))
        .toEqual(expect.arrayContaining(['601', '603', '701', '703']));
      const survivors = listSleepDurations(testEnv).filter((seconds) => seconds.startsWith('7'));
      await closingChannel.close();
      expect(listSleepDurations(testEnv)).toEqual(survivors);
      expect((await testEnv.getStatus()).sessions).toMatchObject([{ busy: true }]);
    },
  );

  it.skipIf(isRc8)('report its exit, and resume in a new dsh without repeating a model request', async () => {
    const testEnv = await startDaemonEnvironment({ dsh });
    const [busy, idle] = [await testEnv.openSession(), await testEnv.openSession()];
    const option = { sessionId: idle.id, configId: 'reasoning_effort', value: 'low' };
    await idle.client.prompt(
      idle.id,
      testEnv.model.script([{ ...createBashStep('true'), id: 'same' }], ['Before. ']),
    );
    await idle.client.request('session/set_config_option', option);
    const turn = busy.client.prompt(busy.id, testEnv.model.script(['Half', createGate().wait]));
    await expect.poll(() => busy.client.getText(busy.id)).toBe('Half');
    const { pid } = await testEnv.getSession(busy.id);
    // dsh flushes its log after a delay of 200 ms.
    await expect.poll(async () => (await testEnv.runCli('show', idle.id)).stdout).toContain('Before.');
    process.kill(pid, 'SIGKILL');
    await expect(turn).rejects.toThrow('dsh was terminated by SIGKILL');
    for (const { client } of [busy, idle])
      await expect.poll(() => client.stderr).toContain('The next prompt resumes');
    const requestCount = testEnv.model.requests.length;
    await Promise.all([
      idle.client.prompt(
        idle.id,
        testEnv.model.script([{ ...createBashStep('true'), id: 'same' }], ['After.']),
      ),
      busy.client.prompt(busy.id, testEnv.model.script(['Again.'])),
    ]);
    expect(idle.client.getText(idle.id)).toMatch(/^Before\.\s+\[dsh was terminated.*resumes.*\]\s+After\.$/);
    expect(getToolCalls(idle.client, idle.id).map(({ toolCallId }) => toolCallId)).toEqual([
      'same',
      'same~2',
    ]);
    expect(testEnv.model.requests.length - requestCount).toBe(3);
    expect(JSON.stringify(idle.client.getUpdates(idle.id, 'config_option_update').at(-1))).toContain(
      '"currentValue":"low"',
    );
    expect(
      new Set((await testEnv.getStatus()).sessions.map((session) => session.pid !== pid && session.pid)).size,
    ).toBe(1);
  });

  it.skipIf(isRc8)('are unloaded while idle, and resume with their mode and history', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, variables: { HNX_DAEMON_IDLE_MS: '50' } });
    const { client, id } = await testEnv.openSession();
    await client.request('session/set_mode', { sessionId: id, modeId: 'read-only' });
    await client.prompt(id, testEnv.model.script(['One. ']));
    await expect.poll(testEnv.getStatus).toMatchObject({ spares: 1 });
    expect((await testEnv.getSession(id)).pid).toBeUndefined();
    await client.prompt(id, testEnv.model.script([createBashStep('touch made')], ['Two.']));
    expect(client.getText(id)).toBe('One. Two.');
    expect(client.stderr).toBe('');
    expect(existsSync(join(testEnv.project, 'made'))).toBe(false);
    expect(JSON.stringify(testEnv.model.requests.at(-1).messages)).toContain('One.');
  });

  it.skipIf(isRc8).each([
    ['its settings have changed', {}, (testEnv) => writeFileSync(join(testEnv.dshHome, '.env'), 'A=1')],
    [
      'its memory has grown',
      { HNX_DAEMON_GROWTH_MB: '0' },
      async (testEnv) => {
        const { client, id } = await testEnv.openSession();
        await client.prompt(id, testEnv.model.script(['x'.repeat(3_000_000)]));
        await client.request('session/close', { sessionId: id });
        await expect
          .poll(() => readFileSync(join(testEnv.home, '.hnx/tap/daemon.log'), 'utf8'))
          .toContain('grown');
      },
    ],
  ])(
    'keep their dsh when %s, while it accepts no new session and exits after the last one',
    async (_name, variables, change) => {
      const testEnv = await startDaemonEnvironment({ dsh, variables });
      const oldSession = await (await openDaemonChannel(testEnv)).newSession();
      const { pid } = await testEnv.getSession(oldSession.id);
      await change(testEnv);
      const newSession = await testEnv.openSession();
      expect((await testEnv.getSession(newSession.id)).pid).not.toBe(pid);
      expect((await oldSession.prompt(testEnv.model.script(['Still here.'])).result).text).toBe(
        'Still here.',
      );
      await oldSession.close();
      await expect.poll(() => isRunning(pid)).toBe(false);
    },
  );
});

describeDsh('one session with several clients', () => {
  it('lets a library client attach to an editor’s session, queue a prompt, change the mode and respond', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const { client, id } = await testEnv.openSession();
    client.onRequest = () => new Promise(() => {});
    const approvalGate = createGate();
    const session = await (
      await openDaemonChannel(testEnv, { onPermission: () => approvalGate.wait().then(() => true) })
    ).attachSession(id);
    const editorTurn = client.prompt(
      id,
      testEnv.model.script([createEscalatedBashStep('touch ../allowed')], ['First.']),
    );
    await expect.poll(() => getPermissionRequests(client)).toHaveLength(1);
    const prompt = testEnv.model.script(['Second.']);
    const queued = session.prompt(prompt);
    approvalGate.open();
    expect(await editorTurn).toEqual({ stopReason: 'end_turn', usage: expect.any(Object) });
    expect(await queued.result).toEqual({
      refused: [],
      stopReason: 'end_turn',
      usage: expect.any(Object),
      text: 'Second.',
      answer: 'Second.',
    });
    await session.setMode('read-only');
    await expect
      .poll(() => client.getUpdates(id, 'current_mode_update').at(-1)?.currentModeId)
      .toBe('read-only');
    expect(client.getText(id)).toBe('First.Second.');
    expect(client.getText(id, 'user_message_chunk')).toBe(prompt);
    expect(existsSync(join(testEnv.home, 'allowed'))).toBe(true);
  });

  it('does not let a library client without `onPermission` reject the editor’s permission request', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const { client, id } = await testEnv.openSession();
    const session = await (await openDaemonChannel(testEnv)).attachSession(id);
    client.onRequest = async () => {
      await expect.poll(() => session.status).toBe('waiting');
      await session.setMode('workspace-write');
      return { outcome: { outcome: 'selected', optionId: 'allow-once' } };
    };
    await client.prompt(id, testEnv.model.script([createEscalatedBashStep('touch ../allowed')], ['Done.']));
    expect(existsSync(join(testEnv.home, 'allowed'))).toBe(true);
  });

  it('has its turn cancelled and reported by `daemon stop`, and dsh keeps the text', async () => {
    const testEnv = await startDaemonEnvironment({ dsh });
    const { client, id } = await testEnv.openSession();
    const turn = client.prompt(id, testEnv.model.script(['Half of it', createGate().wait]));
    await expect.poll(() => client.getText(id)).toBe('Half of it');
    expect((await testEnv.runDaemonCommand('stop')).stdout).toContain(`Cancelled the turn of ${id}`);
    expect(await turn).toEqual({ stopReason: 'cancelled' });
    expect(client.getText(id)).toContain('the daemon is stopping');
    expect((await testEnv.runCli('show', id)).stdout).toContain('Half of it');
  });
});
