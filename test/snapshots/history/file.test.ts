import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { readHistory, writeHistory } from '../../../src/snapshots/history/file.js';
import { hasEffects } from '../../../src/snapshots/history/state.js';
import { SnapshotStore, SnapshotsUnavailableError } from '../../../src/snapshots/index.js';
import { createWorkspace } from '../workspace.js';

const getFixturePath = (name) =>
  fileURLToPath(new URL(`../../../fixtures/stored/snapshots-v2/${name}`, import.meta.url));
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

it('decodes a history file of format 2', () => {
  const { turns, operations, openWindow } = readHistory(getFixturePath('history.json'));
  expect(turns.filter(hasEffects).map(({ label }) => label)).toEqual(['first', 'second', 'third']);
  expect(turns[0].changes.map(({ path, attribution }) => `${path} ${attribution}`)).toContain(
    'edited confirmed',
  );
  expect(operations.map(({ groupNumber }) => groupNumber)).toEqual([1, 1, 3, 4]);
  expect(operations[0].skipped[0].requires).toBe('consent');
  expect(openWindow?.turn.label).toBe('fourth');
});

it('encodes a decoded history with the same stored keys and values', () => {
  const file = join(createWorkspace().home, 'history.json');
  const stored = readJson(getFixturePath('history.json'));
  // The only optional key that the fixture lacks.
  Object.assign(stored.turns[1].changes[0], { attribution: 'foreign', cause: 'not-writable' });
  writeFileSync(file, JSON.stringify(stored));
  writeHistory(file, readHistory(file));
  expect(readJson(file)).toEqual(stored);
});

it('reads a truncated history file as empty, and rejects a newer format version', () => {
  const file = join(createWorkspace().home, 'history.json');
  writeFileSync(file, '{"version":2,"tur');
  expect(readHistory(file)).toEqual({ turns: [], operations: [], operationCount: 0 });
  writeFileSync(file, '{"version":3}');
  expect(() => readHistory(file)).toThrow(SnapshotsUnavailableError);
});

it('rewrites store metadata of format 2 with the same stored keys and values', async () => {
  const { project, env } = createWorkspace();
  const stored = { ...readJson(getFixturePath('store.json')), tooLargeUntil: 1, hasIgnoredContent: true };
  const emptyStore = await SnapshotStore.open(project, env);
  emptyStore[Symbol.dispose]();
  const file = join(emptyStore.directory, 'store.json');
  writeFileSync(file, JSON.stringify(stored));
  using store = await SnapshotStore.open(project, env);
  store.updateMetadata({ sizeBytes: 7 });
  expect(readJson(file)).toEqual({ ...stored, sizeBytes: 7 });
});
