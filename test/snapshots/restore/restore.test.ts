import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { executeRestore } from '../../../src/snapshots/index.js';
import { FOREIGN_REASONS } from '../../../src/snapshots/restore/plan.js';
import { createSession, createWorkspace, readDirectoryState } from '../workspace.js';

const FORCE = { force: true };
const CHANGED = FOREIGN_REASONS['changed-later'];
const ONLY_COPY = expect.stringContaining('only copy');
const GIT_INIT = 'git init -q -b main; git config user.name test; git config user.email test@example.com';
/** A directory on a volume that ignores case, such as a mounted exFAT image. */
const CASE_INSENSITIVE_DIRECTORY = process.env.HNX_TEST_CASE_INSENSITIVE_DIRECTORY;

it('restores the original with force after an undo and a redo that skipped the file', async () => {
  const workspace = createWorkspace();
  workspace.runShell('echo original | tee a b');
  await workspace.runCommandTurn('echo agent | tee a b');
  workspace.runShell('echo user > b');
  expect((await workspace.undo()).skipped).toEqual({ b: CHANGED });
  await workspace.redo();
  await workspace.undo();
  await workspace.undo(FORCE);
  expect(workspace.runShell('cat a b')).toBe('original\noriginal\n');
  await workspace.redo();
  expect(workspace.runShell('cat a b')).toBe('agent\nuser\n');
});

it('keeps each version that a forced undo or redo replaces, also after more turns', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('echo agent > a');
  workspace.runShell('echo first > a');
  await workspace.undo(FORCE);
  workspace.runShell('echo second > a');
  await workspace.redo(FORCE);
  await workspace.runCommandTurn('echo later > a');
  const recoverOperation = (operationNumber, options) =>
    workspace.runRestore({ kind: 'recover', operationNumber }, options);
  expect((await recoverOperation(2)).operation.skipped).toMatchObject([{ path: 'a', reason: CHANGED }]);
  for (const [operationNumber, content] of [
    [2, 'second\n'],
    [1, 'first\n'],
    [4, 'later\n'],
  ]) {
    await recoverOperation(operationNumber, FORCE);
    expect(workspace.runShell('cat a')).toBe(content);
  }
  await expect(recoverOperation(99)).rejects.toThrow('there is no restore point 99');
});

it.each([
  ['a large file', 'truncate -s 12M data', 'gzip data; mv data.gz archive'],
  ['an ignored file', 'echo data > .gitignore; echo only > data', 'tar cf archive data; rm data'],
  [
    'a file in an ignored directory',
    'echo logs > .gitignore; mkdir logs; touch logs/a',
    'tar cf archive logs; rm logs/a',
  ],
])('keeps the files that a turn created if it deleted %s', async (_, setup, command) => {
  const workspace = createWorkspace();
  workspace.runShell(`${setup}; echo old > edited`);
  await workspace.runCommandTurn(`${command}; echo new > edited`);
  expect((await workspace.undo()).skipped).toEqual({ archive: ONLY_COPY });
  expect(workspace.runShell('cat edited; ls archive')).toBe('old\narchive\n');
  await workspace.undo(FORCE);
  expect(existsSync(join(workspace.project, 'archive'))).toBe(false);
});

it.each([
  ['the turn', 'git checkout -q other; echo agent > a', 'true'],
  ['the user', 'echo agent > a', 'git checkout -q other'],
])('writes nothing without force after %s has switched branch', async (_, command, userCommand) => {
  const workspace = createWorkspace();
  workspace.runShell(`${GIT_INIT}; echo old > a; git add a; git commit -qm a; git branch other`);
  await workspace.runCommandTurn(command);
  workspace.runShell(userCommand);
  expect((await workspace.undo()).blocked).toMatch(/on the branch "other", and these files are from "main"/);
  expect(workspace.runShell('cat a')).toBe('agent\n');
  await workspace.undo(FORCE);
  expect(workspace.runShell('cat a')).toBe('old\n');
  workspace.runShell('git checkout -q main');
  expect((await workspace.redo()).blocked).toMatch(/"main", and these files are from "other"/);
});

it('reports a nested repository that the turn deleted, and checks the branch of a remaining one', async () => {
  const workspace = createWorkspace();
  workspace.runShell('mkdir inner kept; echo old | tee inner/a kept/a');
  await workspace.runCommandTurn('true');
  workspace.runShell('git init -q inner; git init -q -b main kept');
  await workspace.runCommandTurn('rm -rf inner; echo new > kept/a');
  workspace.runShell('git -C kept checkout -q -b other');
  expect((await workspace.undo()).blocked).toMatch(/the repository in kept is on the branch "other"/);
  expect((await workspace.undo(FORCE)).omitted).toEqual({ 'inner/.git': 'repository' });
  expect(workspace.runShell('ls -A inner; cat kept/a')).toBe('a\nold\n');
});

it('stops at a turn that has no snapshot, in an undo and in a rewind', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('touch first');
  await workspace.runTurn(async ({ sendReport }) => {
    workspace.runShell('touch second');
    await sendReport({ running: false, hasTimedOut: true });
  }, 'second');
  const blocked =
    'tools of the turn “second” ran without a snapshot: hnx-tap was suspended or not responding';
  expect(await workspace.undo()).toEqual({ blocked });
  await workspace.runCommandTurn('touch third');
  expect(await workspace.runRestore({ kind: 'rewind', promptTime: 0 })).toMatchObject({ reason: blocked });
  expect(workspace.runShell('ls')).toBe('first\nsecond\nthird\n');
  await workspace.runRestore({ kind: 'rewind', promptTime: 0 }, FORCE);
  expect(workspace.runShell('ls')).toBe('second\n');
});

it('keeps a file’s hard link', async () => {
  const workspace = createWorkspace();
  workspace.runShell('echo old > a; ln a b; ln a ../outside');
  await workspace.runCommandTurn('echo a longer text > a');
  expect((await workspace.undo()).skipped).toEqual({});
  expect(workspace.runShell('cat a b ../outside; stat -c %h a')).toBe('old\nold\nold\n3\n');
});

it('does not write through a hard link that the turn has made', async () => {
  const workspace = createWorkspace();
  workspace.runShell('echo old > a; echo user > b');
  await workspace.runCommandTurn('ln -f b a');
  await workspace.undo();
  expect(workspace.runShell('cat a b')).toBe('old\nuser\n');
});

it('applies force to the turn that was blocked, and not to what an earlier undo has skipped', async () => {
  const workspace = createWorkspace();
  workspace.runShell(GIT_INIT);
  await workspace.runCommandTurn('touch one');
  workspace.runShell('git checkout -q -b other');
  await workspace.runCommandTurn('touch two');
  workspace.runShell('echo user > two');
  await workspace.undo();
  expect(await workspace.undo()).toHaveProperty('blocked');
  await workspace.undo(FORCE);
  expect(workspace.runShell('ls; cat two')).toBe('two\nuser\n');
});

it('undoes a turn again after a recovery has reapplied it', async () => {
  const workspace = createWorkspace();
  for (const name of ['first', 'second']) await workspace.runCommandTurn(`touch ${name}`);
  await workspace.undo();
  await workspace.runRestore({ kind: 'recover', operationNumber: 1 });
  await workspace.undo();
  expect(workspace.runShell('ls')).toBe('first\n');
});

// Only root can assign an arbitrary group to a file.
it.runIf(process.getuid?.() === 0)('keeps a file’s group and owner', async () => {
  const workspace = createWorkspace();
  workspace.runShell('echo old | tee changed deleted; chown 1234:4321 changed; chgrp 4321 deleted');
  await workspace.runCommandTurn('echo new > changed; rm deleted');
  await workspace.undo();
  expect(statSync(join(workspace.project, 'changed'))).toMatchObject({ uid: 1234, gid: 4321 });
  expect(statSync(join(workspace.project, 'deleted')).gid).toBe(4321);
});

it.runIf(CASE_INSENSITIVE_DIRECTORY)('restores a name that differs only in case', async () => {
  const cwd = mkdtempSync(join(CASE_INSENSITIVE_DIRECTORY, 'hnx-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const session = createSession({ id: 'a', cwd, env: createWorkspace().env });
  await session.runCommandTurn('mkdir src; echo one > readme; echo two > src/a');
  const before = readDirectoryState(cwd);
  await session.runCommandTurn('mv readme x; mv x README; mv src x; mv x Src');
  const after = readDirectoryState(cwd);
  expect((await session.undo()).skipped).toEqual({});
  expect(readDirectoryState(cwd)).toEqual(before);
  await session.redo();
  expect(readDirectoryState(cwd)).toEqual(after);
});

it('restores two files whose names differ only in case or normalization, on a case-sensitive volume', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('echo one > readme; echo one > caf\u00e9');
  const before = workspace.readState();
  await workspace.runCommandTurn('echo two > README; echo two > cafe\u0301');
  await workspace.undo();
  expect(workspace.readState()).toEqual(before);
});

it('does not write through a symbolic link that has replaced a directory', async () => {
  const workspace = createWorkspace();
  workspace.runShell('mkdir sub ../outside; echo old > sub/a');
  await workspace.runCommandTurn('rm sub/a');
  workspace.runShell('rmdir sub; ln -s ../outside sub');
  expect((await workspace.undo(FORCE)).skipped).toEqual({ 'sub/a': '"sub" is not a directory' });
  expect(readdirSync(join(workspace.home, 'outside'))).toEqual([]);
});

it.runIf(process.platform === 'linux')(
  'writes nothing outside the workspace while a job swaps a directory with a symbolic link',
  async () => {
    const workspace = createWorkspace();
    workspace.runShell('mkdir sub ../outside; for f in $(seq 1500); do echo old > sub/$f; done');
    await workspace.runCommandTurn('rm sub/*');
    const script = `const fs = require('fs');
    const tryRename = (from, to) => { try { return !fs.renameSync(from, to); } catch {} };
    fs.symlinkSync('../outside', 'link');
    fs.writeSync(1, 'up');
    for (;;) for (const [from, to] of [['sub', 'away'], ['link', 'sub'], ['sub', 'link'], ['away', 'sub']])
      // The undo creates the directory again whenever it finds none.
      while (!tryRename(from, to)) tryRename(to, 'made' + Math.random());`;
    const job = spawn(process.execPath, ['-e', script], { cwd: workspace.project });
    onTestFinished(() => job.kill());
    await once(job.stdout, 'data');
    await workspace.withHistory((undoHistory) => executeRestore(undoHistory, { kind: 'undo' }, FORCE));
    job.kill();
    await once(job, 'exit');
    expect(readdirSync(join(workspace.home, 'outside'))).toEqual([]);
  },
);

it.each(['undo', 'redo'])('recovers by /%s from a kill in the middle of an undo', async (command) => {
  const workspace = createWorkspace();
  workspace.runShell('for n in $(seq 1000 1600); do echo old $n > $n; done');
  const before = workspace.readState();
  await workspace.runCommandTurn('for n in *; do echo new $n > $n; done; rm 1000 1600; mkdir 1600');
  const after = workspace.readState();
  const script = `
    const { executeRestore, SnapshotStore, UndoHistory } = await import(${JSON.stringify(new URL('../../../src/snapshots/index.ts', import.meta.url))});
    const { existsSync } = await import('node:fs');
    setInterval(() => existsSync(process.argv[1] + '/1000') && process.kill(process.pid, 'SIGKILL'));
    const store = await SnapshotStore.open(process.argv[1], process.env);
    await executeRestore(new UndoHistory(store, 'a'), { kind: 'undo' }, { all: true });`;
  const args = ['--import=tsx', '--input-type=module', '-e', script, workspace.project];
  const child = spawn(process.execPath, args, { env: workspace.env });
  await once(child, 'exit');
  expect(child).toMatchObject({ exitCode: null, signalCode: 'SIGKILL' });
  expect(workspace.readState()['1599']).toBe(after['1599']);
  expect((await workspace[command]({ consent: 'unavailable' })).skipped).toEqual({});
  expect(workspace.readState()).toEqual(command === 'undo' ? before : after);
});
