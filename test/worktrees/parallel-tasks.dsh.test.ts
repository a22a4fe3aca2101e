import { existsSync, readdirSync, rmSync } from 'node:fs';
import { expect, it } from 'vitest';
import { listDaemons } from '../../src/daemon/connect.js';
import { createBashStep, createEscalatedBashStep } from '../support/acp.js';
import { createCliFixture, parseJsonLines } from '../support/cli-fixture.js';
import { findProcesses } from '../support/leaks.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { createRepository } from './repository-fixture.js';

describeDsh('parallel tasks', () => {
  it.skipIf(!isAtLeast('0.2'))(
    'runs four tasks, approves one from `agents`, survives a killed daemon, applies two and discards the rest',
    { timeout: 300_000 },
    async () => {
      const cliFixture = await createCliFixture({ dsh });
      const { project, env, model, runPiped } = cliFixture;
      cliFixture.useDaemon();
      const checkout = createRepository(project, env, { 'shared.txt': '1\n2\n3\n4\n5\n' });
      async function runCommand(...args) {
        const { exitCode, stdout, stderr } = await runPiped(args);
        expect(exitCode, `${args.join(' ')}: ${stderr}`).toBe(0);
        return stdout;
      }
      const startTask = async (name, ...replies) =>
        (await runCommand('run', '-w', '--detach', '--name', name, model.script(...replies))).trim();
      const listWaitingIds = async () =>
        parseJsonLines(await runCommand('sessions', '--json', '--state', 'waiting')).map(
          ({ sessionId }) => sessionId,
        );
      const replaceLine = (line, text) =>
        `sed 's/${line}/${text}/' shared.txt > edited.txt && mv edited.txt shared.txt`;

      const [firstId, secondId, thirdId] = await Promise.all([
        startTask('first', [createBashStep(replaceLine(1, 'first'))], ['Done.']),
        startTask('second', [createEscalatedBashStep(replaceLine(5, 'second'))], ['Done.']),
        startTask('third', [createBashStep('echo third > third.txt')], ['Done.']),
      ]);
      await expect.poll(listWaitingIds).toEqual([secondId]);
      const terminal = cliFixture.terminal(['agents']);
      await terminal.waitForText(/▸.*waiting.*second/);
      terminal.type('\r');
      await terminal.enterLine('y', 'Allow?');
      await runCommand('wait', firstId, secondId, thirdId);

      const fourthId = await startTask(
        'fourth',
        [createBashStep('echo fourth > fourth.txt')],
        [createEscalatedBashStep('true')],
      );
      await expect.poll(listWaitingIds).toEqual([fourthId]);
      const earlyApply = await runPiped(['apply', fourthId]);
      expect(earlyApply.stderr).toContain('still working');
      rmSync(checkout.getPath('fourth.txt'));
      const [daemon] = await listDaemons(env);
      process.kill(daemon.pid, 'SIGKILL');
      await terminal.waitForText(/interrupted.*fourth/);
      terminal.type('q');
      expect(await terminal.exited).toBe(0);
      await expect.poll(() => findProcesses(cliFixture)).toEqual([]);
      expect(checkout.runGit('status', '--porcelain')).toBe('');

      const prompt = model.script([createBashStep('echo resumed >> fourth.txt')], ['Done.']);
      await runCommand('run', '--detach', '--resume', fourthId, prompt);
      await runCommand('wait', fourthId);
      expect(await runCommand('diff', fourthId)).toContain('+fourth\n+resumed\n');
      for (const id of [firstId, secondId]) await runCommand('apply', id);
      for (const id of [thirdId, fourthId])
        expect(await runCommand('discard', id)).toContain('To recover them');

      expect(checkout.readFile('shared.txt')).toBe('first\n2\n3\n4\nsecond\n');
      expect(existsSync(checkout.getPath('third.txt'))).toBe(false);
      expect(checkout.runGit('show', 'third:third.txt', 'fourth:fourth.txt')).toBe(
        'third\nfourth\nresumed\n',
      );
      expect(readdirSync(checkout.getPath('.agents/worktrees')).sort()).toEqual([
        '.gitignore',
        'first',
        'second',
      ]);
      expect((await listDaemons(env)).flatMap(({ sessions }) => sessions)).toEqual([]);
    },
  );
});
