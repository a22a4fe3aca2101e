import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { readDiscoveryFiles } from '../../src/daemon/discovery-file.js';
import { REPLAY_CHARS } from '../../src/daemon/limits.js';
import { encodeFrame, PROTOCOL_VERSION } from '../../src/transport/index.js';
import {
  createBashStep,
  createEscalatedBashStep,
  getRetainedText,
  getToolCalls,
  selectOption,
} from '../support/acp.js';
import { createGate } from '../support/environment.js';
import { findProcesses, runLeaks } from '../support/leaks.js';
import { describeDsh, dsh } from '../support/real-dsh.js';
import { copyTransportForSandbox } from '../support/sandbox.js';
import { createDaemonEnvironment, getPermissionRequests, startDaemonEnvironment } from './support.js';

const neverRespond = () => new Promise(() => {});

describeDsh('the daemon', () => {
  it("reuses an idle dsh that has stored no session, and applies the project's .env", async () => {
    const testEnv = await createDaemonEnvironment({ dsh });
    writeFileSync(join(testEnv.project, '.env'), 'COLOR=green\n');
    expect(await testEnv.runDaemonCommand('start')).toMatchObject({ exitCode: 0, stderr: '' });
    const sessionsDirectory = join(testEnv.dshHome, 'sessions');
    expect(existsSync(sessionsDirectory) ? readdirSync(sessionsDirectory) : []).toEqual([]);
    for (const [color, expectsIdleProcess] of [
      ['green', true],
      ['green', true],
      ['red', false],
    ]) {
      // A dsh that cannot close a session serves one client, and the pool then boots a replacement.
      if (dsh.version === 'rc8') await expect.poll(testEnv.getStatus).toMatchObject({ spares: 1 });
      writeFileSync(join(testEnv.project, '.env'), `COLOR=${color}\n`);
      const previousPids = findProcesses(testEnv).map(({ pid }) => pid);
      const { client, id } = await testEnv.openSession();
      await client.prompt(id, testEnv.model.script([createBashStep('echo "is $COLOR"')], ['Done.']));
      expect(JSON.stringify(getToolCalls(client, id))).toContain(`is ${color}`);
      expect(previousPids.includes((await testEnv.getSession(id)).pid)).toBe(expectsIdleProcess);
      expect(client.stderr).toBe('');
    }
  });

  it('continues a running turn in a restarted editor, without the discarded attempt', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const { client, id, created } = await testEnv.openSession();
    client.onRequest = neverRespond;
    const gate = createGate();
    const prompt = testEnv.model.script(
      ['Wrong', { pauseMs: 20 }, { end: 'cut' }],
      ['Asking. ', createEscalatedBashStep('echo granted')],
      ['Half', gate.wait, ' way.'],
    );
    client.prompt(id, prompt).catch(() => {});
    await expect.poll(() => getPermissionRequests(client)).toHaveLength(1);
    await client.stop();

    const editor = testEnv.startAgent();
    editor.onRequest = () => selectOption('allow-once');
    await editor.initialize();
    expect((await testEnv.loadSession(editor, id)).modes).toEqual(created.modes);
    await expect.poll(() => editor.getText(id)).toBe('Asking. Half');
    const lateClient = testEnv.startPassiveClient();
    await lateClient.request('_hnx/attach', { sessionId: id });
    expect(lateClient.getText(id)).toBe('Asking. Half');
    gate.open();
    await expect.poll(() => testEnv.getSession(id)).toMatchObject({ busy: false });
    await editor.prompt(id, testEnv.model.script([' More.']));
    for (const recipient of [editor, lateClient]) {
      await expect.poll(() => recipient.getText(id)).toBe('Asking. Half way. More.');
      expect(getToolCalls(recipient, id)).toMatchObject([{ status: 'completed' }]);
      expect(recipient.getUpdates(id, 'user_message_chunk')[0].content.text).toBe(prompt);
      expect(recipient.getUpdates(id, 'available_commands_update')).not.toEqual([]);
    }
  });

  it("loads the whole conversation from dsh's log when the replay buffer has dropped its start", async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const { client, id } = await testEnv.openSession();
    await client.prompt(id, testEnv.model.script(['The start. ']));
    await client.prompt(id, testEnv.model.script([{ thought: 'x'.repeat(REPLAY_CHARS) }, 'The end.']));
    const editor = testEnv.startPassiveClient();
    await editor.initialize();
    expect((await testEnv.loadSession(editor, id))._meta.hnx.partial).toBe(false);
    expect(getRetainedText(editor, id)).toBe('The start. The end.');
  });

  it.skipIf(dsh?.version === 'rc8')(
    'replays the history of a resumed session, or reports that it is missing',
    async () => {
      const testEnv = await startDaemonEnvironment({ dsh, shared: true });
      const { client, id } = await testEnv.openSession();
      await client.prompt(id, testEnv.model.script(['Before. ']));
      await client.stop();
      await testEnv.closeSessions();
      await expect.poll(() => testEnv.getSession(id)).toBeUndefined();
      const resumingClient = testEnv.startAgent();
      await resumingClient.initialize();
      await resumingClient.request('session/resume', { sessionId: id, cwd: testEnv.project, mcpServers: [] });
      const gate = createGate();
      const turn = resumingClient.prompt(id, testEnv.model.script(['After.', gate.wait]));
      await expect.poll(() => resumingClient.getText(id)).toBe('After.');
      const [clientDuringTurn, clientAfterTurn] = [
        testEnv.startPassiveClient(),
        testEnv.startPassiveClient(),
      ];
      await Promise.all([clientDuringTurn.initialize(), clientAfterTurn.initialize()]);
      await testEnv.loadSession(clientDuringTurn, id);
      expect(clientDuringTurn.getText(id)).toMatch(/^\s*\\?\[The start .* not shown.*\]\n\nAfter\.$/);
      gate.open();
      await turn;
      await testEnv.loadSession(clientAfterTurn, id);
      expect(clientAfterTurn.getText(id)).toBe('Before. After.');
    },
  );

  it('lets a sandboxed command neither open a session nor respond to a permission request', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, shared: true });
    const blocked = await testEnv.openSession();
    blocked.client.onRequest = neverRespond;
    blocked.client
      .prompt(blocked.id, testEnv.model.script([createEscalatedBashStep('touch approved')], ['Done.']))
      .catch(() => {});
    await expect.poll(() => getPermissionRequests(blocked.client)).toHaveLength(1);
    // After its client disconnects, any authenticated client can respond to the request.
    await blocked.client.request('_hnx/detach', { sessionId: blocked.id });
    await blocked.client.stop();

    const lines = [
      { id: 1, method: '_hnx/attach', params: { sessionId: blocked.id } },
      { id: 1, result: selectOption('allow-once') },
      { method: '_hnx/hello', params: { launch: { cwd: testEnv.project, env: testEnv.env } } },
      { id: 2, method: 'session/new', params: { cwd: testEnv.project, mcpServers: [] } },
    ].map((message) => `${JSON.stringify(message)}\n`);
    const input = {
      target: { address: readDiscoveryFiles(testEnv.runDir)[0].info.address, runDir: testEnv.runDir },
      hello: [...encodeFrame(['hello', PROTOCOL_VERSION, 1, 'no ticket'])],
      lines: lines.join(''),
    };
    writeFileSync(
      join(testEnv.project, 'try.mjs'),
      `import { connect } from 'node:net';
      import { buffer } from 'node:stream/consumers';
      import { writeFileSync } from 'node:fs';
      import { dial } from ${JSON.stringify(copyTransportForSandbox(testEnv))};
      const { target, hello, lines } = ${JSON.stringify(input)};
      const dialResult = await dial(target).then((socket) => socket.destroy() && 'admitted', (error) => error.code);
      const socket = connect(target.address);
      socket.write(Buffer.concat([Buffer.from(hello), Buffer.from(lines)]));
      writeFileSync('result.json', JSON.stringify({ dialResult, reply: [...(await buffer(socket))] }));`,
    );
    const { client, id } = await testEnv.openSession();
    await client.prompt(
      id,
      testEnv.model.script([createBashStep(`"${process.execPath}" try.mjs`)], ['Done.']),
    );
    expect(JSON.parse(readFileSync(join(testEnv.project, 'result.json'), 'utf8'))).toEqual({
      dialResult: expect.stringMatching(/^(EROFS|EACCES|EPERM)$/),
      reply: [...encodeFrame(['reject'])],
    });
    expect((await testEnv.getStatus()).sessions).toMatchObject([
      { sessionId: blocked.id, busy: true, clients: 0 },
      { sessionId: id },
    ]);
    expect(existsSync(join(testEnv.project, 'approved'))).toBe(false);
  });

  it('leaks nothing when it is killed during a command, and its client reports the exit', async () => {
    const testEnv = await startDaemonEnvironment({ dsh });
    const { client, id } = await testEnv.openSession();
    const turn = client.prompt(id, testEnv.model.script([createBashStep('touch started; sleep 600')]));
    await expect.poll(() => existsSync(join(testEnv.project, 'started'))).toBe(true);
    const { pid } = await testEnv.getStatus();
    process.kill(pid, 'SIGKILL');
    await expect(turn).rejects.toThrow(`the daemon (pid ${pid}) has exited`);
    await expect.poll(() => findProcesses(testEnv)).toEqual([]);
    await client.exited;
    expect((await runLeaks(testEnv)).exitCode).toBe(0);
    expect(testEnv.listRunFiles()).toEqual([]);
  });
});
