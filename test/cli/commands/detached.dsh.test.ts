import { expect, it } from 'vitest';
import { createEscalatedBashStep } from '../../support/acp.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { createGate } from '../../support/environment.js';
import { findProcesses } from '../../support/leaks.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

async function runDetached(cliFixture, ...replies) {
  cliFixture.useDaemon();
  const prompt = cliFixture.model.script(...replies);
  const id = (await cliFixture.runPiped(['run', '--detach', prompt])).stdout.trim();
  const getState = async () =>
    parseJsonLines((await cliFixture.runPiped(['sessions', '--json'])).stdout).find(
      ({ sessionId }) => sessionId === id,
    )?.state;
  return { id, prompt, getState };
}

describeDsh('detached jobs', () => {
  it("waits for the answer, returns the turn's exit code if the daemon stops, and reads the answer afterwards", async () => {
    const cliFixture = await createCliFixture({ dsh });
    const pause = createGate();
    const { id, getState } = await runDetached(cliFixture, ['Forty', pause.wait, '-two.']);
    const waiting = cliFixture.runPiped(['wait', id.slice(0, 8)]);
    expect(await getState()).toBe('busy');
    expect((await cliFixture.runPiped(['wait', id, '--timeout', '0.5'])).exitCode).toBe(124);
    pause.open();
    const expectedResult = { exitCode: 0, stdout: 'Forty-two.\n' };
    expect(await waiting).toMatchObject(expectedResult);
    expect(await cliFixture.runPiped(['wait', id])).toMatchObject(expectedResult);

    const { id: blockedId } = await runDetached(cliFixture, ['May I?', createEscalatedBashStep('true')]);
    const blockedWait = cliFixture.runPiped(['wait', blockedId]);
    await expect.poll(() => blockedWait.printed.stderr).toContain(`hnx-tap attach ${blockedId}`);
    await cliFixture.runPiped(['daemon', 'stop']);
    expect((await blockedWait).exitCode).toBe(130);

    expect(await cliFixture.runPiped(['wait', id])).toMatchObject(expectedResult);
    expect(await getState()).toBe('stored');
  });

  it('shows the failure of a live or stored session without booting dsh', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const { id, prompt, getState } = await runDetached(
      cliFixture,
      ['Looking.', { tool: 'glob', args: { pattern: '*' } }],
      { status: 401 },
    );
    for (const phase of ['live', 'stored']) {
      const cause = expect.stringContaining('rejected the API key');
      const { exitCode, stderr } = await cliFixture.runPiped(['wait', id]);
      expect(exitCode, phase).toBe(1);
      expect(stderr.match(/rejected the API key/g), phase).toHaveLength(1);
      expect(stderr.match(/Replace the key/g), phase).toHaveLength(1);
      expect(await getState(), phase).toBe('failed');
      const env = { HN_ACP_COMMAND_DEEPSEEK: 'no-such-dsh' };
      const showResult = await cliFixture.runPiped(['show', id], { env });
      expect(showResult).toMatchObject({ exitCode: 0, stderr: '' });
      expect(showResult.stdout).toMatch(
        new RegExp(`› ${prompt}\\s+Looking\\..*✓ glob \\*.*✗ .*rejected the API key`, 'is'),
      );
      expect(
        parseJsonLines((await cliFixture.runPiped(['show', '--json', id], { env })).stdout),
      ).toContainEqual({
        type: 'error',
        message: cause,
      });
      await cliFixture.runPiped(['daemon', 'stop']);
    }
    await expect.poll(() => findProcesses(cliFixture)).toEqual([]);
  });

  it('reports a pending approval, and closes the session with `close`', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { id, getState } = await runDetached(cliFixture, ['May I?', createEscalatedBashStep('true')]);
    await expect.poll(getState).toBe('waiting');
    expect((await cliFixture.runPiped(['show', id])).stdout).toMatch(/^Waiting for: .*true$/m);
    const waiting = cliFixture.runPiped(['wait', id]);
    await expect.poll(() => waiting.printed.stderr).toContain(`hnx-tap attach ${id}`);
    expect((await cliFixture.runPiped(['close', id])).exitCode).toBe(0);
    expect(await waiting).toMatchObject({ exitCode: 130, stdout: 'May I?\n' });
    expect(await getState()).toBe('stored');
    for (const args of [
      ['close', id],
      ['wait', 'nothing'],
      ['show', 'nothing'],
    ])
      expect(await cliFixture.runPiped(args)).toMatchObject({
        exitCode: 2,
        stderr: expect.stringContaining('no session'),
      });
  });
});
