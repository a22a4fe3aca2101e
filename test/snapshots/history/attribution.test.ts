import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { executeRestore } from '../../../src/snapshots/index.js';
import { FOREIGN_REASONS } from '../../../src/snapshots/restore/plan.js';
import { createWorkspace } from '../workspace.js';

const NO_CONSENT = { consent: 'unavailable' };
const UNCONFIRMED = expect.stringContaining('while a command ran');

/** File timestamps come from a coarse clock. */
async function waitForClockTick() {
  const startedAt = Date.now();
  await expect.poll(() => Date.now()).toBeGreaterThan(startedAt + 45);
}

it('restores what an edit tool wrote, and requires consent for changes during a command', async () => {
  const workspace = createWorkspace();
  workspace.runShell('for name in edited both mine; do echo old > $name; done');
  await workspace.runTurn(async ({ editFile, runCommand }) => {
    await editFile('edited', 'agent\n');
    await editFile('deep/new', 'agent\n');
    await editFile('both', 'agent\n');
    await runCommand('echo command >> both; echo user > mine');
  });
  const afterTurn = workspace.readState();
  const pending = await workspace.withHistory(async (undoHistory) =>
    executeRestore(undoHistory, { kind: 'undo' }, {}),
  );
  expect(pending.unconfirmed.map(({ path }) => path)).toEqual(['both', 'mine']);
  expect(workspace.readState()).toEqual(afterTurn);

  expect((await workspace.undo(NO_CONSENT)).skipped).toEqual({ both: UNCONFIRMED, mine: UNCONFIRMED });
  expect(workspace.runShell('ls; cat edited mine')).toBe('both\nedited\nmine\nold\nuser\n');
  // No client could confirm, so the next undo targets the same turn.
  await workspace.undo({ consent: new Set(['both']) });
  expect(workspace.runShell('cat both mine')).toBe('old\nuser\n');
  await workspace.redo();
  expect(workspace.readState()).toEqual(afterTurn);
});

it('does not attribute a user’s save to the agent while no tool has write access', async () => {
  const workspace = createWorkspace();
  const saveFile = (name) => writeFileSync(join(workspace.project, name), 'user\n');
  await workspace.runTurn(async ({ editFile, runReadOnlyCommand }) => {
    await runReadOnlyCommand(() => saveFile('in-plan-mode'));
    await editFile('edited-twice', 'agent\n');
    saveFile('edited-twice');
    await editFile('edited-twice', 'agent again\n');
  });
  expect((await workspace.undo()).skipped).toEqual({
    'in-plan-mode': FOREIGN_REASONS['not-writable'],
    'edited-twice': FOREIGN_REASONS.interleaved,
  });
  await workspace.runTurn(async ({ runCommand, runReadOnlyCommand }) => {
    await runReadOnlyCommand(async () => {
      await waitForClockTick();
      saveFile('before');
      await waitForClockTick();
    });
    await runCommand('touch made');
    await runReadOnlyCommand(async () => {
      await waitForClockTick();
      saveFile('after');
    });
  });
  expect(Object.keys((await workspace.undo()).skipped)).toEqual(['after', 'before']);
  expect(workspace.runShell('ls')).toBe('after\nbefore\nedited-twice\nin-plan-mode\n');
});

it.each([
  ['the same directory', 'inner', 'inner'],
  ['a directory inside', '', 'inner'],
  ['a directory above', 'inner', ''],
])('skips what a session in %s wrote during a command, also after a redo', async (_, ownPath, otherPath) => {
  const workspace = createWorkspace();
  workspace.runShell('mkdir inner');
  const [ownSession, otherSession] = [
    workspace.openSession('own', ownPath),
    workspace.openSession('other', otherPath),
  ];
  await ownSession.runCommandTurn(async () => {
    workspace.runShell('touch inner/own');
    await otherSession.runTurn(({ editFile }) => editFile(otherPath ? 'shared' : 'inner/shared', 'other\n'));
  });
  expect(Object.values((await ownSession.undo()).skipped)).toEqual([FOREIGN_REASONS['other-session']]);
  for (const command of ['redo', 'undo', 'redo']) await ownSession[command]();
  expect(workspace.runShell('ls inner; cat inner/shared')).toBe('own\nshared\nother\n');
});

it('skips a command’s changes while a command of another session is running', async () => {
  const workspace = createWorkspace();
  await workspace.openSession('other').tools.sendReport({ running: true, canWriteAnywhere: true });
  await workspace.runCommandTurn('touch either');
  expect((await workspace.undo()).skipped).toEqual({ either: FOREIGN_REASONS['other-session'] });
});

it('does not attribute another session’s undo to a command', async () => {
  const workspace = createWorkspace();
  const otherSession = workspace.openSession('other');
  await otherSession.runCommandTurn('touch file');
  await workspace.runCommandTurn(() => otherSession.undo());
  expect((await workspace.undo()).skipped).toEqual({ file: FOREIGN_REASONS['other-session'] });
});

it('skips every change after a kill during a command', async () => {
  const workspace = createWorkspace();
  await workspace.killDuringCommand('touch by-command');
  workspace.runShell('touch by-user');
  const { unobserved } = FOREIGN_REASONS;
  expect((await workspace.undo()).skipped).toEqual({ 'by-command': unobserved, 'by-user': unobserved });
});

it('skips a file that was moved out of an ignored directory, and restores a rename with an edit', async () => {
  const workspace = createWorkspace();
  workspace.runShell('echo build/ > .gitignore; mkdir -p build/deep; echo only > build/deep/o; seq 9 > old');
  await waitForClockTick();
  await workspace.runCommandTurn('mv build/deep/o .; mv old new; echo 10 >> new');
  expect((await workspace.undo()).skipped).toEqual({ o: FOREIGN_REASONS['moved-in'] });
  expect(workspace.runShell('ls')).toBe('build\no\nold\n');
});

it('restores a moved directory whose file was saved right before the snapshot', async () => {
  const workspace = createWorkspace();
  workspace.runShell('mkdir old; touch old/a');
  await workspace.runCommandTurn('true');
  await workspace.runTurn(async ({ runCommand, runReadOnlyCommand }) => {
    writeFileSync(join(workspace.project, 'old/a'), 'user\n');
    await runReadOnlyCommand(waitForClockTick);
    await runCommand('mv old new');
  });
  expect((await workspace.undo()).skipped).toEqual({});
  expect(workspace.runShell('ls; cat old/a')).toBe('old\nuser\n');
});
