import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const SHIFT_TAB = '\x1b[Z';

describeDsh("the chat's commands", () => {
  it.skipIf(!isAtLeast('0.2'))('show the status, cycle the mode, export and clear', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const prompt = cliFixture.model.script(
      [createBashStep("printf '\\140\\140\\140\\n'; seq 30000")],
      ['Counted.'],
    );
    const terminal = cliFixture.terminal(['chat', prompt]);
    await terminal.waitForText(/Counted\.\n\nsession \S{8} · .* out\n\n›$/);
    await expect.poll(terminal.getStatusLine).toMatch(/^\S+ · workspace-write · \S+ · \d+% context used$/);
    for (const mode of ['plan', 'read-only', 'workspace-write']) {
      terminal.type(SHIFT_TAB);
      await expect.poll(terminal.getStatusLine).toContain(` · ${mode} · `);
    }
    await terminal.enterLine('/status');
    await terminal.waitForText(/^Session +\S{20,}$.*^Context +[\d,]+ of .*^Source +tap$/ms);

    await terminal.enterLine('/export 对话.md');
    await terminal.waitForText('Exported the conversation');
    const path = join(cliFixture.project, '对话.md');
    const markdown = readFileSync(path, 'utf8');
    const numbers = Array.from({ length: 30_000 }, (_, index) => index + 1).join('\n');
    expect(markdown).toContain(`## User\n\n${prompt}\n\n## Assistant\n`);
    expect(markdown.includes(`\n\`\`\`\`text\n\`\`\`\n${numbers}\n\`\`\`\`\n\nCounted.\n`)).toBe(true);

    await terminal.enterLine('/clear');
    await terminal.waitForText(/Started a new session.*\n\n›$/);
    expect(terminal.getStatusLine()).not.toContain('context used');
    await terminal.enterLine('/export 对话.md');
    await terminal.waitForText('already exists');
    expect(readFileSync(path, 'utf8')).toBe(markdown);
  });

  it.skipIf(!isAtLeast('0.2'))("send a !command's output and a rejection's reason to the model", async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { model } = cliFixture;
    const terminal = cliFixture.terminal(['chat']);
    await terminal.waitForText(/›$/);
    terminal.type('!');
    await terminal.enterLine('echo result-$((6*7)); exit 3', '!');
    await terminal.waitForText(/ {2}result-42\n {2}Exit code 3\./);
    expect(model.requests).toHaveLength(0);
    await terminal.enterLine('/rules');
    await terminal.waitForText(/\nsession .*\n\n›$/);
    await terminal.enterLine(model.script([createEscalatedBashStep('touch ../rejected')], ['Understood.']));
    await terminal.enterLine('no, put it in docs/', 'Allow?');
    await terminal.waitForText(/Understood\.\n\nsession /);
    expect(terminal.text().match(/the test needs it/g)).toHaveLength(1);
    expect(JSON.stringify(model.requests[0]).match(/result-42/g)).toHaveLength(1);
    expect(JSON.stringify(model.requests[1])).toContain('no, put it in docs/');
    expect(existsSync(join(cliFixture.home, 'rejected'))).toBe(false);
  });
});
