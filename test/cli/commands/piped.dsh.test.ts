import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep } from '../../support/acp.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

async function createStoredSession() {
  const cliFixture = await createCliFixture({ dsh, shared: true });
  cliFixture.model.fallback = ['Noted.'];
  const [{ sessionId }] = parseJsonLines(
    (await cliFixture.runPiped(['run', '--json', 'Remember the pelican'])).stdout,
  );
  return { cliFixture, sessionId };
}

describeDsh('the terminal commands, piped', () => {
  it('writes only the final answer to stdout, earlier messages to stderr, and never a discarded attempt', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const [thoughtGate, answerGate] = [createGate(), createGate()];
    const prompt = cliFixture.model.script(
      ['Discarded', { thought: 'hmm' }, thoughtGate.wait, { end: 'cut' }],
      ['First.', createBashStep('echo from-the-tool')],
      [answerGate.wait, 'Second \x1b[1m.'],
    );
    const child = cliFixture.runPiped(['run', prompt]);
    await expect.poll(() => child.printed.stderr).toContain('┊ hmm');
    thoughtGate.open();
    await expect.poll(() => child.printed.stderr).toContain('First.\n');
    answerGate.open();
    expect(await child).toMatchObject({ exitCode: 0, stdout: 'Second ␛[1m.\n' });
    expect(child.printed.stderr).toContain('✓ $ echo from-the-tool\n  from-the-tool\n');
  });

  it('returns distinct exit codes for a token limit, a rejected call and a failed turn', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const runScript = (...replies) => cliFixture.runPiped(['run', cliFixture.model.script(...replies)]);
    expect(await runScript(['Cut', { end: 'length' }])).toMatchObject({ exitCode: 3, stdout: 'Cut\n' });
    expect(await runScript([createEscalatedBashStep('touch ../out')], ['No.'])).toMatchObject({
      exitCode: 4,
      stdout: 'No.\n',
    });
    expect(existsSync(join(cliFixture.home, 'out'))).toBe(false);
    const failed = await runScript(['Half', { end: 'cut' }], { status: 401 });
    expect(failed).toMatchObject({
      exitCode: 1,
      stdout: '',
      stderr: expect.stringContaining('rejected the API key'),
    });
  });

  it('prints no uncommitted text, and one error, when dsh is killed while streaming', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const child = cliFixture.runPiped([
      'run',
      cliFixture.model.script(['Unkept', { thought: 'hmm' }, createGate().wait]),
    ]);
    await expect.poll(() => child.printed.stderr).toContain('hmm');
    process.kill(await cliFixture.getDshPid(), 'SIGKILL');
    const { exitCode, stdout, stderr } = await child;
    expect(exitCode).toBe(1);
    expect(stdout).toBe('');
    expect(stderr.match(/hnx-tap: .*/g)).toEqual(['hnx-tap: dsh was terminated by SIGKILL.']);
  });

  it('lists a stored session without booting dsh', async () => {
    const { cliFixture, sessionId } = await createStoredSession();
    const env = { HN_ACP_COMMAND_DEEPSEEK: 'absent' };
    const listed = parseJsonLines((await cliFixture.runPiped(['sessions', '--json'], { env })).stdout);
    expect(listed).toMatchObject([{ sessionId, cwd: cliFixture.project, state: 'stored' }]);
    expect((await cliFixture.runPiped(['sessions'])).stdout).toMatch(`~/project\n  ${sessionId}  stored`);
    expect((await cliFixture.runPiped(['sessions', '--cwd', '..'])).stdout).toBe('');
  });

  it.runIf(isRc8)('rejects --resume, --model and --effort on a dsh that does not support them', async () => {
    const { cliFixture, sessionId } = await createStoredSession();
    expect(
      await cliFixture.runPiped(['run', '--resume', sessionId.slice(0, 8), 'x'], { cwd: cliFixture.home }),
    ).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('cannot resume a session'),
    });
    expect(
      await cliFixture.runPiped(['run', 'x', '--model', 'deepseek-v4-pro', '--effort', 'max']),
    ).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('no choice of model'),
    });
  });

  it.skipIf(isRc8)('resumes a stored session from another directory', async () => {
    const { cliFixture, sessionId } = await createStoredSession();
    cliFixture.model.fallback = ['A pelican.'];
    const resumed = await cliFixture.runPiped(['run', '--resume', sessionId.slice(0, 8), 'What was it?'], {
      cwd: cliFixture.home,
    });
    expect(resumed).toMatchObject({ exitCode: 0, stdout: 'A pelican.\n' });
    expect(JSON.stringify(cliFixture.model.requests.at(-1).messages)).toContain('Remember the pelican');
    await cliFixture
      .terminal(['chat', '--continue'])
      .waitForText(/^› Remember the pelican\n\nNoted\.\n\n› What was it\?\n\nA pelican\./);
    const unknown = await cliFixture.runPiped(['run', '--resume', 'nope', 'x']);
    expect(unknown).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('cannot resume nope') });
  });

  it.skipIf(isRc8)('sends --model and --effort, and rejects an unknown model', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    await cliFixture.runPiped(['run', 'x', '--model', 'deepseek-v4-pro', '--effort', 'max']);
    const [{ messages, tools, ...settings }] = cliFixture.model.requests;
    expect(settings.model).toBe('deepseek-v4-pro');
    expect(JSON.stringify(settings)).toMatch(/effort":"max"/);
    const unknown = await cliFixture.runPiped(['run', 'x', '--model', 'gpt']);
    expect(unknown).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/Choose from: .*deepseek-v4-pro/),
    });
    expect(cliFixture.model.requests).toHaveLength(1);
  });

  it('passes every check of doctor without a request to the model or a new session', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const { exitCode, stdout } = await cliFixture.runPiped(['doctor', '--json']);
    const checks = parseJsonLines(stdout);
    const isUntestedWarning = ({ detail }) => detail.includes('newer than the tested versions');
    expect(checks.filter((check) => check.status !== 'ok' && !isUntestedWarning(check))).toEqual([]);
    expect(checks.find(({ check }) => check === 'dsh').detail).toMatch(/^0\.\d+\.\d+/);
    expect(exitCode).toBe(0);
    expect(checks).toHaveLength(8);
    expect(cliFixture.model.requests).toEqual([]);
    expect(existsSync(join(cliFixture.dshHome, 'sessions'))).toBe(false);
  });
});
