import { appendFileSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { CTRL_C, CTRL_D, createCliFixture } from '../../support/cli-fixture.js';

const [UP, DOWN, CTRL_R] = ['\x1b[A', '\x1b[B', '\x12'];
const TURN_END_PATTERN = /\nsession .*\n\n›$/;

it('does not render Markdown in a pipe, and loads no TTY library', async () => {
  const { stdout, stderr } = await (await createCliFixture()).runPiped(['run', '# **a**'], {
    env: { NODE_DEBUG: 'module' },
  });
  const loadedSources = [...stderr.matchAll(/ load "(.*?\.cjs)"/g)].map(([, path]) =>
    readFileSync(path, 'utf8'),
  );
  expect(stdout).toBe('# **a**\n');
  expect(loadedSources.length).toBeGreaterThan(1);
  expect(loadedSources.join('').match(/RGI_Emoji|hljs|blockquote/)).toBeNull();
});

/**
 * Starts a chat whose permission request waits for a typing pause. `performance.now()` is frozen until
 * `unfreezeClock`.
 */
async function startChatWithPendingRequest() {
  const cliFixture = await createCliFixture();
  const clock = join(cliFixture.home, 'clock.cjs');
  writeFileSync(
    clock,
    `delete process.env.NODE_OPTIONS;
    const { existsSync } = require('node:fs');
    const now = performance.now.bind(performance);
    performance.now = () => (existsSync(__filename) ? 0 : 60_000 + now());`,
  );
  const terminal = cliFixture.terminal(['chat'], {
    env: { NODE_OPTIONS: `--require ${JSON.stringify(clock)}` },
  });
  await terminal.enterLine('permission');
  await terminal.waitForText('? Permission');
  return { terminal, unfreezeClock: () => rmSync(clock) };
}

describe("chat's input line", () => {
  it('stays intact below streaming text, with CJK and across resizes, and is restored after a cancel', async () => {
    // VS Code uses the same emulator, xterm.js.
    const terminal = (await createCliFixture()).terminal(['chat'], {
      cols: 60,
      env: { TERM_PROGRAM: 'vscode' },
    });
    const draft = '你好，这是一段很长的输入，ok👍🏽还有更多的文字，直到它换行为止，然后再多一些。';
    const getInputText = () => terminal.text().split('›').at(-1).replace(/\s/g, '');
    const getStreamedNumbers = () =>
      terminal
        .text()
        .split('100000 20')[1]
        .split(/[⠀-⣿]|Cancel/)[0]
        .match(/\d+/g) ?? [];
    await terminal.enterLine('count 100000 20');
    terminal.type(draft);
    for (const columns of [60, 23, 100, 41]) {
      // SIGWINCH would arrive too late for a draw that is in progress during the resize.
      terminal.kill('SIGSTOP');
      await terminal.waitForIdle();
      terminal.resize(columns);
      terminal.kill('SIGCONT');
      const { length } = getStreamedNumbers();
      await expect.poll(() => getStreamedNumbers().length).toBeGreaterThan(length + 15);
      await expect.poll(getInputText).toBe(draft);
    }
    terminal.type('\t');
    await terminal.waitForText(/Queued: 你好.*\n›$/);
    terminal.type(CTRL_C);
    await terminal.waitForText(/Cancelled\..*›.*一些。$/s);
    expect(getInputText()).toBe(draft);
    expect(terminal.text().match(/你好|steers|Writing/g)).toEqual(['你好']);
    const sequence = terminal.text().split('100000 20')[1].split('Cancelled')[0].match(/\d+/g).map(Number);
    expect(sequence).toEqual(sequence.map((_, index) => sequence[0] + index));
    expect(terminal.emulator.buffer.active.type).toBe('normal');
  });

  it('recalls and searches the prompts of earlier runs, from a private file that may be damaged', async () => {
    const cliFixture = await createCliFixture();
    const firstTerminal = cliFixture.terminal(['chat']);
    for (const line of ['red apple', 'green\\\rpear', ' a secret', 'red plum']) {
      await firstTerminal.enterLine(line);
      await firstTerminal.waitForText(new RegExp(`${line.slice(-4)}\n${TURN_END_PATTERN.source}`));
    }
    firstTerminal.type(CTRL_D);
    await firstTerminal.exited;
    const path = join(cliFixture.home, '.hnx', 'chat', 'history.jsonl');
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect(readFileSync(path, 'utf8')).toMatch(
      /^({"version":1,"text":"(red|green).*","sessionId":".+"}\n){3}$/,
    );
    appendFileSync(path, '{"version":2,"text":"later"}\n{"version":1,"te');
    const secondTerminal = cliFixture.terminal(['chat']);
    await secondTerminal.waitForText(/›$/);
    for (const [keys, expectedText] of [
      [`draft${UP}`, /› red plum$/],
      [UP, /› green\n {2}pear$/],
      [DOWN + DOWN, /› draft$/],
      [`${CTRL_R}RED`, /› red plum\nsearch: RED$/],
      [CTRL_R, /› red apple\nsearch: RED$/],
      ['\r', /\n› red apple$/],
    ]) {
      secondTerminal.type(keys);
      await secondTerminal.waitForText(expectedText);
    }
  });

  it('completes @paths, and restores a message whose file cannot be attached', async () => {
    const cliFixture = await createCliFixture();
    mkdirSync(join(cliFixture.project, 'src'));
    writeFileSync(join(cliFixture.project, 'src', 'a b.bin'), Buffer.from([0, 255, 1]));
    writeFileSync(join(cliFixture.project, 'src', 'all.txt'), '');
    const terminal = cliFixture.terminal(['chat']);
    await terminal.waitForText(/›$/);
    terminal.type('see @s');
    await terminal.waitForText('▸ src/\n');
    terminal.type('\t');
    await terminal.waitForText(/› see @src\/\n▸ src\/a b\.bin\n {2}src\/all\.txt$/);
    terminal.type('\t\r');
    await terminal.waitForText(/a b\.bin: the file is neither.*\n› see @"src\/a b\.bin"$/s);
  });

  it('does not use the keys of a draft to answer a request, and keeps the draft', async () => {
    const { terminal, unfreezeClock } = await startChatWithPendingRequest();
    terminal.type('y');
    await terminal.waitForText(/› y$/);
    unfreezeClock();
    await terminal.enterLine('n', 'Allow?');
    await terminal.waitForText(/rejected.*› y$/s);
  });

  it('does not use keys that arrived while the process was stopped to answer a request', async () => {
    const { terminal, unfreezeClock } = await startChatWithPendingRequest();
    terminal.kill('SIGSTOP');
    await terminal.waitForIdle();
    terminal.type('y');
    unfreezeClock();
    // The process must stay stopped for longer than its 250 ms type-ahead timer.
    await sleep(300);
    terminal.kill('SIGCONT');
    await terminal.enterLine('n', 'Allow?');
    await terminal.waitForText(/rejected.*› y$/s);
  });

  it('works on a dumb terminal without control sequences', async () => {
    const terminal = (await createCliFixture()).terminal(['chat'], { shell: 'TERM=dumb "$@"' });
    await terminal.enterLine('**plain**');
    await terminal.waitForText(/\n\*\*plain\*\*\n\nsession .*\n›$/);
    terminal.type(CTRL_D);
    expect(await terminal.exited).toBe(0);
    expect(terminal.raw).not.toContain('\x1b');
  });
});
