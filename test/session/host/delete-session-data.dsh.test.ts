import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createCliFixture } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

describeDsh('delete', () => {
  it.skipIf(isRc8)("removes a session's settings and its entries in the prompt history", async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const terminal = cliFixture.terminal(['chat', '--mode', 'read-only']);
    writeFileSync(join(cliFixture.project, 'a.txt'), 'text');
    const prompts = [`${cliFixture.model.script(['First.'])} @a.txt`, cliFixture.model.script(['Second.'])];
    for (const [index, answer] of ['First.', 'Second.'].entries()) {
      await terminal.enterLine(prompts[index]);
      await terminal.waitForText(answer);
    }
    await terminal.enterLine('/status');
    await terminal.waitForText(/^Source /m);
    terminal.type('\x04');
    await terminal.exited;
    await cliFixture.closeSessions();
    const [, sessionId] = /^Session +([\w-]{8,})/m.exec(terminal.text());
    const historyPath = join(cliFixture.home, '.hnx', 'chat', 'history.jsonl');
    const settingsDirectory = join(cliFixture.home, '.hnx', 'settings');
    const formatLines = (entries) => entries.map((entry) => `${JSON.stringify(entry)}\n`).join('');
    const unrelatedLines = formatLines([
      { version: 1, text: 'another prompt' },
      { version: 1, text: prompts[1], sessionId: 'another' },
      { version: 2, text: prompts[1] },
    ]);
    // hnx-tap 0.2.1 stored no session id.
    const legacyLines = formatLines(prompts.map((text) => ({ version: 1, text })));
    writeFileSync(historyPath, legacyLines + unrelatedLines + readFileSync(historyPath, 'utf8'));
    expect(readdirSync(settingsDirectory)).toHaveLength(1);

    expect(await cliFixture.runPiped(['delete', sessionId])).toMatchObject({ exitCode: 0 });
    expect(readFileSync(historyPath, 'utf8')).toBe(unrelatedLines);
    expect(readdirSync(settingsDirectory)).toEqual([]);
  });
});
