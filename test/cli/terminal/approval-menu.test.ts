import { describe, expect, it } from 'vitest';
import { wrapRequestLines } from '../../../src/cli/terminal/approval-menu.js';
import { formatApproval } from '../../../src/cli/terminal/cards.js';
import { createDisplay } from '../../../src/cli/terminal/display.js';
import { createCliFixture } from '../../support/cli-fixture.js';

const display = {
  ...createDisplay(process.stderr),
  stream: { columns: 30 },
  applyStyle: (_style, text) => text,
};

async function openRequest(args = ['run', 'permission']) {
  const terminal = (await createCliFixture()).terminal(args);
  await terminal.waitForText(/▸ 1\. Yes, once\n.*Allow\?$/s);
  return terminal;
}

describe('a permission request', () => {
  it('shows its reason once, and wraps at words without losing whitespace', () => {
    const justification = 'the documentation directory is outside the workspace';
    const input = { command: 'echo   indented   words   everywhere   today', justification };
    const call = { id: 'c', name: 'bash', title: 'bash', kind: 'execute', status: 'pending', input };
    const rows = wrapRequestLines(display, formatApproval(display, call, `escalate: ${justification}`, '/p'));
    expect(rows.filter((row) => row.length > 30)).toEqual([]);
    for (const word of justification.split(' ')) expect(rows.join('\n')).toContain(word);
    expect(rows.join('\n').replaceAll('\n┆ ', '').split('\n').slice(1)).toEqual([
      `│ command: ${input.command}`,
      `│ dsh asks: escalate: ${justification}`,
    ]);
  });

  it.each([
    ['Enter', '\r', 'allowed'],
    ['Esc', '\x1b', 'rejected'],
  ])('is answered by %s alone', async (_name, key, expectedText) => {
    const terminal = await openRequest();
    terminal.type(key);
    await terminal.waitForText(new RegExp(`^${expectedText}$`, 'm'));
  });

  it('is rejected by a sentence that starts with an approving letter or word', async () => {
    const terminal = await openRequest();
    terminal.type('y');
    await terminal.waitForText(/Allow\? y$/);
    terminal.type('es');
    await terminal.waitForText(/Allow\? yes$/);
    terminal.type(', but later');
    await terminal.waitForText(/▸ \d\. No\n.*Allow\? yes, but later$/s);
    terminal.type('\r');
    await terminal.waitForText(/^rejected$/m);
  });

  it('is not answered by a slash command with an argument', async () => {
    const terminal = await openRequest();
    await terminal.enterLine('/mode read-only', 'Allow?');
    await terminal.waitForText(/Type y to allow it.*Allow\?$/s);
  });

  it('selects No after type-ahead was discarded', async () => {
    const terminal = (await createCliFixture()).terminal(['run', 'permission']);
    // The terminal buffers these keys until the request is printed.
    terminal.type('no, put it in docs/');
    await terminal.waitForText(/▸ \d\. No\n.*Allow\?$/s);
    terminal.type('\r');
    await terminal.waitForText(/^rejected$/m);
  });

  it('selects No after the typed text is deleted', async () => {
    const terminal = await openRequest();
    terminal.type('y');
    await terminal.waitForText(/Allow\? y$/);
    terminal.type('\x7f');
    await terminal.waitForText(/▸ \d\. No\n.*Allow\?\s?$/s);
  });
});
