import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, getToolCalls, selectOption } from '../../support/acp.js';
import {
  createPatchedCommand,
  createPluginRow,
  isRc8,
  NO_DAEMON,
  NO_TAP,
  openDshSession,
} from '../../support/dsh-session.js';
import { createGate, createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const createRootsRow = (additionalWritableRoots) => ({
  id: 'sandbox-policy',
  config: { mode: 'workspace-write', additionalWritableRoots },
});
const createWriteCall = (path, content) => ({ tool: 'write', args: { file_path: path, content } });

describeDsh('plan mode', () => {
  it('requires approval for a tool that the sandbox does not restrict', async () => {
    const {
      client,
      id: sessionId,
      sendPrompt,
      testEnv,
    } = await openDshSession({ rows: [createPluginRow('unsandboxed-tool')] });
    const path = join(testEnv.project, 'saved');
    const saveCall = { tool: 'save_file', args: { path } };
    const requests = [];
    client.onRequest = (_method, params) => {
      requests.push(params);
      return selectOption('reject-once');
    };
    await client.request('session/set_mode', { sessionId, modeId: 'plan' });
    await sendPrompt(
      [saveCall],
      [createBashStep('echo sandboxed')],
      [{ tool: 'glob', args: { pattern: '*' } }],
    );
    expect(existsSync(path)).toBe(false);
    expect(getToolCalls(client, sessionId).map(({ status }) => status)).toEqual([
      'failed',
      'completed',
      'completed',
    ]);
    expect(JSON.stringify(requests)).toMatch(/Plan mode is read-only, and the sandbox does not restrict/);

    await client.request('session/set_mode', { sessionId, modeId: 'workspace-write' });
    await sendPrompt([saveCall]);
    expect(existsSync(path)).toBe(true);
    expect(requests).toHaveLength(1);
  });

  it.skipIf(!isAtLeast('0.4'))('applies to a subagent whose parent has ended', async () => {
    const config = { provider: 'spawn', toolName: 'subagent', maxDepth: 2 };
    const {
      client,
      id: sessionId,
      sendPrompt,
      testEnv,
      model,
    } = await openDshSession({
      rows: [{ id: 'tool-subagent', config }],
    });
    async function writeFromGrandchild(name) {
      const parentEnded = createGate();
      const grandchildEnded = createGate();
      const createSubagentCall = (prompt) => ({
        tool: 'subagent',
        args: { name, description: name, prompt },
      });
      const grandchild = model.script(
        [parentEnded.wait, createWriteCall(`${name}-write`, '')],
        [createBashStep(`touch ${name}-bash`)],
        [grandchildEnded.open, 'Grandchild done.'],
      );
      const child = model.script([createSubagentCall(grandchild)], ['Child done.']);
      await sendPrompt(
        [createSubagentCall(child)],
        [{ tool: 'wait_agent', args: {} }],
        [parentEnded.open, grandchildEnded.wait, 'Done.'],
      );
      return {
        write: existsSync(join(testEnv.project, `${name}-write`)),
        bash: existsSync(join(testEnv.project, `${name}-bash`)),
      };
    }
    expect(await writeFromGrandchild('control')).toEqual({ write: true, bash: true });
    await client.request('session/set_mode', { sessionId, modeId: 'plan' });
    expect(await writeFromGrandchild('planning')).toEqual({ write: false, bash: false });
  });

  it.skipIf(isRc8)('rejects prompts without the tap', async () => {
    const { client, id: sessionId, testEnv, model } = await openDshSession({ shared: true });
    await client.prompt(sessionId, '/plan something');
    await client.stop();
    await testEnv.closeSessions();
    const clientWithoutTap = testEnv.startAgent(undefined, { ...NO_TAP, ...NO_DAEMON });
    await clientWithoutTap.initialize();
    await clientWithoutTap.request('session/resume', { sessionId, cwd: testEnv.project, mcpServers: [] });
    await expect(
      clientWithoutTap.prompt(sessionId, model.script([createBashStep('touch made')])),
    ).rejects.toThrow(/is in plan mode, which cannot be kept read-only without the tap \(HN_DISABLE_DSH_TAP/);
    expect(existsSync(join(testEnv.project, 'made'))).toBe(false);
  });
});

describeDsh('an additional writable root that contains HNX_HOME', () => {
  it.skipIf(!isAtLeast('0.4'))('is ignored, while the other roots stay writable', async () => {
    const { client, id, sendPrompt, testEnv } = await openDshSession({
      rows({ home }) {
        mkdirSync(join(home, 'cache'));
        return [createRootsRow([home, join(home, 'cache')])];
      },
    });
    await sendPrompt(
      [createBashStep(`touch ${testEnv.runDir}/by-command; touch ${testEnv.home}/cache/made made`)],
      [createWriteCall(join(testEnv.runDir, 'by-tool'), '')],
    );
    const paths = ['.hnx/run/by-command', '.hnx/run/by-tool', 'cache/made', 'project/made'];
    expect(paths.filter((path) => existsSync(join(testEnv.home, path)))).toEqual([
      'cache/made',
      'project/made',
    ]);
    expect(client.getText(id).match(/additional writable root \S+ is ignored/g)).toHaveLength(1);
  });

  it.skipIf(!isAtLeast('0.4'))('prevents a session from opening without the tap', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const command = createPatchedCommand(testEnv, [createRootsRow([testEnv.home])]);
    await expect(testEnv.openSession({ command, env: NO_TAP })).rejects.toThrow(
      `additionalWritableRoots has ${testEnv.home}, which may let commands write in`,
    );
  });
});

describeDsh('a dsh that lacks the service for a feature', () => {
  it.skipIf(!isAtLeast('0.2'))('does not advertise the feature, and stays restrictive', async () => {
    const {
      client,
      id: sessionId,
      initialized,
      created,
      sendPrompt,
      testEnv,
    } = await openDshSession({
      rows: [createPluginRow('unguardable-policy'), createPluginRow('no-rename-service')],
    });
    expect(initialized.agentCapabilities.sessionCapabilities).toHaveProperty('delete');
    expect(initialized.agentCapabilities.sessionCapabilities).not.toHaveProperty('title');
    expect(created.modes.availableModes.map(({ id }) => id)).not.toContain('plan');
    await expect(client.request('session/set_mode', { sessionId, modeId: 'plan' })).rejects.toThrow(
      /unknown mode "plan"/,
    );

    // dsh's own command still enters plan mode.
    client.onRequest = () => selectOption('reject-once');
    await client.prompt(sessionId, '/plan');
    await sendPrompt([createBashStep('touch made')], [createWriteCall('made', '')]);
    expect(existsSync(join(testEnv.project, 'made'))).toBe(false);
  });

  it.skipIf(!isAtLeast('0.2'))('changes no file in a rewind whose fork fails', async () => {
    const { client, id, sendPrompt, testEnv } = await openDshSession({
      rows: [createPluginRow('failing-fork')],
    });
    await sendPrompt(['First.']);
    await sendPrompt([createWriteCall('a.txt', 'by the agent')]);
    await expect(client.prompt(id, '/rewind 2')).rejects.toThrow(/forks are broken/);
    expect(readFileSync(join(testEnv.project, 'a.txt'), 'utf8')).toBe('by the agent');
    const { sessions } = await client.request('session/list', {});
    expect(sessions.map(({ sessionId }) => sessionId)).toEqual([id]);
  });
});
