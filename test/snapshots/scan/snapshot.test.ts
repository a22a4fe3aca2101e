import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { acquireLock } from '../../../src/os/lock.js';
import { createPatch, resolveWorkspace, SnapshotStore } from '../../../src/snapshots/index.js';
import { hashKey } from '../../../src/snapshots/store/store.js';
import { createWorkspace, readStoredObjects } from '../workspace.js';

const readPatch = (session) =>
  session.withHistory(async (undoHistory) => {
    await undoHistory.purgeIgnoredContent();
    return (await createPatch(undoHistory.store, undoHistory.combineTurns(undoHistory.history.turns).changes))
      .patch;
  });

it('leaves the user’s repository unchanged, runs none of its programs, and covers nested repositories', async () => {
  const workspace = createWorkspace();
  const { project, home, env } = workspace;
  workspace.runShell(`
    git init -q; git init -q inner; echo old > inner/file; echo staged > a; git add a; printf 'unstaged\\r\\n' > a
    mkdir bin; printf '#!/bin/sh\\ntouch ~/ran\\n' > bin/git; chmod +x bin/git; cp bin/git .git/hooks/post-index-change
    for scope in --local --global; do for key in core.fsmonitor core.pager filter.x.clean diff.x.textconv diff.external; do
      git config $scope $key $PWD/bin/git; done; done
    echo '* filter=x text=auto -diff' > .gitattributes`);
  env.PATH = `${project}/bin:${env.PATH}`;
  const before = workspace.readState();
  await workspace.runCommandTurn('echo new > a; rm inner/file; mv bin tools');
  expect(await readPatch(workspace)).toMatch(/-unstaged\r\n\+new\n.*-old\n.*rename from bin\/git/s);
  await workspace.undo();
  expect(workspace.readState()).toEqual(before);
  expect(existsSync(join(home, 'ran'))).toBe(false);
  expect(statSync(join(home, '.hnx/snapshots/v2')).mode & 0o777).toBe(0o700);
  await expect(SnapshotStore.open(project, { ...env, PATH: `${project}/bin` })).rejects.toThrow('no git');
  expect(() => resolveWorkspace(home, env)).toThrow('is writable from the workspace');
});

it('finds git by PATH when another variable is called `path`', async () => {
  const { project, env } = createWorkspace();
  using store = await SnapshotStore.open(project, { ...env, path: '/notes' });
  expect(existsSync(join(store.directory, 'HEAD'))).toBe(true);
});

it('reports uncovered paths, and never treats them as files that the turn created', async () => {
  const workspace = createWorkspace();
  workspace.runShell(`printf '.env\\nbuild/\\n' > .gitignore; echo secret > .env; mkdir build; echo x > build/x
    truncate -s 11M big; echo small > grows`);
  await workspace.runCommandTurn(': > .gitignore; echo tiny > big; truncate -s 11M grows; echo x > .GIT');
  expect(await workspace.undo()).toEqual({
    skipped: { grows: expect.stringContaining('exceeds the snapshot limit') },
    omitted: { '.env': 'ignored', build: 'ignored', '.GIT': 'ignored', big: 'large', grows: 'large' },
  });
  expect(workspace.runShell('cat .env build/x big')).toBe('secret\nx\ntiny\n');
});

it.each([
  ['a parent’s .gitignore', 'echo /app/.env.local > .gitignore'],
  ['a .gitignore with a BOM and CRLF', "printf '\\xef\\xbb\\xbf.env.local\\r\\n' > .gitignore"],
  ['info/exclude', 'echo app/.env.local >> .git/info/exclude'],
  [
    'the default global file',
    "mkdir -p ~/.config/git; printf '\\xef\\xbb\\xbf.env.*\\r\\n' > ~/.config/git/ignore",
  ],
  [
    'a configured global file',
    "git config --global core.excludesFile '~/忽略 list'; echo '.env.*' > ~/'忽略 list'",
  ],
  ['a pattern in another case', 'git config core.ignoreCase true; echo .ENV.LOCAL > .gitignore'],
  [
    'the info/exclude of a worktree’s repository',
    `echo .env.local > .git/info/exclude; mv .git ../main.git
    mkdir -p ../main.git/worktrees/w; echo ../.. > ../main.git/worktrees/w/commondir
    cp ../main.git/HEAD ../main.git/worktrees/w; echo gitdir: ../main.git/worktrees/w > .git`,
  ],
])('stores no file that %s ignores, from the start or later', async (_, addRule) => {
  const workspace = createWorkspace();
  const session = workspace.openSession('a', 'app');
  workspace.runShell('git init -q; mkdir app; echo secret-1 > app/.env.local');
  await session.runCommandTurn('echo secret-2 > .env.local; echo one > a');
  expect(readStoredObjects(workspace)).toContain('secret-2');
  workspace.runShell(addRule);
  expect(await readPatch(session)).not.toContain('secret');
  await session.runCommandTurn('echo secret-3 > .env.local; echo two > a');
  expect(readStoredObjects(workspace)).not.toContain('secret');
  for (const turn of ['second', 'first'])
    expect((await session.undo()).omitted, turn).toEqual({ '.env.local': 'ignored' });
  expect(workspace.runShell('ls -A app; cat app/.env.local')).toBe('.env.local\nsecret-3\n');
});

it('applies a nested repository’s rules, and drops a directory that the turn itself ignores', async () => {
  const workspace = createWorkspace();
  workspace.runShell(`git init -q inner; echo /key > inner/.git/info/exclude; echo secret > inner/key
    mkdir -p private/deep; echo secret-too > private/deep/a`);
  await workspace.runCommandTurn('echo private/ > .gitignore; echo more >> private/deep/a; echo a > inner/a');
  expect(readStoredObjects(workspace)).not.toContain('secret');
  expect(await workspace.undo()).toEqual({ skipped: {}, omitted: { private: 'ignored' } });
  expect(workspace.runShell('ls inner; cat private/deep/a')).toBe('key\nsecret-too\nmore\n');
  // Without the rule, the directory is covered again.
  await workspace.runCommandTurn('rm -r private');
  await workspace.undo();
  expect(workspace.runShell('cat private/deep/a')).toBe('secret-too\nmore\n');
});

it('drops a deleted file that has become ignored, and keeps only a version that force has overwritten', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('echo secret | tee moved.env forced.env');
  await workspace.runCommandTurn('echo secret-too > forced.env');
  workspace.runShell('echo user > forced.env');
  await workspace.undo({ force: true });
  await workspace.runCommandTurn("echo '*.env' > .gitignore; mv moved.env other.env");
  expect(readStoredObjects(workspace)).not.toContain('secret');
  await workspace.runRestore({ kind: 'recover', operationNumber: 1 });
  expect(workspace.runShell('cat forced.env')).toBe('user\n');
});

it('leaves no window open after a tool is cancelled during its snapshot', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('touch kept');
  const abortController = new AbortController();
  await workspace.runTurn(async ({ sendReport }) => {
    const started = sendReport({ running: true, canWriteAnywhere: true }, abortController.signal);
    await setImmediate();
    abortController.abort();
    await Promise.all([started, sendReport({ running: false })]);
  });
  expect(await workspace.withHistory(({ history }) => history.openWindow)).toBeUndefined();
});

it('detects an edit with the same size and timestamp second, in a snapshot of the next second', async () => {
  const workspace = createWorkspace();
  function waitForNextSecond() {
    // A file's timestamp can lag the clock by some milliseconds.
    const deadline = (Math.floor(Date.now() / 1000) + 1) * 1000 + 20;
    return expect.poll(() => Date.now()).toBeGreaterThan(deadline);
  }
  await waitForNextSecond();
  workspace.runShell('echo old > edited; echo old > removed');
  const before = workspace.readState();
  await workspace.runCommandTurn(() => {
    workspace.runShell('echo new > edited; rm removed');
    return waitForNextSecond();
  });
  await workspace.undo();
  expect(workspace.readState()).toEqual(before);
});

it('disables snapshots in an oversized workspace, and reports the reason on undo', async () => {
  const workspace = createWorkspace();
  workspace.runShell('truncate -s 10M $(seq 103)');
  await workspace.runCommandTurn('true');
  expect((await workspace.undo()).blocked).toContain('more than 250,000 files or 1 GiB');
});

it('stops waiting for a locked store when the wait is cancelled', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('touch a');
  using _lock = await acquireLock(join(workspace.home, '.hnx/snapshots/locks', hashKey(workspace.project)));
  const abortController = new AbortController();
  const waiting = workspace.withHistory(() => 'ran', abortController.signal);
  abortController.abort();
  await expect(waiting).rejects.toThrow('aborted');
});
