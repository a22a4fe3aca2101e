import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, getToolCalls, selectOption } from '../../support/acp.js';
import { isRc8, NO_DAEMON, NO_TAP, openDshSession } from '../../support/dsh-session.js';
import { createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const createSubagentCall = (prompt: string, extraArguments = {}) => ({
  tool: 'subagent',
  args: { description: 'Helper', prompt, run_in_background: false, ...extraArguments },
});

describeDsh('a workspace that contains HNX_HOME', () => {
  it('starts read-only, reports the reason, and rejects every way to enter workspace-write', async () => {
    const { client, id: projectSessionId, testEnv, model } = await openDshSession({ shared: true });
    const link = join(testEnv.project, 'link');
    symlinkSync(testEnv.home, link);
    const { sessionId, modes } = await client.request('session/new', { cwd: link, mcpServers: [] });
    expect(modes.currentModeId).toBe('read-only');
    await expect
      .poll(() => client.getText(sessionId))
      .toMatch(/read-only: its workspace gives write access to .*\.hnx.*HNX\\?_HOME/);

    const expectedError = /cannot enter workspace-write: its workspace gives write access to/;
    const option = { sessionId, configId: 'permission_preset', value: 'workspace-write' };
    await expect(
      client.request('session/set_mode', { sessionId, modeId: 'workspace-write' }),
    ).rejects.toThrow(expectedError);
    await expect(client.request('session/set_config_option', option)).rejects.toThrow(expectedError);
    const command = client.prompt(sessionId, '/permission workspace-write');
    // From 0.4 on, dsh returns the error as the command's output.
    if (isAtLeast('0.4')) expect(await command.then(() => client.getText(sessionId))).toMatch(expectedError);
    else await expect(command).rejects.toThrow(expectedError);
    const touchCall = createBashStep('touch .hnx/run/made');
    await client.prompt(
      sessionId,
      model.script([touchCall], [createSubagentCall(model.script([touchCall]))]),
    );
    expect(getToolCalls(client, sessionId)[0].rawOutput.output).toMatch(/denied|Read-only/);
    expect(existsSync(join(testEnv.runDir, 'made'))).toBe(false);

    // Another session of the same dsh keeps its own preset.
    await client.prompt(projectSessionId, model.script([createBashStep('touch made')]));
    expect(existsSync(join(testEnv.project, 'made'))).toBe(true);
  });

  it('is read-only if it contains only a symbolic link in the path of HNX_HOME', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    mkdirSync(join(testEnv.home, 'real'));
    symlinkSync(join(testEnv.home, 'real'), join(testEnv.project, 'second'));
    symlinkSync(join(testEnv.project, 'second'), join(testEnv.home, '.hnx'));
    expect((await testEnv.openSession()).created.modes.currentModeId).toBe('read-only');
  });

  it.skipIf(isRc8)('is read-only after resuming a session that was writable', async () => {
    const { client, id, testEnv, sendPrompt } = await openDshSession({ shared: true });
    await sendPrompt(['Stored.']);
    await client.stop();
    await testEnv.closeSessions();
    const nextClient = testEnv.startAgent(undefined, {
      ...NO_DAEMON,
      HNX_HOME: join(testEnv.project, 'state'),
    });
    await nextClient.initialize();
    const resumed = await nextClient.request('session/resume', {
      sessionId: id,
      cwd: testEnv.project,
      mcpServers: [],
    });
    await nextClient.prompt(id, testEnv.model.script([createBashStep('touch made')]));
    expect(resumed.modes.currentModeId).toBe('read-only');
    expect(existsSync(join(testEnv.project, 'made'))).toBe(false);
  });

  it.runIf(dsh?.version === '0.2')(
    "does not become writable through a directory change or a subagent's cwd",
    async () => {
      const { client, id, sendPrompt, testEnv, model } = await openDshSession({ shared: true });
      const touchCall = createBashStep(`touch ${testEnv.runDir}/made; echo tried-$((6*7))`);
      await sendPrompt(
        [createSubagentCall(model.script([touchCall]), { cwd: testEnv.home })],
        [{ tool: 'working_directory', args: { cd: testEnv.home } }],
        [touchCall],
      );
      expect(
        getToolCalls(client, id)
          .map(({ status }) => status)
          .slice(0, 2),
      ).toEqual(['completed', 'completed']);
      expect(getToolCalls(client, id)[2].rawOutput.output).toContain('tried-42');
      expect(existsSync(join(testEnv.runDir, 'made'))).toBe(false);
    },
  );

  it('cannot open a session without the tap', async () => {
    const { client, testEnv } = await openDshSession({ env: NO_TAP });
    await expect(client.newSession(testEnv.home)).rejects.toThrow(
      /must be read-only.*HN_DISABLE_DSH_TAP.*\nUse a project directory/,
    );
  });

  it('includes every workspace if HNX_HOME is in the temp directory', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const { created } = await testEnv.openSession({ env: { TMPDIR: testEnv.home } });
    expect(created.modes.currentModeId).toBe('read-only');
  });

  it('fails to start if HNX_HOME is in a directory that the sandbox can always write', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    symlinkSync('/tmp', join(testEnv.home, 'link'));
    const HNX_HOME = join(testEnv.home, 'link', `hnx-never-made-${process.pid}`);
    await expect(testEnv.openSession({ env: { HNX_HOME } })).rejects.toThrow(
      /every command write in \/tmp. Set HNX_HOME/,
    );
    expect(existsSync(HNX_HOME)).toBe(false);
  });
});

describeDsh('plan mode', () => {
  it('is read-only, also for a subagent, until a command, an option or an approval exits it', async () => {
    const { client, id: sessionId, sendPrompt, testEnv, model } = await openDshSession({ shared: true });
    const fileExists = (name: string): boolean => existsSync(join(testEnv.project, name));
    const setMode = (modeId: string) => client.request('session/set_mode', { sessionId, modeId });
    client.onRequest = () => selectOption('0');
    const exitRoutes = {
      command: () => client.prompt(sessionId, '/plan off'),
      option: () =>
        client.request('session/set_config_option', { sessionId, configId: 'plan_mode', value: 'off' }),
      approval: () => sendPrompt([{ tool: 'exit_plan_mode', args: { plan: '# Plan' } }]),
    };
    for (const [name, exitPlanMode] of Object.entries(exitRoutes)) {
      await (name === 'command' ? client.prompt(sessionId, '/plan') : setMode('plan'));
      await sendPrompt(
        [createBashStep(`touch ${name}`)],
        [{ tool: 'write', args: { file_path: name, content: '' } }],
        [createSubagentCall(model.script([createBashStep(`touch ${name}`)]))],
      );
      expect(fileExists(name), name).toBe(false);
      await exitPlanMode();
      await sendPrompt([createBashStep(`touch ${name}`)]);
      expect(fileExists(name), name).toBe(true);
    }
  });

  it.skipIf(isRc8)('persists across a resume, and restores the previous preset on exit', async () => {
    const { client, id: sessionId, sendPrompt, testEnv, model } = await openDshSession({ shared: true });
    for (const modeId of ['danger-full-access', 'plan'])
      await client.request('session/set_mode', { sessionId, modeId });
    await sendPrompt(['Stored.']);
    await client.stop();
    await testEnv.closeSessions();
    const nextClient = testEnv.startAgent();
    await nextClient.initialize();
    await nextClient.request('session/resume', { sessionId, cwd: testEnv.project, mcpServers: [] });
    await nextClient.prompt(sessionId, model.script([createBashStep('touch ../early')]));
    await nextClient.prompt(sessionId, '/plan off');
    await nextClient.prompt(sessionId, model.script([createBashStep('touch ../late')]));
    expect(existsSync(join(testEnv.home, 'early'))).toBe(false);
    expect(existsSync(join(testEnv.home, 'late'))).toBe(true);
    expect(nextClient.getUpdates(sessionId, 'current_mode_update').at(-1).currentModeId).toBe(
      'danger-full-access',
    );
  });
});
