import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, it } from 'vitest';
import { createFixtureEnv } from '../../fixtures/agent/command.js';
import { getDaemonStatus } from '../../src/daemon/connect.js';
import { TREE_VARIABLE } from '../../src/os/process-tree.js';
import { createCliFixture } from '../support/cli-fixture.js';
import { findProcesses } from '../support/leaks.js';

/** Starts a daemon with a reconnect grace period of one hour. */
async function startDaemon(env = {}) {
  const cliFixture = await createCliFixture();
  cliFixture.useDaemon();
  await cliFixture.runPiped(['daemon', 'start'], { env: { HNX_DAEMON_GRACE_MS: '3600000', ...env } });
  const listSessions = async () => (await getDaemonStatus(cliFixture.env)).sessions;
  const openEditorSession = () => cliFixture.openSession({ env: createFixtureEnv() });
  const runDetached = async (prompt) =>
    (await cliFixture.runPiped(['run', '--detach', prompt])).stdout.trim();
  return { cliFixture, listSessions, openEditorSession, runDetached };
}

describe('sharing the daemon', () => {
  it('closes the session when `run` exits, as without the daemon', async () => {
    const { cliFixture, listSessions } = await startDaemon();
    expect(await cliFixture.runPiped(['run', 'hi'])).toMatchObject({ exitCode: 0, stdout: 'hi\n' });
    expect(await listSessions()).toEqual([]);
  });

  it('warns that a live session keeps its own environment', async () => {
    const { cliFixture, runDetached, listSessions } = await startDaemon();
    const id = await runDetached('hi');
    await expect.poll(listSessions).toMatchObject([{ busy: false }]);
    expect((await cliFixture.runPiped(['run', '-r', id, 'a'])).stderr).not.toContain(
      'keeps the working directory',
    );
    expect((await cliFixture.runPiped(['run', '-r', id, 'b'], { env: { NEW: '1' } })).stderr).toContain(
      'keeps the working directory',
    );
  });

  it('shows the pending permission request in a chat that resumes with --detach', async () => {
    const { cliFixture, runDetached } = await startDaemon();
    const terminal = cliFixture.terminal(['chat', '--detach', '--resume', await runDetached('permission')]);
    await terminal.waitForText('the fixture asks');
    await terminal.enterLine('y', 'Allow?');
    await terminal.waitForText(/^allowed$/m);
  });

  it('lets another client prompt in an editor’s session, and cancel its turn', async () => {
    const { cliFixture, openEditorSession, listSessions } = await startDaemon();
    const { client, id } = await openEditorSession();
    expect(await cliFixture.runPiped(['run', '-r', id, 'hi'])).toMatchObject({ exitCode: 0, stdout: 'hi\n' });
    await expect.poll(() => client.getText(id, 'user_message_chunk')).toBe('hi');
    await expect.poll(() => client.getText(id)).toBe('hi');
    const turn = client.prompt(id, 'count 100000 10');
    await expect.poll(listSessions).toMatchObject([{ busy: true, detached: false }]);
    expect((await cliFixture.runPiped(['attach', '--cancel', id])).exitCode).toBe(0);
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
  });

  it('closes a session that its editor has closed once the last subscriber disconnects', async () => {
    const { cliFixture, openEditorSession, listSessions } = await startDaemon();
    const { client, id } = await openEditorSession();
    const turn = client.prompt(id, 'count 100000 10');
    const attached = cliFixture.runPiped(['attach', id]);
    await expect.poll(listSessions).toMatchObject([{ clients: 2 }]);
    await client.request('session/close', { sessionId: id });
    attached.kill();
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    await expect.poll(listSessions).toEqual([]);
  });

  it.skipIf(process.platform === 'win32')(
    'writes a trace to a FIFO from the client, without blocking the daemon',
    async () => {
      const { cliFixture } = await startDaemon();
      const fifo = join(cliFixture.home, 'fifo');
      await execa('mkfifo', [fifo]);
      const run = cliFixture.runPiped(['run', '--trace', fifo, 'hi']);
      expect((await cliFixture.runPiped(['run', 'others go on'])).stdout).toBe('others go on\n');
      expect((await execa('cat', [fifo])).stdout).toContain('"stream":"tap"');
      expect((await run).exitCode).toBe(0);
    },
  );

  it('does not count the daemon as a descendant of the channel that started it', async () => {
    const { cliFixture } = await startDaemon({ [TREE_VARIABLE]: '1-abcdef' });
    const { pid } = await getDaemonStatus(cliFixture.env);
    expect(findProcesses(cliFixture).find((row) => row.pid === pid).environment).not.toContain(TREE_VARIABLE);
  });
});
