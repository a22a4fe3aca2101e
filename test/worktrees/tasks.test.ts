import fs, {
  chmodSync,
  existsSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { listProjectFiles } from '../../src/cli/chat/file-index.js';
import { readProjectMcpFile } from '../../src/config/project-file.js';
import { getStoreDirectory } from '../../src/os/worktree-paths.js';
import { formatRule, parseRule } from '../../src/session/approvals/rules/rule.js';
import { RuleStore } from '../../src/session/approvals/rules/store.js';
import { takeSnapshot } from '../../src/snapshots/scan/snapshot.js';
import { SnapshotStore } from '../../src/snapshots/store/store.js';
import { createTask } from '../../src/worktrees/create.js';
import { TaskInputError } from '../../src/worktrees/errors.js';
import {
  applyTask,
  discardTask,
  findTaskById,
  getTaskDiff,
  getTaskStats,
  listTasks,
} from '../../src/worktrees/index.js';
import { createProject, createRepository, openWorkingTree } from './repository-fixture.js';

const LINES = '1\n2\n3\n4\n5\n6\n7\n8\n9\n';

describe('worktree tasks', { timeout: 60_000 }, () => {
  it("merges every kind of change beside the user's uncommitted changes", async () => {
    const { env, checkout, startTask } = createProject({
      '.gitattributes': 'crlf.txt text eol=crlf\n',
      '.gitignore': '*.log\n',
      'crlf.txt': 'a\r\nb\r\n',
      'shared.txt': LINES,
      'old.txt': `old\n${LINES}`,
      'run.sh': 'true\n',
      'file-to-directory': 'file\n',
      'directory/only.txt': 'only\n',
    });
    checkout.writeFiles({ 'shared.txt': LINES.replace('1', 'user'), 'old.txt': `old\n${LINES}user\n` });
    chmodSync(checkout.getPath('shared.txt'), 0o600);
    const { task, warnings, worktree } = await startTask('修复 login');
    expect(task.branch).toBe('修复-login');
    expect(warnings).toEqual([expect.stringContaining('uncommitted changes')]);
    expect(checkout.runGit('status', '--porcelain')).toBe(' M old.txt\n M shared.txt\n');
    expect(await getTaskDiff(task, env)).toHaveLength(0);

    worktree.commitFiles({ 'shared.txt': LINES.replace('9', 'task') });
    const binary = Buffer.from([0, 255, 13, 10, 0]);
    for (const path of ['file-to-directory', 'directory'])
      rmSync(worktree.getPath(path), { recursive: true });
    worktree.writeFiles({
      'crlf.txt': 'a\r\nc\r\n',
      '文档/图.bin': binary,
      'build.log': 'ignored',
      'file-to-directory/new.txt': 'new\n',
      directory: 'now a file\n',
    });
    renameSync(worktree.getPath('old.txt'), worktree.getPath('new.txt'));
    chmodSync(worktree.getPath('run.sh'), 0o755);
    symlinkSync('run.sh', worktree.getPath('link'));
    expect(`${await getTaskDiff(task, env)}`).toMatch(/rename to new\.txt.*\+task\n.*文档\/图\.bin/s);
    expect(await getTaskStats(task, env)).toMatchObject({ fileCount: 10 });

    expect(await applyTask(task, env)).toMatchObject({ isApplied: true, conflictedPaths: [] });
    expect(checkout.readFile('shared.txt')).toBe(LINES.replace('1', 'user').replace('9', 'task'));
    expect(statSync(checkout.getPath('shared.txt')).mode & 0o777).toBe(0o600);
    expect(checkout.readFile('new.txt')).toBe(`old\n${LINES}user\n`);
    expect(checkout.readFile('crlf.txt')).toBe('a\r\nc\r\n');
    expect(checkout.readFile('directory')).toBe('now a file\n');
    expect(checkout.readFile('file-to-directory/new.txt')).toBe('new\n');
    expect(readFileSync(checkout.getPath('文档/图.bin'))).toEqual(binary);
    expect(statSync(checkout.getPath('run.sh')).mode & 0o100).toBe(0o100);
    expect(readlinkSync(checkout.getPath('link'))).toBe('run.sh');
    expect(['old.txt', 'build.log'].filter((path) => existsSync(checkout.getPath(path)))).toEqual([]);
    expect(checkout.runGit('diff', '--cached')).toBe('');

    worktree.writeFiles({ 'crlf.txt': 'a\r\nd\r\n' });
    expect((await applyTask(task, env)).changedPaths).toEqual(['crlf.txt']);
    expect(await discardTask(task, env)).toMatchObject({ hasSavedChanges: false, keptBranch: task.branch });
    expect(findTaskById(task.name, '.', env)).toBeUndefined();
  });

  it('changes nothing on a conflict, and writes markers on request', async () => {
    const { env, checkout, startTask } = createProject({ 'a.txt': 'base\n' });
    const { task, worktree } = await startTask();
    worktree.writeFiles({ 'a.txt': 'task\n', 'b.txt': 'clean\n', 'data/new.txt': 'new\n' });
    checkout.writeFiles({ 'a.txt': 'user\n', data: 'untracked\n' });
    const expectedResult = { isApplied: false, changedPaths: [], conflictedPaths: ['a.txt', 'data/new.txt'] };
    expect(await applyTask(task, env)).toEqual(expectedResult);
    expect(await applyTask(task, env, { withConflicts: true })).toEqual(expectedResult);
    expect(checkout.runGit('status', '--porcelain')).toBe(' M a.txt\n?? data\n');
    expect(checkout.readFile('a.txt')).toBe('user\n');

    rmSync(checkout.getPath('data'));
    await applyTask(task, env, { withConflicts: true });
    expect(checkout.readFile('a.txt')).toBe('<<<<<<< yours\nuser\n=======\ntask\n>>>>>>> task\n');
    expect((await discardTask(task, env)).hasSavedChanges).toBe(true);
  });

  it.each([false, true])('finishes an interrupted apply, with conflicts: %s', async (withConflicts) => {
    const { env, checkout, startTask } = createProject({ 'a.txt': LINES, 'z.txt': 'base\n' });
    const { task, worktree } = await startTask();
    renameSync(worktree.getPath('a.txt'), worktree.getPath('b.txt'));
    worktree.writeFiles({ 'z.txt': 'task\n' });
    checkout.writeFiles({ 'a.txt': `${LINES}user\n` });
    if (withConflicts) checkout.writeFiles({ 'z.txt': 'user\n' });
    const originalRename = fs.renameSync;
    const renameSpy = vi.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
      if (`${to}` === checkout.getPath('z.txt')) throw new Error('EIO');
      originalRename(from, to);
    });
    syncBuiltinESMExports();
    const error = await applyTask(task, env, { withConflicts }).catch((caught) => caught);
    renameSpy.mockRestore();
    syncBuiltinESMExports();
    expect(error.message).toContain('apply again to finish');
    expect(checkout.readFile('a.txt')).toBe(`${LINES}user\n`);

    expect(await applyTask(task, env)).toEqual({
      isApplied: true,
      changedPaths: ['a.txt', 'z.txt'],
      conflictedPaths: withConflicts ? ['z.txt'] : [],
    });
    expect(checkout.readFile('b.txt')).toBe(`${LINES}user\n`);
    expect(checkout.readFile('z.txt')).toContain('task\n');
  });

  it('saves unapplied changes at discard, also after the user has reverted an apply', async () => {
    const { env, checkout, startTask } = createProject({ 'a.txt': 'base\n' });
    const { task, worktree } = await startTask();
    worktree.writeFiles({ 'a.txt': 'task\n', 'b.txt': 'new\n' });
    await applyTask(task, env);
    checkout.runGit('checkout', '.');
    expect(await discardTask(task, env)).toMatchObject({ hasSavedChanges: true, keptBranch: 'task' });
    expect(existsSync(task.directory)).toBe(false);
    expect(listTasks(env)).toEqual([]);
    expect(checkout.runGit('worktree', 'list')).not.toContain('.agents');
    expect(checkout.runGit('show', 'task:a.txt')).toBe('task\n');
    checkout.runGit('gc', '--prune=now');
    await applyTask(task, env);
    expect(checkout.readFile('a.txt')).toBe('task\n');
  });

  it('applies changes in a submodule, and runs no hook, filter or monitor', async () => {
    const { home, env, checkout, startTask } = createProject({
      '.gitattributes': '* filter=x diff=x merge=x\n',
    });
    createRepository(join(home, 'library'), env, { 'lib.txt': 'base\n', '.gitattributes': '* filter=x\n' });
    checkout.runGit('submodule', 'add', join(home, 'library'), 'vendor');
    checkout.commitFiles({ 'a.txt': LINES });
    const markerPath = join(home, 'marker');
    const program = checkout.getPath('.git/hooks/post-checkout');
    const configureProgram = ({ runGit }) => {
      for (const key of [
        'filter.x.clean',
        'filter.x.smudge',
        'diff.x.textconv',
        'merge.x.driver',
        'core.fsmonitor',
      ])
        runGit('config', key, program);
    };
    for (const hook of ['post-checkout', 'reference-transaction', 'post-index-change']) {
      checkout.writeFiles({ [`.git/hooks/${hook}`]: `#!/bin/sh\n: > '${markerPath}'\n` });
      chmodSync(checkout.getPath(`.git/hooks/${hook}`), 0o755);
    }
    configureProgram(checkout);
    configureProgram(openWorkingTree(checkout.getPath('vendor'), env));
    const { task, worktree } = await startTask();
    expect(worktree.readFile('vendor/lib.txt')).toBe('base\n');
    rmSync(worktree.getPath('.git'));
    for (const path of ['', 'vendor', 'nested'])
      configureProgram(createRepository(worktree.getPath(path), env));
    worktree.writeFiles({ 'vendor/lib.txt': 'task\n', 'nested/new.txt': 'new\n', 'a.txt': `${LINES}task\n` });
    checkout.writeFiles({ 'a.txt': `user\n${LINES}` });
    expect((await getTaskStats(task, env)).fileCount).toBe(3);
    expect((await applyTask(task, env)).changedPaths).toEqual(['a.txt', 'nested/new.txt', 'vendor/lib.txt']);
    expect(checkout.readFile('vendor/lib.txt')).toBe('task\n');
    worktree.writeFiles({ 'vendor/lib.txt': 'later\n' });
    expect((await discardTask(task, env)).hasSavedChanges).toBe(true);
    expect(existsSync(markerPath)).toBe(false);
  });

  it('works in a repository with no commit', async () => {
    const { env, checkout, startTask } = createProject();
    const { task, worktree } = await startTask();
    worktree.writeFiles({ 'a.txt': 'task\n' });
    await applyTask(task, env);
    expect(await discardTask(task, env)).toMatchObject({ hasSavedChanges: false });
    expect(checkout.runGit('status', '--porcelain')).toBe('?? a.txt\n');
    expect(checkout.runGit('branch')).toBe('');
  });

  it('applies only the commits of a deleted worktree', async () => {
    const { env, checkout, startTask } = createProject({ 'a.txt': 'base\n' });
    const { task, worktree } = await startTask();
    worktree.commitFiles({ 'b.txt': 'committed\n' });
    rmSync(task.directory, { recursive: true });
    expect((await applyTask(task, env)).changedPaths).toEqual(['b.txt']);
    await discardTask(task, env);
    expect(checkout.runGit('worktree', 'list')).not.toContain('.agents');
  });

  it("takes a worktree's first snapshot from the task's index, with the same result as a full scan", async () => {
    const { env, checkout, startTask } = createProject({
      'a/kept.txt': LINES,
      'a/edited.txt': 'base\n',
      'deleted.txt': 'x',
      'secret.txt': 'secret',
    });
    const { task, worktree } = await startTask();
    worktree.writeFiles({ 'a/edited.txt': 'task\n', 'new.txt': 'new\n', '.gitignore': 'secret.txt\n' });
    rmSync(worktree.getPath('deleted.txt'));
    using store = await SnapshotStore.open(task.directory, env);
    const { tree } = await takeSnapshot(store, () => {});
    expect(await store.git.run(['count-objects', '-v'])).toContain('in-pack: 2');
    await store.git.run(['fsck', '--connectivity-only', tree]);
    await expect(
      store.git.run(['cat-file', '-e', checkout.runGit('rev-parse', 'HEAD:secret.txt').trim()]),
    ).rejects.toThrow();
    rmSync(join(getStoreDirectory(task.directory, env), 'cache.index'));
    store.deleteIndex();
    expect((await takeSnapshot(store, () => {})).tree).toBe(tree);
  });

  it('rejects a used name and a directory outside a repository', async () => {
    const { home, env, startTask } = createProject({ 'a.txt': 'base\n' });
    await startTask('feature/one');
    for (const name of ['feature/one', 'feature-one', '..'])
      await expect(startTask(name)).rejects.toThrow(TaskInputError);
    await expect(createTask({ cwd: home, env })).rejects.toThrow('needs a git repository');
  });

  it("shares the project's rules and approval, and is hidden from the checkout's sessions", async () => {
    const { project, env, startTask } = createProject({
      '.mcp.json': '{"mcpServers":{"a":{"command":"a"}}}',
    });
    const { task } = await startTask();
    await new RuleStore(project, env).add(parseRule('write(docs/*)', project));
    await new RuleStore(task.directory, env).add(parseRule('bash(npm test)', task.directory));
    for (const cwd of [project, task.directory])
      expect(new RuleStore(cwd, env).read().map((rule) => formatRule(rule, cwd))).toEqual([
        'write(docs/*)',
        'bash(npm test)',
      ]);
    readProjectMcpFile(project, env).storeDecision('approved');
    expect(readProjectMcpFile(task.directory, env).status).toBe('approved');

    expect(await listProjectFiles(project, env, new AbortController().signal)).toEqual(['.mcp.json']);
    using store = await SnapshotStore.open(project, env);
    const { tree } = await takeSnapshot(store, () => {});
    const paths = await store.git.readList(['ls-tree', '-r', '-z', '--name-only', tree]);
    expect(paths.filter((path) => path.endsWith('.mcp.json'))).toEqual(['.mcp.json']);
  });
});
