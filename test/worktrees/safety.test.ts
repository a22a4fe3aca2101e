import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { listProjectFiles } from '../../src/cli/chat/file-index.js';
import { readProjectMcpFile } from '../../src/config/project-file.js';
import { PermissionPolicy } from '../../src/session/approvals/permission-policy.js';
import { parseRule } from '../../src/session/approvals/rules/rule.js';
import { RuleStore } from '../../src/session/approvals/rules/store.js';
import { takeSnapshot } from '../../src/snapshots/scan/snapshot.js';
import { SnapshotStore } from '../../src/snapshots/store/store.js';
import { applyTask, discardTask, findTaskById } from '../../src/worktrees/index.js';
import { createProject, createRepository } from './repository-fixture.js';

describe('worktree safety', { timeout: 60_000 }, () => {
  it('does not treat a recreated directory as the worktree', async () => {
    const { env, checkout, startTask } = createProject({ 'a.txt': 'base\n', 'b.txt': 'base\n' });
    const deleted = await startTask('deleted');
    rmSync(deleted.task.directory, { recursive: true });
    deleted.worktree.writeFiles({ 'a.txt': 'editor\n' });
    for (const action of [applyTask, discardTask])
      await expect(action(deleted.task, env)).rejects.toThrow('created again');

    const { task, worktree } = await startTask();
    worktree.writeFiles({ 'a.txt': 'task\n' });
    await discardTask(task, env);
    worktree.writeFiles({ 'a.txt': 'editor\n' });
    await discardTask(task, env);
    expect((await applyTask(task, env)).changedPaths).toEqual(['a.txt']);
    expect(checkout.readFile('a.txt')).toBe('task\n');
    expect(worktree.readFile('a.txt')).toBe('editor\n');
  });

  it('keeps a binary conflict recoverable until the user deletes the branch', async () => {
    const { env, checkout, startTask } = createProject({ 'a.bin': '\0base' });
    const { task, worktree } = await startTask();
    worktree.writeFiles({ 'a.bin': '\0task' });
    checkout.writeFiles({ 'a.bin': '\0user' });
    await applyTask(task, env, { withConflicts: true });
    expect((await discardTask(task, env)).hasSavedChanges).toBe(true);
    expect((await applyTask(task, env)).conflictedPaths).toEqual(['a.bin']);
    expect(checkout.runGit('show', 'task:a.bin')).toBe('\0task');
    checkout.runGit('branch', '-D', 'task');
    expect((await discardTask(task, env)).hasSavedChanges).toBe(false);
    expect((await startTask()).task.branch).toBe('task');
  });

  it('omits ignored files, also in a nested repository, and reports them', async () => {
    const { project, home, env, checkout, startTask } = createProject({ '.gitignore': '.env\nout/\n' });
    checkout.writeFiles({ '.env': 'KEY=1\n' });
    const { task, warnings, worktree } = await startTask();
    expect(warnings).toEqual([expect.stringContaining('.env is not committed')]);
    rmSync(checkout.getPath('.agents/worktrees/.gitignore'));
    expect(checkout.runGit('status', '--porcelain')).toBe('');
    createRepository(join(home, 'other'), env);
    expect(findTaskById('task', join(home, 'other'), env)).toBeUndefined();
    expect(findTaskById('task', project, env)).toMatchObject({ directory: task.directory });

    createRepository(worktree.getPath('sub'), env).writeFiles({ '.env': 'secret', 'a.txt': 'new\n' });
    worktree.writeFiles({ 'out/report.md': 'report' });
    expect((await applyTask(task, env)).changedPaths).toEqual(['sub/a.txt']);
    expect(existsSync(checkout.getPath('sub/.env'))).toBe(false);
    expect((await discardTask(task, env)).unsavedPaths).toEqual(['sub/.git', 'out/', 'sub/.env']);
  });

  it("lets no rule approve a write in the checkout, and keeps the checkout's .mcp.json decision", async () => {
    const formatServers = (command) => JSON.stringify({ mcpServers: { a: { command } } });
    const { project, env, startTask } = createProject({ '.mcp.json': formatServers('a') });
    const { task, worktree } = await startTask();
    await new RuleStore(project, env).add(parseRule('write', project));
    const policy = new PermissionPolicy({
      cwd: task.directory,
      env,
      state: { source: 'tap' },
      eventBus: { emitNotice() {} },
      getRunningPrompt: () => undefined,
    });
    const evaluateWrite = (directory) =>
      policy.evaluateRequest({
        kind: 'permission',
        options: [{ optionId: 'allow', kind: 'allow_once', name: 'Allow' }],
        call: { name: 'write', input: { file_path: join(directory, 'a.txt'), content: '' } },
      });
    expect(evaluateWrite(task.directory)).toHaveProperty('response');
    expect(evaluateWrite(project)).not.toHaveProperty('response');

    readProjectMcpFile(project, env).storeDecision('approved');
    worktree.writeFiles({ '.mcp.json': formatServers('b') });
    expect(readProjectMcpFile(task.directory, env).status).toBe('changed');
    readProjectMcpFile(task.directory, env).storeDecision('approved');
    for (const cwd of [project, task.directory]) expect(readProjectMcpFile(cwd, env).status).toBe('approved');
  });

  it("takes no ignore rule from a task's .git for snapshots or completion", async () => {
    const { env, startTask } = createProject({ 'a.txt': 'base\n' });
    const { task, worktree } = await startTask();
    rmSync(worktree.getPath('.git'));
    for (const path of ['', 'sub'])
      createRepository(worktree.getPath(path), env).writeFiles({
        '.git/info/exclude': '*\n',
        'new.txt': 'new',
      });
    const expectedPaths = ['a.txt', 'new.txt', 'sub/new.txt'];
    expect(await listProjectFiles(task.directory, env, new AbortController().signal)).toEqual(expectedPaths);
    using store = await SnapshotStore.open(task.directory, env);
    const { tree } = await takeSnapshot(store, () => {});
    const paths = await store.git.readList(['ls-tree', '-r', '-z', '--name-only', tree]);
    expect(paths).toEqual(expect.arrayContaining(expectedPaths));
  });
});
