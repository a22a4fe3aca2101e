import { readdirSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { CTRL_C, CTRL_D, createCliFixture } from '../../support/cli-fixture.js';

describe('hnx-tap chat in a terminal', () => {
  it('cancels the turn at the first Ctrl-C, accepts another prompt, and exits at two more', async () => {
    const terminal = (await createCliFixture()).terminal(['chat']);
    await terminal.enterLine('count 100000 20');
    await terminal.waitForText('1 2 3 ');
    terminal.type(CTRL_C);
    await terminal.waitForText(/Cancelled\.\nsession .*\n\n›$/);
    await terminal.enterLine('still here');
    await terminal.waitForText(/\nstill here\n\nsession .*\n\n›$/);
    terminal.type(CTRL_C + CTRL_C);
    expect(await terminal.exited).toBe(130);
  });

  it('sends a paste, or lines that end in a backslash, as one message', async () => {
    const terminal = (await createCliFixture()).terminal(['chat']);
    await terminal.waitForText(/›$/);
    terminal.type('\x1b[200~one\rtwo\r');
    await terminal.waitForText('two');
    terminal.type('three\x1b[201~\\\rfour\r');
    await terminal.waitForText(/\none\ntwo\nthree\nfour\n\nsession .*\n\n›$/);
    expect(terminal.text().match(/session /g)).toHaveLength(1);
  });

  it('lists its commands, rejects an unknown one, sends a path, and recalls a line', async () => {
    const terminal = (await createCliFixture()).terminal(['chat']);
    await terminal.waitForText(/›$/);
    terminal.type('/he');
    await terminal.waitForText('▸ /help');
    terminal.type('\t');
    await terminal.enterLine('', '› /help');
    await terminal.waitForText(/\/quit +Exit/);
    await terminal.enterLine('/nope');
    await terminal.waitForText('unknown command /nope');
    await terminal.enterLine('/etc/hosts is a file');
    await terminal.waitForText(/\n\/etc\/hosts is a file\n\nsession .*\n\n›$/);
    await terminal.enterLine('\x1b[A');
    await expect.poll(() => terminal.text().match(/^\/etc\/hosts is a file$/gm)).toHaveLength(2);
    await terminal.enterLine('/quit');
    expect(await terminal.exited).toBe(0);
  });

  it('does not use type-ahead to answer a permission request', async () => {
    const terminal = (await createCliFixture()).terminal(['run', 'permission']);
    terminal.type('y\r');
    await terminal.enterLine('n', 'Allow?');
    expect(await terminal.exited).toBe(0);
    expect(terminal.text()).toMatch(/✗ bash\n\nrejected/);
  });

  it.each([
    ['Ctrl-D', (terminal) => terminal.type(CTRL_D), 0],
    ['SIGTERM', (terminal) => process.kill(Number(/pid (\d+)/.exec(terminal.text())[1])), 143],
  ])('restores the terminal mode after %s', async (_name, terminate, code) => {
    const shell = 'was=$(stty -g); (echo pid $BASHPID; exec "$@"); echo "code $?"; [ "$(stty -g)" = "$was" ]';
    const terminal = (await createCliFixture()).terminal(['chat'], { shell });
    await terminal.waitForText(/›$/);
    terminate(terminal);
    expect(await terminal.exited).toBe(0);
    expect(terminal.text()).toMatch(new RegExp(`\ncode ${code}$`));
    expect(terminal.emulator.modes.bracketedPasteMode).toBe(false);
  });

  it.each([
    ['at the prompt', undefined, /›$/],
    ['during a turn', 'count 100000 20', '1 2 3 '],
    ['at a permission request', 'permission', /Allow\?$/],
  ])('leaks no run file when its window is closed %s', async (_when, message, expectedText) => {
    const cliFixture = await createCliFixture();
    const terminal = cliFixture.terminal(['chat']);
    if (message) await terminal.enterLine(message);
    await terminal.waitForText(expectedText);
    terminal.close();
    await terminal.exited;
    expect(readdirSync(cliFixture.runDir)).toEqual([]);
  });

  it('uses no color with NO_COLOR, and no control sequence at all on a dumb terminal', async () => {
    const cliFixture = await createCliFixture();
    const args = ['run', '--approve-all', 'permission'];
    const terminals = [
      cliFixture.terminal(args),
      cliFixture.terminal(args, { env: { NO_COLOR: '1' } }),
      cliFixture.terminal(args, { shell: 'TERM=dumb "$@"' }),
    ];
    expect(await Promise.all(terminals.map(({ exited }) => exited))).toEqual([0, 0, 0]);
    const sequences = terminals.map(({ raw }) => raw.split('\x1b').slice(1));
    expect(sequences.map((parts) => parts.some((text) => /^\[[\d;]*m/.test(text)))).toEqual([
      true,
      false,
      false,
    ]);
    expect(sequences[2]).toEqual([]);
  });
});
