import { existsSync, globSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { connectHost, SILENT_LISTENER } from '../../../src/daemon/connect.js';
import { openChannel } from '../../../src/index.js';
import { summarizeFromCheckpoints } from '../../../src/session-log/checkpoint.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';
import { openSharedSession } from './helpers.js';

const findLogPath = (testEnv, id) => globSync(join(testEnv.dshHome, 'sessions', '*', id, 'session*.zstd'))[0];
const getHistoryTexts = ({ history }) =>
  history.flatMap((event) => (event.type === 'text' ? event.text : []));
const getLastModelRequest = (testEnv) => JSON.stringify(testEnv.model.requests.at(-1));

describeDsh('Forking, renaming and deleting', () => {
  it.skipIf(isRc8)('work in an editor, on open and on stored sessions', async () => {
    const { testEnv, client, id, sendPrompt, initialized } = await openSharedSession();
    const cwd = testEnv.project;
    const callSessionMethod = (method, sessionId, params) =>
      client.request(`session/${method}`, { sessionId, ...params });
    const listTitles = async () =>
      (await callSessionMethod('list')).sessions.map(({ title }) => title).sort();
    expect(initialized.agentCapabilities.sessionCapabilities).toMatchObject({
      fork: {},
      title: {},
      delete: {},
    });
    await sendPrompt(['Shared past.']);
    expect(await callSessionMethod('set_title', id, { title: ' 计划\nB ' })).toEqual({ title: '计划 B' });
    expect(client.getUpdates(id)).toContainEqual({ sessionUpdate: 'session_info_update', title: '计划 B' });
    await expect(callSessionMethod('set_title', id, { title: ' \n' })).rejects.toMatchObject({
      error: { code: -32602 },
    });
    await expect(callSessionMethod('set_title', 'none', { title: 'x' })).rejects.toMatchObject({
      error: { code: -32002 },
    });

    await expect(callSessionMethod('fork', id, { cwd: testEnv.home })).rejects.toThrow('belongs to');
    const { sessionId: forkId } = await callSessionMethod('fork', id, { cwd });
    await sendPrompt(['Only the original.']);
    await client.prompt(forkId, testEnv.model.script(['Only the copy.']));
    expect(getLastModelRequest(testEnv)).toContain('Shared past.');
    expect(getLastModelRequest(testEnv)).not.toContain('Only the original.');
    expect(client.getText(id)).toBe('Shared past.Only the original.');
    expect(client.getText(forkId)).toBe('Only the copy.');
    expect(await listTitles()).toEqual(['Fork: 计划 B', '计划 B']);

    const otherClient = testEnv.startAgent();
    await otherClient.initialize();
    await expect(otherClient.request('session/delete', { sessionId: id })).rejects.toThrow('open in another');
    await callSessionMethod('close', forkId);
    await callSessionMethod('set_title', forkId, { title: 'Stored' });
    await client.prompt(id, '/fork');
    const [, secondForkId] = /--resume ([\w-]+)/.exec(client.getText(id));
    expect(await listTitles()).toEqual(['Fork: 计划 B', 'Stored', '计划 B']);
    // Fast listing depends on the format of dsh's checkpoints.
    const readCheckpointSummaries = () => {
      const path = findLogPath(testEnv, forkId);
      return [...summarizeFromCheckpoints(testEnv.dshHome, [{ ...statSync(path), file: { path } }]).values()];
    };
    if (isAtLeast('0.2')) await expect.poll(readCheckpointSummaries).toMatchObject([{ title: 'Stored' }]);

    const directory = dirname(findLogPath(testEnv, forkId));
    writeFileSync(join(cwd, 'kept.txt'), 'kept');
    symlinkSync(cwd, join(directory, 'link'), 'junction');
    writeFileSync(findLogPath(testEnv, forkId), readFileSync(findLogPath(testEnv, forkId)).fill(0, 400, 900));
    for (const sessionId of [forkId, forkId, id, '..', `../${secondForkId}`])
      expect(await callSessionMethod('delete', sessionId)).toEqual({});
    expect(existsSync(directory)).toBe(false);
    expect(existsSync(join(cwd, 'kept.txt'))).toBe(true);
    expect(readFileSync(join(testEnv.home, '.hnx', 'tap', 'titles.json'), 'utf8')).not.toContain('Stored');
    expect(await listTitles()).toEqual(['Fork: 计划 B']);
    await callSessionMethod('load', secondForkId, { cwd, mcpServers: [] });
    expect(client.getText(secondForkId)).toBe('Shared past.Only the original.');
  });

  it.skipIf(isRc8)('omit the running turn or the turns from `before` on, and preserve the mode', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const daemon = cliFixture.isShared ? 'start' : 'never';
    const host = (await connectHost({ cwd: cliFixture.project, env: cliFixture.env }, { daemon }))(
      SILENT_LISTENER,
    );
    onTestFinished(() => host.close());
    const source = await host.open({ kind: 'new', cwd: cliFixture.project });
    const prompts = [];
    function sendPrompt(session, ...steps) {
      const text = cliFixture.model.script(steps);
      prompts.push(text);
      return session.prompt({ id: crypto.randomUUID(), content: [{ type: 'text', text }] });
    }
    const openFork = async (forkOptions) =>
      host.open({ kind: 'load', sessionId: await source.fork(forkOptions), cwd: cliFixture.project });
    await sendPrompt(source, 'One.');
    await sendPrompt(source, 'Two.');
    await source.setMode('read-only');
    const replyGate = createGate();
    const requestCount = cliFixture.model.requests.length;
    const runningTurn = sendPrompt(source, 'Three.', replyGate.wait);
    await expect.poll(() => cliFixture.model.requests.length).toBe(requestCount + 1);
    const forks = [await openFork(), await openFork({ before: 2 }), await openFork({ before: 1 })];
    expect(forks.map(getHistoryTexts)).toEqual([['One.', 'Two.'], ['One.'], []]);
    expect(forks.map(({ state }) => state.modes.currentModeId)).toEqual(Array(3).fill('read-only'));
    await expect(source.fork({ before: 9 })).rejects.toThrow('has no turn 9');
    replyGate.open();
    await runningTurn;
    await sendPrompt(forks[1], 'Other.');
    expect(getLastModelRequest(cliFixture).match(/#script\d+/g)).toEqual([prompts[0], prompts[3]]);
  });

  it.skipIf(isRc8)(
    'work in the CLI and the library, and reject deleting a session that is open in the daemon',
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      cliFixture.useDaemon();
      await using channel = await openChannel({ cwd: cliFixture.project, env: cliFixture.env, daemon: true });
      const session = await channel.newSession();
      await session.prompt(cliFixture.model.script(['First.'])).result;
      const idPrefix = session.id.slice(0, 8);
      const forkedSession = await session.fork();
      expect(getHistoryTexts(forkedSession)).toEqual(['First.']);
      expect(await channel.renameSession(forkedSession.id, 'Copy')).toBe('Copy');
      expect(await channel.deleteSession(forkedSession.id)).toBe(true);
      expect(await channel.deleteSession(forkedSession.id)).toBe(false);
      expect(forkedSession.status).toBe('closed');

      expect((await cliFixture.runPiped(['rename', idPrefix, 'New', 'name'])).stdout).toContain('"New name"');
      expect(
        (await cliFixture.runPiped(['run', '--fork', idPrefix, cliFixture.model.script(['Aside.'])])).stdout,
      ).toContain('Aside.');
      expect(getLastModelRequest(cliFixture)).toContain('First.');
      const expectedRejection = { exitCode: 2, stderr: expect.stringContaining('open in another client') };
      expect(await cliFixture.runPiped(['delete', idPrefix])).toMatchObject(expectedRejection);
      await using standaloneChannel = await openChannel({ cwd: cliFixture.project, env: cliFixture.env });
      await expect(standaloneChannel.deleteSession(session.id)).rejects.toThrow('open in another client');
      await session.close();
      expect(await cliFixture.runPiped(['delete', idPrefix])).toMatchObject({ exitCode: 0 });
      for (const args of [
        ['delete', idPrefix],
        ['rename', idPrefix, 'x'],
      ])
        expect(await cliFixture.runPiped(args)).toMatchObject({ exitCode: 2 });
      expect(parseJsonLines((await cliFixture.runPiped(['sessions', '--json'])).stdout)).toMatchObject([
        { title: 'Fork: New name' },
      ]);
    },
  );
});
