import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep } from '../../support/acp.js';
import { CTRL_C, createCliFixture } from '../../support/cli-fixture.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const [RED, GREEN] = [1, 2];

describeDsh('the terminal, in a pty', () => {
  it('shows a spinner, dim thoughts, live text, tools, a colored diff, the plan and the summary line', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    writeFileSync(join(cliFixture.project, 'notes.txt'), 'alpha\nbeta\n');
    const [thoughtGate, textGate] = [createGate(), createGate()];
    const prompt = cliFixture.model.script(
      [
        thoughtGate.wait,
        { thought: 'Pondering.' },
        'Look',
        textGate.wait,
        { pauseMs: 60 },
        'ing.',
        { tool: 'read', args: { file_path: 'notes.txt' } },
      ],
      [{ tool: 'edit', args: { file_path: 'notes.txt', old_string: 'beta', new_string: 'BETA' } }],
      [{ tool: 'todo_write', args: { todos: [{ content: 'Edit the notes', status: 'completed' }] } }],
      [createBashStep('seq 6; exit 3')],
      ['Done.'],
    );
    const terminal = cliFixture.terminal(['run', prompt]);
    await terminal.waitForText(/^. Waiting for the model [\d.]+s$/);
    thoughtGate.open();
    await terminal.waitForText(/^Pondering\.\n\nLook$/);
    textGate.open();
    expect(await terminal.exited).toBe(0);
    expect(terminal.text().split('\n')).toEqual([
      ...['Pondering.', '', 'Looking.', '', '✓ Read notes.txt'],
      ...['✓ Edit notes.txt', '    alpha', '  - beta', '  + BETA', 'Plan', '  ✓ Edit the notes'],
      ...['✗ $ seq 6; exit 3 (exit 3)', '  1', '  2', '  3', '  4', '  … 2 more lines', '', 'Done.', ''],
      expect.stringMatching(
        /^session \S+ · first token \S+ · \d+ tokens\/s · \d+ tokens in, \d+ out · source tap$/,
      ),
    ]);
    expect(terminal.findCell('Pondering').isDim()).toBeTruthy();
    expect(terminal.findCell('Looking').isDim()).toBeFalsy();
    expect(terminal.findCell('- beta').getFgColor()).toBe(RED);
    expect(terminal.findCell('+ BETA').getFgColor()).toBe(GREEN);
  });

  it('marks a discarded attempt, and escapes control sequences across chunk boundaries', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const [retryGate, escapeGate] = [createGate(), createGate()];
    const prompt = cliFixture.model.script(
      ['A false start', retryGate.wait, { end: 'cut' }],
      [
        { thought: '\x1b]0;owned\x07' },
        'Kept \x1b',
        escapeGate.wait,
        '[2J\x9b',
        '2J\bend',
        createBashStep("printf '\\033]0;owned\\007\\033[31mred\\033c'"),
      ],
      ['Done.'],
    );
    const terminal = cliFixture.terminal(['run', prompt]);
    const titles = [];
    terminal.emulator.onTitleChange((title) => titles.push(title));
    await terminal.waitForText('A false start');
    retryGate.open();
    await terminal.waitForText('Kept ␛');
    escapeGate.open();
    expect(await terminal.exited).toBe(0);
    expect(terminal.text()).toMatch(
      /^A false start\n\n✗ Discarded, from "A false start" to here.*\nRetry 1 /,
    );
    expect(terminal.text()).toContain('␛]0;owned␇\n\nKept ␛[2J<U+009B>2J␈end\n');
    expect(terminal.findCell('red').isFgDefault()).toBe(true);
    expect(titles).toEqual([]);
  });

  it('shows the full command for approval, and cancels the turn on Ctrl-C at the request', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const lines = [
      ...Array.from({ length: 60 }, (_, index) => `: line ${index}`),
      `: ${'x'.repeat(300)}`,
      'touch ../allowed',
    ];
    const terminal = cliFixture.terminal(['chat']);
    await terminal.enterLine(
      cliFixture.model.script([createEscalatedBashStep(`${lines.join('\n')} # \r\u202e`)], ['Ran.']),
    );
    await terminal.waitForText(/Allow\?$/);
    expect(terminal.text().replaceAll('\n┆ ', '')).toContain(
      `${lines.map((line) => `│   ${line}`).join('\n')} # ␍<U+202E>\n`,
    );
    expect(existsSync(join(cliFixture.home, 'allowed'))).toBe(false);
    await terminal.enterLine('y', 'Allow?');
    await terminal.waitForText(/Ran\.\n\nsession /);
    await terminal.enterLine(cliFixture.model.script([createEscalatedBashStep('touch ../cancelled')]));
    await terminal.waitForText(/cancelled.*Allow\?$/s);
    terminal.type(CTRL_C);
    await terminal.waitForText(/Cancelled\.\nsession .*\n\n›$/);
    expect(existsSync(join(cliFixture.home, 'allowed'))).toBe(true);
    expect(existsSync(join(cliFixture.home, 'cancelled'))).toBe(false);
  });

  it("runs dsh's commands, and accepts a plan review as text or as an option number", async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const createReviewReply = (plan) => [{ tool: 'exit_plan_mode', args: { plan } }];
    const terminal = cliFixture.terminal(['chat', '--mode', 'plan']);
    await terminal.enterLine(
      cliFixture.model.script(createReviewReply('# First plan'), createReviewReply('# Second plan'), [
        'Going.',
      ]),
    );
    await terminal.enterLine('make it shorter', 'what should change:');
    await terminal.waitForText('│ # Second plan');
    expect(JSON.stringify(cliFixture.model.requests.at(-1))).toContain('make it shorter');
    await terminal.enterLine('7', 'what should change:');
    await terminal.waitForText('Enter a number from 1 to 2');
    await terminal.enterLine('1', 'what should change:');
    await terminal.waitForText(/Going\.\n\nsession /);
    await terminal.enterLine('/permission read-only');
    await terminal.waitForText(/preset read-only\n\nsession /);
    await terminal.enterLine('/mode');
    await terminal.waitForText('read-only (current)');
    expect(cliFixture.model.requests).toHaveLength(3);
  });

  it("accepts multiple choices for a question, and shows a subagent's tools", async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const options = ['Tea', 'Milk', 'Soup'].map((label) => ({ label }));
    const questions = [{ id: 'q', question: 'Which?', options, multi_select: true }];
    const child = {
      description: 'Helper',
      prompt: cliFixture.model.script([createBashStep('echo child')], ['Ran.']),
      run_in_background: false,
    };
    const prompt = cliFixture.model.script(
      [{ tool: 'ask_user_question', args: { questions } }],
      [{ tool: 'subagent', args: child }],
      ['Done.'],
    );
    const terminal = cliFixture.terminal(['run', prompt]);
    await terminal.enterLine('3, 1', 'Numbers, or your own answer:');
    expect(await terminal.exited).toBe(0);
    expect(JSON.stringify(cliFixture.model.requests[1].messages.at(-1))).toMatch(/Soup\W+Tea/);
    expect(terminal.text()).toMatch(
      /\? Which\?\n +1\. Tea\n.*✓ Helper( \(agent-1\))? › \$ echo child\n +child\n/s,
    );
  });

  it('exits at the second Ctrl-C if dsh does not respond to the first', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const prompt = cliFixture.model.script(['Stuck', createGate().wait]);
    const terminal = cliFixture.terminal(['run', prompt]);
    await terminal.waitForText('Stuck');
    const pid = await cliFixture.getDshPid();
    process.kill(pid, 'SIGSTOP');
    terminal.type(CTRL_C);
    await terminal.waitForText('Press Ctrl-C again');
    terminal.type(CTRL_C);
    expect(await terminal.exited).toBe(130);
    expect(() => process.kill(pid, 0)).toThrow('ESRCH');
  });
});
