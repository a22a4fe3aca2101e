import { existsSync } from 'node:fs';
import { expect, it } from 'vitest';
import { openChannel } from '../../src/index.js';
import { createBashStep } from '../support/acp.js';
import { createCliFixture, parseJsonLines } from '../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { createRepository } from './repository-fixture.js';

describeDsh('--worktree', () => {
  it.skipIf(!isAtLeast('0.2'))('confines the task, and reviews, applies and discards it', async () => {
    const { project, env, model, runPiped } = await createCliFixture({ dsh, shared: true });
    expect((await runPiped(['run', '-w', 'hello'])).exitCode).toBe(2);
    const checkout = createRepository(project, env, { 'a.txt': 'base\n' });
    const command = `echo task > a.txt; echo x > ${project}/escaped; echo x > ../escaped; echo x > ${project}/.git/escaped; true`;
    const prompt = model.script([createBashStep(command)], ['Done.']);
    const id = (await runPiped(['run', '-w', '--detach', '--name', 'fix', prompt])).stdout.trim();
    expect((await runPiped(['wait', id])).stdout).toBe('Done.\n');
    expect(JSON.stringify(model.requests)).toContain('You work in your own git worktree');
    const escapedPaths = ['escaped', '.agents/worktrees/escaped', '.git/escaped'];
    expect(escapedPaths.filter((path) => existsSync(checkout.getPath(path)))).toEqual([]);
    expect(checkout.runGit('status', '--porcelain')).toBe('');
    expect(parseJsonLines((await runPiped(['sessions', '--json'])).stdout)).toContainEqual(
      expect.objectContaining({ sessionId: id, title: 'fix' }),
    );
    expect((await runPiped(['diff', id.slice(0, 8)])).stdout).toContain('-base\n+task\n');

    checkout.writeFiles({ 'a.txt': 'user\n' });
    expect(await runPiped(['apply', id])).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('  a.txt\n'),
    });
    expect((await runPiped(['discard', id])).stdout).toContain('`hnx-tap apply fix`');
    checkout.runGit('checkout', '.');
    expect((await runPiped(['apply', 'fix'])).exitCode).toBe(0);
    expect(checkout.readFile('a.txt')).toBe('task\n');
  });

  it.skipIf(!isAtLeast('0.2'))('is available in the library', async () => {
    const { project, env, model, channelOptions } = await createCliFixture({ dsh, shared: true });
    const checkout = createRepository(project, env, { 'a.txt': 'base\n' });
    await using channel = await openChannel(channelOptions);
    const session = await channel.newSession({ worktree: true, name: 'library' });
    await session.prompt(model.script([createBashStep('echo task > a.txt')], ['Done.'])).result;
    expect(await session.worktree.diff()).toContain('+task');
    expect((await session.worktree.apply()).changedPaths).toEqual(['a.txt']);
    expect(await session.worktree.discard()).toMatchObject({ hasSavedChanges: false });
    expect(checkout.readFile('a.txt')).toBe('task\n');
    expect(checkout.runGit('branch')).not.toContain('library');
  });
});
