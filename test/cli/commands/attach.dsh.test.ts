import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createEscalatedBashStep } from '../../support/acp.js';
import { CTRL_C, CTRL_D, createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

/** Starts a detached turn in which the model sends `replies`. */
async function runDetached(...replies) {
  const cliFixture = await createCliFixture({ dsh, shared: true });
  cliFixture.useDaemon();
  const prompt = cliFixture.model.script(...replies);
  const { exitCode, stdout, stderr } = await cliFixture.runPiped(['run', '--detach', prompt]);
  expect(exitCode, stderr).toBe(0);
  const listSessions = async () => parseJsonLines((await cliFixture.runPiped(['sessions', '--json'])).stdout);
  return { cliFixture, prompt, listSessions, id: stdout.trim() };
}

describeDsh('detaching and attaching', () => {
  it('attaches to a streaming turn from a terminal and from pipes, with no missing or duplicate text', async () => {
    const pause = createGate();
    const { cliFixture, prompt, listSessions, id } = await runDetached([
      'One two ',
      { thought: 'hmm' },
      pause.wait,
      'three.',
    ]);
    expect(await listSessions()).toMatchObject([
      { sessionId: id, state: 'busy', detached: true, source: 'tap' },
    ]);
    const [piped, json] = [
      cliFixture.runPiped(['attach', id]),
      cliFixture.runPiped(['attach', '--json', id]),
    ];
    await expect.poll(() => piped.printed.stderr).toContain('hmm');
    await expect.poll(() => json.printed.stdout).toContain('hmm');
    const terminal = cliFixture.terminal(['attach', id.slice(0, 8)]);
    await terminal.waitForText(`› ${prompt}\n\nOne two`);
    pause.open();
    const matchWords = (text) => text.match(/One|two|three/g);
    expect(await piped).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/^One two \s*three\.\n$/),
    });
    const events = parseJsonLines((await json).stdout);
    expect(matchWords(events.map(({ type, text }) => (type === 'result' ? '' : text)).join(''))).toEqual([
      'One',
      'two',
      'three',
    ]);
    expect(events.findLast(({ type }) => type === 'turn_end').reason).toBe('end_turn');
    await terminal.enterLine(cliFixture.model.script(['Again.']));
    await terminal.waitForText(/Again\.\n\nsession .*\n\n›$/);
    expect(matchWords(terminal.text())).toEqual(['One', 'two', 'three']);
    terminal.type(CTRL_D);
    expect(await terminal.exited).toBe(0);
    expect(await listSessions()).toMatchObject([{ sessionId: id, state: 'idle' }]);
  });

  it('keeps a permission request open for a terminal while other clients attach and disconnect', async () => {
    const { cliFixture, id } = await runDetached(
      ['May I?', createEscalatedBashStep('touch ../allowed')],
      ['Ran.'],
    );
    const piped = cliFixture.runPiped(['attach', id]);
    await expect.poll(() => piped.printed.stderr).toContain('May I?\n');
    const interruptedTerminal = cliFixture.terminal(['attach', id]);
    await interruptedTerminal.waitForText(/May I\?.*touch \.\.\/allowed.*Allow\?$/s);
    interruptedTerminal.type(CTRL_C);
    expect(await interruptedTerminal.exited).toBe(130);
    await cliFixture.terminal(['attach', id]).enterLine('y', 'Allow?');
    expect(await piped).toMatchObject({ exitCode: 0, stdout: 'Ran.\n' });
    expect(existsSync(join(cliFixture.home, 'allowed'))).toBe(true);
  });

  it('cancels a detached turn with --cancel, and then resumes the session with --resume', async () => {
    const { cliFixture, id } = await runDetached(['Endless', createGate().wait]);
    await expect.poll(() => cliFixture.model.requests).toHaveLength(1);
    expect(await cliFixture.runPiped(['attach', '--cancel', id])).toMatchObject({ exitCode: 0, stdout: '' });
    expect((await cliFixture.runPiped(['attach', id])).exitCode).toBe(130);
    const resumed = await cliFixture.runPiped(['run', '--resume', id, cliFixture.model.script(['Next.'])]);
    expect(resumed).toMatchObject({ exitCode: 0, stdout: 'Next.\n' });
  });

  it("shows another client's turn, and preserves the draft input", async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    cliFixture.useDaemon();
    const senderTerminal = cliFixture.terminal(['chat', '--daemon']);
    await senderTerminal.waitForText(/›$/);
    const [{ sessionId }] = parseJsonLines((await cliFixture.runPiped(['sessions', '--json'])).stdout);
    const attachedTerminal = cliFixture.terminal(['attach', sessionId]);
    await attachedTerminal.waitForText(/exits\.\n\n›$/);
    attachedTerminal.type('half a tho');
    await attachedTerminal.waitForText(/half a tho$/);
    await senderTerminal.enterLine(cliFixture.model.script(['For both.']));
    await attachedTerminal.waitForText(/For both\.\n\n› half a tho$/);
    attachedTerminal.type(CTRL_C);
    await attachedTerminal.enterLine('/new');
    await attachedTerminal.waitForText(/── session .*\n\n›$/);
    await attachedTerminal.enterLine(cliFixture.model.script(['For one.']));
    await attachedTerminal.waitForText('For one.');
    expect(senderTerminal.text()).not.toContain('For one.');
  });

  it('detaches and attaches without the tap, and doctor reports the fallback source', async () => {
    const cliFixture = await createCliFixture({ dsh });
    cliFixture.useDaemon();
    const pause = createGate();
    const prompt = cliFixture.model.script([pause.wait, 'Late.']);
    const { stdout } = await cliFixture.runPiped(['run', '--detach', prompt], {
      env: { HN_DISABLE_DSH_TAP: '1' },
    });
    const piped = cliFixture.runPiped(['attach', stdout.trim()]);
    await expect.poll(() => piped.printed.stderr).toContain(prompt);
    pause.open();
    expect(await piped).toMatchObject({ exitCode: 0, stdout: 'Late.\n' });
    const checks = parseJsonLines(
      (await cliFixture.runPiped(['doctor', '--json', '--dsh', 'absent'])).stdout,
    );
    expect(checks.slice(-2)).toMatchObject([
      { check: 'daemon', status: 'ok', detail: expect.stringContaining('1 live session') },
      {
        check: 'session',
        detail: expect.stringMatching(
          `${stdout.trim()} uses the fallback source .*(tail|committed).*HN_DISABLE`,
        ),
      },
    ]);
  });
});
