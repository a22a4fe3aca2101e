import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { copyLegacyFiles, LEGACY_SESSION_ID } from '../../../fixtures/stored/legacy-home.js';
import { maintainStores } from '../../../src/snapshots/index.js';
import { createWorkspace, readStoredObjects } from '../workspace.js';

/** Installs the store that 0.2.1 wrote, with its workspace: one turn, and a second one that a forced undo has reverted. */
function createVersion1Store(workspace) {
  copyLegacyFiles(workspace.home, 'snapshots');
  const storesDirectory = join(workspace.home, '.hnx/snapshots/v1');
  // git requires this directory, and the fixture cannot contain an empty one.
  mkdirSync(join(storesDirectory, readdirSync(storesDirectory)[0], 'refs'));
  workspace.runShell(`umask 022; git init -q; echo .env.local > .gitignore; mkdir -p app; cd app
    echo KEY=new-secret > .env.local; echo two > a; echo one > b`);
}

it('migrates a store of 0.2.1 with its undo and redo history, and without its ignored files', async () => {
  const workspace = createWorkspace();
  createVersion1Store(workspace);
  expect(readStoredObjects(workspace)).toContain('secret');
  await maintainStores(workspace.env);
  expect(readStoredObjects(workspace)).not.toContain('secret');
  expect(existsSync(join(workspace.home, '.hnx/snapshots/v1'))).toBe(false);

  const session = workspace.openSession(LEGACY_SESSION_ID, 'app');
  await session.redo();
  expect(workspace.runShell('cat app/b app/c')).toBe('user\nnew\n');
  await session.undo();
  expect(await session.undo()).toEqual({ skipped: {}, omitted: { '.env.local': 'ignored' } });
  expect(workspace.runShell('ls app; cat app/a app/b app/.env.local')).toBe(
    'a\nb\nempty\none\nuser\nKEY=new-secret\n',
  );
});

it('migrates a store when its workspace is next used, and requires consent to restore a migrated turn', async () => {
  const workspace = createWorkspace();
  createVersion1Store(workspace);
  const { skipped } = await workspace.openSession(LEGACY_SESSION_ID, 'app').undo({ consent: 'unavailable' });
  expect(Object.keys(skipped).toSorted()).toEqual(['a', 'empty']);
});

it('imports the turns that 0.2.1 stored after an earlier migration, without duplicates', async () => {
  const workspace = createWorkspace();
  workspace.runShell('mkdir app');
  const session = workspace.openSession(LEGACY_SESSION_ID, 'app');
  await session.runCommandTurn('touch later');
  for (let count = 0; count < 2; count++) {
    createVersion1Store(workspace);
    await maintainStores(workspace.env);
  }
  const labels = await session.withHistory(({ history }) => history.turns.map(({ label }) => label));
  expect(labels).toEqual(['first #script0', 'second #script1', 'prompt']);
});
