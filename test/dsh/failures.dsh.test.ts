import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { formatCommandLine } from '../../fixtures/home.js';
import { getProcessTable } from '../../src/os/process-table.js';
import { createBashStep, getToolCalls } from '../support/acp.js';
import { createPluginRow, isRc8, NO_TAP, openDshSession } from '../support/dsh-session.js';
import { createGate, createTestEnvironment } from '../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { copyTransportForSandbox } from '../support/sandbox.js';

const getRpcError = (request) =>
  request.then(
    () => expect.unreachable(),
    ({ error }) => error,
  );

async function killDsh({ child }) {
  process.kill((await getProcessTable().read()).find(({ parent }) => parent === child.pid).pid, 'SIGKILL');
}

/** Returns the command of a copy of hnx-tap in which the built `file` has a syntax error. */
function createBrokenInstall({ home }, file) {
  const installDirectory = join(home, 'broken install');
  for (const name of ['dist', 'package.json'])
    cpSync(new URL(`../../${name}`, import.meta.url), join(installDirectory, name), { recursive: true });
  writeFileSync(join(installDirectory, 'dist', file), 'syntax error');
  return [process.execPath, join(installDirectory, 'dist/cli.js'), 'acp'];
}

describeDsh('failures of dsh', () => {
  it.runIf(isRc8)('reports a missing acp profile, with the end of dsh’s stderr', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    rmSync(join(testEnv.dshHome, 'profiles'), { recursive: true });
    const client = testEnv.startAgent();
    expect((await getRpcError(client.initialize())).message).toMatch(
      /no "acp" profile.*upgrade.*stderr:\n.*does not exist/s,
    );
    expect(await client.exited).toMatchObject({ code: 1 });
  });

  it('fails the prompt with the cause when dsh is killed during a turn, and fails its tool calls', async () => {
    const { client, id, sendPrompt } = await openDshSession();
    const turn = getRpcError(sendPrompt(['Kept.', createBashStep('sleep 60')]));
    await expect.poll(() => getToolCalls(client, id)[0]?.status).toBe('in_progress');
    await killDsh(client);
    expect((await turn).message).toMatch(/dsh was terminated by SIGKILL/);
    expect(client.getText(id)).toBe('Kept.');
    expect(getToolCalls(client, id)).toMatchObject([{ status: 'failed' }]);
    expect(await client.exited).toMatchObject({ code: 1 });
  });

  it('accepts a valid initialize after one that dsh rejected', async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const client = testEnv.startAgent();
    expect(await getRpcError(client.request('initialize', {}))).toMatchObject({ code: -32602 });
    await client.initialize();
    expect(await client.newSession(testEnv.project)).toBeTypeOf('string');
  });

  it('opens a session, and runs commands, while a user’s plugin is still loading', async () => {
    const { client, id, testEnv, model } = await openDshSession({
      rows: ({ home }) => [createPluginRow('slow', { until: join(home, 'go') })],
    });
    await client.prompt(id, '/permission read-only');
    expect(client.getUpdates(id, 'current_mode_update').at(-1).currentModeId).toBe('read-only');
    expect(model.requests).toEqual([]);
    writeFileSync(join(testEnv.home, 'go'), '');
    await expect
      .poll(() => JSON.stringify(client.getUpdates(id, 'available_commands_update').at(-1)))
      .toContain('Loaded late');
  });

  it('ends a subagent’s tool calls and turn when dsh is killed', async () => {
    const { client, id, sendPrompt, model } = await openDshSession({ capabilities: { subagents: {} } });
    const prompt = model.script([createBashStep('sleep 60')]);
    void sendPrompt(
      [{ tool: 'subagent', args: { description: 'Helper', prompt } }],
      [createGate().wait],
    ).catch(() => {});
    const getChildStatuses = () =>
      getToolCalls(client, client.getUpdates(id, 'subagent_update')[0]?.sessionId).map(
        ({ status }) => status,
      );
    await expect.poll(getChildStatuses).toEqual(['in_progress']);
    await killDsh(client);
    await expect.poll(getChildStatuses).toEqual(['failed']);
    await expect.poll(() => client.getUpdates(id, 'subagent_update').at(-1).state.state).toBe('idle');
  });

  it.skipIf(isAtLeast('0.2')).each([{}, NO_TAP])(
    'serves the client without claw_run when its file fails to load, with %j',
    async (env) => {
      const testEnv = await createTestEnvironment({ dsh });
      const { client, id } = await testEnv.openSession({
        command: [...createBrokenInstall(testEnv, 'claw.mjs'), '--claw'],
        env,
      });
      await client.prompt(id, testEnv.model.script(['Fine.']));
      expect(client.getText(id)).toBe('Fine.');
      expect(client.stderr).toContain('claw_run is not mounted');
    },
  );

  it('serves the client without the overlay when the plugin file fails to load', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const { client, id } = await testEnv.openSession({ command: createBrokenInstall(testEnv, 'plugin.mjs') });
    await client.prompt(id, testEnv.model.script(['Fine.']));
    expect(client.getText(id)).toBe('Fine.');
    expect(client.messages.filter((message) => message.error)).toEqual([]);
    // Since 0.2, dsh keeps running if a plugin fails to load.
    await expect
      .poll(() => client.stderr)
      .toMatch(isAtLeast('0.2') ? /has not connected/ : /failed to start with the --patch overlay/);

    // The intact installation has a separate overlay file.
    const intactSession = await testEnv.openSession();
    const gate = createGate();
    void intactSession.client
      .prompt(intactSession.id, testEnv.model.script(['Live', gate.wait]))
      .catch(() => {});
    await expect.poll(() => intactSession.client.getText(intactSession.id)).toBe('Live');
    expect(readdirSync(join(testEnv.home, '.hnx/tap')).filter((name) => name.endsWith('.yml'))).toHaveLength(
      2,
    );
  });

  it('rejects a sandboxed command that connects to the socket, and keeps the plugin’s connection', async () => {
    const { client, id, sendPrompt, testEnv } = await openDshSession();
    const script = `
      import { readdirSync } from 'node:fs';
      import { connect } from 'node:net';
      import { dial, encodeFrame } from ${JSON.stringify(copyTransportForSandbox(testEnv))};
      const runDir = ${JSON.stringify(testEnv.runDir)};
      const address = runDir + '/' + readdirSync(runDir).find((name) => name.endsWith('.sock'));
      console.log('env:' + process.env.HNX_TAP_SOCKET);
      for (const directory of [runDir, process.cwd()]) await dial({ address, runDir: directory }).then(() => console.log('ADMITTED'), (error) => console.log(error.code ?? error.name));
      const socket = connect(address);
      socket.write(encodeFrame(['hello', 1, process.pid, 'guess']));
      for await (const chunk of socket) console.log(chunk.equals(encodeFrame(['reject'])) ? 'only reject' : 'MORE');`;
    writeFileSync(join(testEnv.project, 'dial.mjs'), script);
    const waitForStreamedText = () => expect.poll(() => client.getText(id)).toBe('Still');
    await sendPrompt(
      [createBashStep(formatCommandLine([process.execPath, 'dial.mjs']))],
      ['Still', waitForStreamedText, ' live.'],
    );
    expect(getToolCalls(client, id)[0].rawOutput.output).toMatch(
      /^env:undefined\n(EACCES|EPERM|EROFS)\nAdmissionError\nonly reject/,
    );
    expect(client.getText(id)).toBe('Still live.');
    expect(client.stderr).toBe('');
  });
});
