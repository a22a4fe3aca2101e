/** An idle session is unloaded from dsh, which must be transparent to its clients. */
import { describe, expect, it } from 'vitest';
import { createBashStep } from '../support/acp.js';
import { isRc8 } from '../support/dsh-session.js';
import { findProcesses } from '../support/leaks.js';
import { dsh } from '../support/real-dsh.js';
import { startDaemonEnvironment } from './support.js';

const variables = { HNX_DAEMON_IDLE_MS: '300' };

describe.skipIf(isRc8)('an idle session', () => {
  it('includes a turn from another process in the history that a later client loads', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, variables });
    const { client, id } = await testEnv.openSession();
    await client.prompt(id, testEnv.model.script(['One. ']));
    await expect.poll(async () => (await testEnv.getSession(id)).pid).toBeUndefined();
    const result = await testEnv.runCli(
      'run',
      '--no-daemon',
      '--resume',
      id,
      testEnv.model.script(['Two. ']),
    );
    expect(result.exitCode).toBe(0);
    await client.prompt(id, testEnv.model.script(['Three.']));
    const laterClient = testEnv.startPassiveClient();
    await laterClient.initialize();
    await testEnv.loadSession(laterClient, id);
    expect(laterClient.getText(id)).toBe('One. Two. Three.');
  });

  it('keeps a server that its command has started, until it is closed', async () => {
    const testEnv = await startDaemonEnvironment({ dsh, variables });
    const { client, id } = await testEnv.openSession();
    await client.request('session/set_mode', { sessionId: id, modeId: 'danger-full-access' });
    const startServerStep = createBashStep(
      'setsid sh -c "touch up; exec sleep 602" >/dev/null 2>&1 &\nuntil [ -e up ]; do :; done',
    );
    await client.prompt(id, testEnv.model.script([startServerStep], ['Up.']));
    const isServerRunning = () => findProcesses(testEnv).some(({ command }) => command === 'sleep 602');
    // The unloading of a session that became idle later proves that the timeout has elapsed.
    const laterSession = await testEnv.openSession();
    await expect.poll(async () => (await testEnv.getSession(laterSession.id)).pid).toBeUndefined();
    expect(isServerRunning()).toBe(true);
    await client.request('session/close', { sessionId: id });
    expect(isServerRunning()).toBe(false);
  });
});
