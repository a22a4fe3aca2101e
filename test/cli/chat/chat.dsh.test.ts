import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep } from '../../support/acp.js';
import { CTRL_D, createCliFixture } from '../../support/cli-fixture.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const MAGENTA = 5;
const createAnswerPattern = (text) => new RegExp(`${text}\n\nsession .*\n\n›$`);

describeDsh('chat', () => {
  it('shows a diff while a request is pending, and asks for confirmation before it undoes a command', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const terminal = cliFixture.terminal(['chat']);
    await terminal.enterLine(
      cliFixture.model.script(
        [createBashStep('echo text > made')],
        [createEscalatedBashStep('true')],
        ['Done.'],
      ),
    );
    await terminal.waitForText(/Allow\? ?$/);
    await terminal.enterLine('/diff', 'Allow?');
    await terminal.waitForText(/Unconfirmed.*created made.*\+text.*Allow\? ?$/s);
    await terminal.enterLine('n', 'Allow?');
    await terminal.waitForText(createAnswerPattern('Done.'));
    await terminal.enterLine('/undo');
    await terminal.waitForText(/deletes: made\n│ - text\n.*▸ 2\. No\n.*Restore these too\? ?$/s);
    await terminal.enterLine('y', 'Restore these too?');
    await terminal.waitForText(/Undone.*deleted made/s);
  });

  it('streams Markdown, steers, queues, attaches a file and shows an expanded tool call', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    writeFileSync(join(cliFixture.project, 'notes.txt'), 'the hidden word');
    const pause = createGate();
    const terminal = cliFixture.terminal(['chat']);
    const firstReply = ['**Bold** and\n```js\nconst ha', pause.wait, 'lf = 1;\n```', createBashStep('seq 9')];
    await terminal.enterLine(cliFixture.model.script(firstReply, ['Steered.']));
    await terminal.waitForText('Bold and\n```js\nconst ha\n');
    expect(terminal.findCell('Bold').isBold()).toBeGreaterThan(0);
    expect(terminal.findCell('const').getFgColor()).toBe(MAGENTA);
    await terminal.enterLine('go left');
    await terminal.waitForText(/› go left\n. Writing/);
    terminal.type(`@notes.txt, ${cliFixture.model.script(['Queued one.'])}\t`);
    await terminal.waitForText('Queued: @notes.txt');
    pause.open();
    await terminal.waitForText(createAnswerPattern('Queued one.'));
    expect(terminal.text()).toMatch(
      /const half = 1;\n```\n\n› go left\n.*5 more lines.*Steered\..*Attached notes\.txt/s,
    );
    const sent = cliFixture.model.requests.map((request) =>
      JSON.stringify(request).match(/go left|hidden word/g),
    );
    expect(sent).toEqual([null, ['go left'], ['go left', 'hidden word']]);
    terminal.type('\x0f');
    await terminal.waitForText(/\$ seq 9(\n {2}\d){9}\n/);
    await terminal.enterLine('/show');
    await terminal.waitForText(/▸ +1 {2}\$ seq 9\nfilter:$/);
  });

  it.runIf(isAtLeast('0.2'))(
    "shows a command's full output, although dsh's result has only the tail",
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      const terminal = cliFixture.terminal(['chat']);
      await terminal.enterLine(
        cliFixture.model.script([createBashStep('echo first-$((6*7)); seq 30000')], ['Counted.']),
      );
      await terminal.waitForText(createAnswerPattern('Counted.'));
      terminal.raw = '';
      await terminal.enterLine('/show 1');
      await expect.poll(() => terminal.raw).toMatch(/first-42.*\s15000\s.*\s30000\s/s);
    },
  );

  it.skipIf(dsh.version === 'rc8')(
    'starts a new session, and resumes earlier ones through the pickers',
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      const terminal = cliFixture.terminal(['chat', '--mode', 'read-only']);
      const getLastRequest = () => JSON.stringify(cliFixture.model.requests.at(-1));
      await terminal.enterLine(cliFixture.model.script(['Apples.']));
      await terminal.waitForText(createAnswerPattern('Apples.'));
      await terminal.enterLine('/resume nothing');
      await terminal.waitForText('there is no session "nothing"');
      await terminal.enterLine('/new');
      await terminal.waitForText(/── session .*\n\n›$/);
      await terminal.enterLine('/mode');
      await terminal.waitForText('read-only (current)');
      await terminal.enterLine(cliFixture.model.script(['Pears.']));
      await terminal.waitForText(createAnswerPattern('Pears.'));
      expect(getLastRequest()).not.toContain('Apples');
      await terminal.enterLine('/resume');
      await terminal.waitForText(/1 of 1 .*\n▸ +(now|\S+ ago) {2}\S.*\nfilter:$/);
      terminal.type('\r');
      await terminal.waitForText(/Pears.*── session .*Apples\.\n\n›$/s);
      await terminal.enterLine(cliFixture.model.script(['Plums.']));
      await terminal.waitForText(createAnswerPattern('Plums.'));
      expect(getLastRequest().match(/Apples|Pears/g)).toEqual(['Apples']);
      terminal.type(CTRL_D);
      expect(await terminal.exited).toBe(0);

      const secondTerminal = cliFixture.terminal(['chat', '--resume']);
      await secondTerminal.waitForText('1 of 2');
      secondTerminal.type('\x1b[B\r');
      await secondTerminal.waitForText(/Pears\..*›$/s);
      await secondTerminal.enterLine('/fork');
      await secondTerminal.waitForText(/--resume\s+([\w-]+).*── session \1 .*Pears\.\n\n›$/s);
      await secondTerminal.enterLine('/rewind 1 conversation');
      await secondTerminal.waitForText(
        /Pears\.\n\n› \/rewind.*--resume\s+([\w-]+).*── session \1 [^\n]*\n\n›$/s,
      );
      expect(await cliFixture.runPiped(['chat', '--resume'])).toMatchObject({
        exitCode: 2,
        stderr: expect.stringContaining('needs an id'),
      });
    },
  );
});
