import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { openChannel } from '../../../src/index.js';
import { getIndexDirectory } from '../../../src/session-log/index.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

describeDsh('search and usage', () => {
  it.skipIf(!isAtLeast('0.2'))('follow a session through a fork, the picker and its deletion', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const runJson = async (...args) =>
      parseJsonLines((await cliFixture.runPiped([...args, '--json'])).stdout);
    const runPrompt = async (reply, ...args) =>
      (await runJson('run', ...args, cliFixture.model.script([reply]))).at(-1);
    const indexDirectory = getIndexDirectory(cliFixture.env);
    const isIndexed = (text) =>
      readdirSync(indexDirectory).some((name) => readFileSync(join(indexDirectory, name)).includes(text));

    const source = await runPrompt('The source reply.');
    const fork = await runPrompt('The 购物车 has a Quokka in it.', '--fork', source.sessionId);
    expect(await runJson('sessions', '--search', '购物')).toMatchObject([
      { sessionId: fork.sessionId, snippet: 'The 购物车 has a Quokka in it.' },
    ]);
    await using channel = await openChannel(cliFixture.channelOptions);
    expect(await channel.listSessions({ search: 'QUOKKA' })).toMatchObject([
      { sessionId: fork.sessionId, snippet: 'The 购物车 has a Quokka in it.' },
    ]);
    await expect(channel.listSessions({ search: '' })).rejects.toThrow('the search text is empty');
    const usageRows = await runJson('usage', '--by', 'session');
    for (const { sessionId, usage } of [source, fork])
      expect(usageRows.find((row) => row.sessionId === sessionId)).toMatchObject({
        requests: 1,
        inputTokens: usage.inputTokens,
        outputTokens: usage.outputTokens,
      });

    const terminal = cliFixture.terminal(['chat', '--resume']);
    await terminal.waitForText('1 of 2');
    terminal.type('quokka');
    await terminal.waitForText(/1 of 1 [\s\S]*has a Quokka in it/);
    terminal.kill('SIGHUP');
    await terminal.exited;

    expect(isIndexed('Quokka')).toBe(true);
    expect(await cliFixture.runPiped(['delete', fork.sessionId])).toMatchObject({ exitCode: 0 });
    expect(isIndexed('Quokka')).toBe(false);
  });
});
