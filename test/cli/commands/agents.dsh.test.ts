import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep } from '../../support/acp.js';
import { CTRL_D, createCliFixture } from '../../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const ESCAPE = '\x1b';
const LIST_PATTERN = /q quit$/;

async function openDashboard() {
  const cliFixture = await createCliFixture({ dsh, shared: true });
  cliFixture.useDaemon();
  const terminal = cliFixture.terminal(['agents']);
  const titles = [];
  terminal.emulator.onTitleChange((title) => titles.push(title));
  await terminal.waitForText(LIST_PATTERN);
  /** Other tests leave sessions in the shared home. */
  async function selectRow(text) {
    await terminal.waitForText(LIST_PATTERN);
    terminal.type('/');
    await terminal.enterLine(text, 'Filter:');
    await terminal.waitForText(/\n▸ .*\n.*\n.*q quit$/);
  }
  return { cliFixture, terminal, titles, selectRow };
}

describeDsh('hnx-tap agents', () => {
  it.skipIf(!isAtLeast('0.2'))(
    'answers only the request on the screen, and leaves it open on Esc',
    async () => {
      const { cliFixture, terminal, titles, selectRow } = await openDashboard();
      const prompt = cliFixture.model.script(
        [createEscalatedBashStep('touch first')],
        [createEscalatedBashStep('touch second')],
        ['Done.'],
      );
      const id = (await cliFixture.runPiped(['run', '--detach', prompt])).stdout.trim();
      await selectRow(id);
      await terminal.waitForText(/▸ .*waiting.*touch first/);
      expect(terminal.raw).toContain('\x1b]9;hnx-tap: Waiting for you: ');
      expect(titles.at(-1)).toMatch(/^hnx-tap: 1 waiting/);
      const { stdout, stderr } = await cliFixture.runPiped(['agents']);
      expect(stdout).toMatch(new RegExp(`^ID +STATE.*\\n${id.slice(0, 8)} +waiting.*touch first`));
      expect(stdout + stderr).not.toContain(ESCAPE);

      terminal.type('\r');
      await terminal.waitForText(/Esc returns.*\nAllow\?$/);
      terminal.type(ESCAPE);
      await terminal.waitForText(/still open\..*▸ .*waiting.*touch first.*q quit$/s);

      terminal.type('\r');
      await terminal.waitForText(/Allow\?$/);
      const otherClient = cliFixture.terminal(['attach', id]);
      await otherClient.enterLine('y', 'Allow?');
      await terminal.waitForText(/another client has answered.*▸ .*waiting.*touch second.*q quit$/s);
      await otherClient.waitForText(/touch second.*Allow\?$/s);
      expect(otherClient.raw).toContain('\x1b]2;hnx-tap: waiting · ');
      expect(otherClient.raw).toContain('\x1b]9;hnx-tap: Waiting for you: ');
      expect(existsSync(join(cliFixture.project, 'second'))).toBe(false);

      terminal.type('\r');
      await terminal.enterLine('y', 'Allow?');
      await terminal.waitForText(/▸ .*idle/);
      expect(existsSync(join(cliFixture.project, 'second'))).toBe(true);

      terminal.type('p');
      await terminal.enterLine(cliFixture.model.script(['Follow-up.']), '):');
      await otherClient.waitForText('Follow-up.');
      await terminal.waitForText(LIST_PATTERN);
      terminal.type('o');
      await terminal.waitForText(/Follow-up\..*›$/s);
      terminal.type(CTRL_D);
      await terminal.waitForText(LIST_PATTERN);
      terminal.type('q');
      expect(await terminal.exited).toBe(0);
      expect(terminal.raw.endsWith('\x1b[23;0t')).toBe(true);
      expect(terminal.raw.split('\x1b[22;0t').length).toBe(terminal.raw.split('\x1b[23;0t').length);
    },
  );

  it.skipIf(!isAtLeast('0.2'))(
    'starts a task, shows its diff, and asks before apply and discard',
    async () => {
      const { cliFixture, terminal, selectRow } = await openDashboard();
      const { project, env } = cliFixture;
      const path = join(project, 'notes.txt');
      writeFileSync(path, 'one\n');
      const runGit = (...args) =>
        execa('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], {
          cwd: project,
          env,
        });
      await runGit('init');
      await runGit('add', '.');
      await runGit('commit', '-m', 'Add notes');
      terminal.type('n');
      await terminal.enterLine(
        cliFixture.model.script([createBashStep('echo two >> notes.txt')], ['Done.']),
        ':',
      );
      await terminal.enterLine('笔记', '(optional):');
      await selectRow('笔记');
      await terminal.waitForText(/▸ .*idle +笔记.*\+1 -0/);
      terminal.type('d');
      await terminal.waitForText(/\n\+two\n.*q returns$/);
      terminal.type('q');
      await terminal.waitForText(LIST_PATTERN);
      appendFileSync(join(project, '.agents/worktrees/笔记/notes.txt'), 'three\n');
      for (const [answer, expectedText] of [
        ['n', 'one\n'],
        ['y', 'one\ntwo\nthree\n'],
      ]) {
        terminal.type('a');
        await terminal.waitForText(/changed since you viewed its diff\.\n.*\[y\/N\]$/);
        terminal.type(`${answer}\r`);
        await terminal.waitForText(LIST_PATTERN);
        expect(readFileSync(path, 'utf8')).toBe(expectedText);
      }
      terminal.type('x');
      await terminal.enterLine('y', '[y/N]');
      await terminal.waitForText(/No (session matches|live session).*q quit$/s);
      expect(existsSync(join(project, '.agents/worktrees/笔记'))).toBe(false);
    },
  );
});
