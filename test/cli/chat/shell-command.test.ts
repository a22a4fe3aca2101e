import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { CTRL_D, createCliFixture } from '../../support/cli-fixture.js';

describe('!command', () => {
  it('does not run from an argument, a paste, its recall from the history, or piped stdin', async () => {
    const cliFixture = await createCliFixture();
    const terminal = cliFixture.terminal(['chat', '!touch marker']);
    const waitForTurnCount = (count) =>
      expect.poll(() => terminal.text().match(/^session /gm)).toHaveLength(count);
    await waitForTurnCount(1);
    terminal.type('\x1b[200~!touch  marker\x1b[201~');
    await terminal.enterLine('', '!touch  marker');
    await waitForTurnCount(2);
    terminal.type('\x1b[A');
    await terminal.enterLine('', '!touch  marker');
    await waitForTurnCount(3);
    // Without bracketed paste, the line and its Enter arrive in one read.
    await terminal.enterLine('!touch marker');
    await waitForTurnCount(4);
    expect(await cliFixture.runPiped(['chat', 'first'], { input: '!touch marker\n' })).toMatchObject({
      exitCode: 0,
      stdout: 'first\n\n!touch marker\n',
    });
    expect(existsSync(join(cliFixture.project, 'marker'))).toBe(false);
  });

  it('does not cover an open permission request when it starts', async () => {
    const cliFixture = await createCliFixture();
    const terminal = cliFixture.terminal(['chat']);
    await terminal.waitForText(/›$/);
    terminal.type('!');
    await terminal.enterLine('until [ -e first ]; do sleep 0.1; done', '!');
    await terminal.enterLine('permission');
    await terminal.waitForText(/Queued: permission\n.*›$/s);
    terminal.type('!');
    await terminal.enterLine('until [ -e second ]; do sleep 0.1; done', '!');
    await terminal.waitForText(/›$/);
    terminal.type('!');
    await terminal.enterLine('echo started $((3)); sleep 600', '!');
    writeFileSync(join(cliFixture.project, 'first'), '');
    await terminal.waitForText(/Allow\?$/);
    writeFileSync(join(cliFixture.project, 'second'), '');
    await terminal.waitForText(/started 3\n.*Allow\?$/s);
    await terminal.enterLine('n', 'Allow?');
    await terminal.waitForText(/^rejected$/m);
    terminal.type(CTRL_D);
    await terminal.exited;
  });

  it('is terminated by Esc, and when the chat exits', async () => {
    const cliFixture = await createCliFixture();
    const terminal = cliFixture.terminal(['chat']);
    async function startCommand(index) {
      await terminal.waitForText(/›$/);
      terminal.type('!');
      await terminal.enterLine(`echo $$ > pid; echo started $((${index})); sleep 600`, '!');
      await terminal.waitForText(`  started ${index}`);
      return Number(readFileSync(join(cliFixture.project, 'pid'), 'utf8'));
    }
    const firstPid = await startCommand(1);
    terminal.type('\x1b');
    await terminal.waitForText('Terminated by SIGTERM');
    expect(() => process.kill(firstPid, 0)).toThrow('ESRCH');
    const secondPid = await startCommand(2);
    terminal.type(CTRL_D);
    expect(await terminal.exited).toBe(0);
    expect(() => process.kill(secondPid, 0)).toThrow('ESRCH');
  });
});
