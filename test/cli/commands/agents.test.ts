import { existsSync } from 'node:fs';
import { execa } from 'execa';
import { describe, expect, it } from 'vitest';
import { createTask } from '../../../src/worktrees/create.js';
import { createCliFixture } from '../../support/cli-fixture.js';

describe.skipIf(process.platform === 'win32')('hnx-tap agents without a daemon', () => {
  it('lists and discards a task whose start was interrupted before it had a session', async () => {
    const { project, env, terminal: openTerminal } = await createCliFixture();
    const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
    await execa('git', ['init'], { cwd: project, env });
    await execa('git', [...identity, 'commit', '--allow-empty', '-m', 'Start'], { cwd: project, env });
    const { task } = await createTask({ cwd: project, name: 'orphan', env });
    const terminal = openTerminal(['agents']);
    await terminal.waitForText(/▸ - +stored +orphan.*q quit$/s);
    terminal.type('x');
    await terminal.waitForText(/Files that git ignores are deleted without a copy\.\n.*\[y\/N\]$/);
    terminal.type('y\r');
    await terminal.waitForText(/No live session or task.*q quit$/s);
    expect(existsSync(task.directory)).toBe(false);
  });
});
