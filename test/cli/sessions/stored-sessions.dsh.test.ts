import { globSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const findLogPath = (cliFixture, id) =>
  globSync(join(cliFixture.env.DSH_HOME, 'sessions', '*', id, 'session*.zstd'))[0];
const listSessions = async (cliFixture) =>
  parseJsonLines((await cliFixture.runPiped(['sessions', '--json'])).stdout);

describeDsh('stored sessions', () => {
  it('reports a damaged latest log, and `run -c` does not skip it', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    for (const answer of ['Older.', 'Latest.'])
      await cliFixture.runPiped(['run', cliFixture.model.script([answer])]);
    const [latest, older] = await listSessions(cliFixture);
    const path = findLogPath(cliFixture, latest.sessionId);
    const intactBytes = readFileSync(path);
    for (const bytes of [
      Buffer.from(intactBytes).fill(0, 0, 40),
      Buffer.from(intactBytes).fill(0, 400, 900),
      '',
    ]) {
      writeFileSync(path, bytes);
      const mentionsPath = { stderr: expect.stringContaining(path) };
      expect(await cliFixture.runPiped(['run', '-c', 'more'])).toMatchObject({
        ...mentionsPath,
        exitCode: 1,
        stdout: '',
      });
      const stdout = expect.stringContaining(older.sessionId);
      expect(await cliFixture.runPiped(['sessions'])).toMatchObject({ ...mentionsPath, exitCode: 0, stdout });
    }
  });

  it('prints the whole history to a stdout that is redirected from a terminal', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const prompt = cliFixture.model.script(['Forty-two.']);
    await cliFixture.runPiped(['run', prompt]);
    const [{ sessionId }] = await listSessions(cliFixture);
    const terminal = cliFixture.terminal(['show', sessionId], { shell: '"$@" > shown.txt' });
    expect(await terminal.exited).toBe(0);
    expect(terminal.text()).toBe('');
    expect(readFileSync(join(cliFixture.project, 'shown.txt'), 'utf8')).toBe(`› ${prompt}\n\nForty-two.\n`);
  });

  it.skipIf(dsh?.version === 'rc8')(
    'lists a session that /goal started, although 0.1.1 has cached it as hidden',
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      const { client, id } = await cliFixture.openSession();
      const objective = cliFixture.model.script(['Working.', createGate().wait]);
      client.prompt(id, `/goal ${objective}`).catch(() => {});
      await expect.poll(() => client.getText(id)).not.toBe('');
      await client.stop();
      await cliFixture.closeSessions();
      expect(await listSessions(cliFixture)).toMatchObject([{ sessionId: id, title: objective }]);

      const path = findLogPath(cliFixture, id);
      const { size, mtimeMs } = statSync(path);
      const entries = [[path, `${size} ${mtimeMs}`, { kind: 'hidden', cwd: cliFixture.project }]];
      writeFileSync(
        join(cliFixture.home, '.hnx', 'tap', 'titles.json'),
        JSON.stringify({ format: 1, entries }),
      );
      expect(await listSessions(cliFixture)).toMatchObject([{ sessionId: id }]);
    },
  );
});
