import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import {
  deleteSessionSnapshots,
  enforceSizeLimit,
  executeRestore,
  maintainStores,
} from '../../../src/snapshots/index.js';
import { createWorkspace, readStoredObjects } from '../workspace.js';

const DAY_MS = 24 * 60 * 60_000;

it('deletes a session’s content, and the store with its last session', async () => {
  const workspace = createWorkspace();
  const otherSession = workspace.openSession('b');
  await workspace.runCommandTurn('echo only-in-a > a');
  await workspace.undo();
  await otherSession.runCommandTurn('echo only-in-b > b');
  await deleteSessionSnapshots('a', workspace.env);
  expect(readStoredObjects(workspace).match(/only-in-\w/g)).toEqual(['only-in-b']);
  await deleteSessionSnapshots('b', workspace.env);
  expect(readdirSync(join(workspace.home, '.hnx/snapshots/v2'))).toEqual([]);
});

it('evicts turns above the size limit, keeps replaced versions, and then stops at an evicted turn', async () => {
  const workspace = createWorkspace();
  workspace.runShell('mkdir one two');
  const [evictedSession, currentSession] = [
    workspace.openSession('a', 'one'),
    workspace.openSession('b', 'two'),
  ];
  const promptTime = Date.now();
  await evictedSession.runCommandTurn('head -c 1M /dev/urandom > big');
  await evictedSession.runCommandTurn('echo agent > a');
  workspace.runShell('echo user > one/a');
  await evictedSession.undo({ force: true });
  await currentSession.runCommandTurn('touch b');
  await currentSession.withHistory(({ store }) => enforceSizeLimit(store, 500_000));
  expect(readStoredObjects(workspace).length).toBeLessThan(10_000);
  const outcome = await evictedSession.withHistory((undoHistory) => {
    undoHistory.addUnrecordedTurns([{ time: promptTime, label: 'big', mayHaveWritten: true }]);
    return executeRestore(undoHistory, { kind: 'undo' }, {});
  });
  expect(outcome.reason).toMatch(/“big” ran without a snapshot: .*evicted/);
  await evictedSession.redo();
  expect(workspace.runShell('cat one/a')).toBe('user\n');
});

it('deletes snapshots after 30 days', async () => {
  const workspace = createWorkspace();
  await workspace.runCommandTurn('echo old-content > a');
  await workspace.runCommandTurn('echo new-content > a');
  await maintainStores(workspace.env, Date.now() + 29 * DAY_MS);
  expect(readStoredObjects(workspace)).toContain('old-content');
  await maintainStores(workspace.env, Date.now() + 31 * DAY_MS);
  expect(readdirSync(join(workspace.home, '.hnx/snapshots/v2'))).toEqual([]);
});
