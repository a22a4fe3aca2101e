import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { createHome } from '../../../fixtures/home.js';
import { RecordStore } from '../../../src/claw/record-store.js';
import { readSettings, writeSettings } from '../../../src/dsh/session/settings-store.js';
import { deleteSessionData } from '../../../src/session/host/delete-session-data.js';

const IDENTITY_CODEC = { encode: (record) => record, decode: (stored) => stored };
const SETTINGS = { mode: { preset: 'read-only', plan: true }, options: { model: 'a' }, isModeLogged: false };

it("deletes one session's settings and claw records, even if another store fails", async () => {
  const { home, env, remove } = createHome();
  onTestFinished(remove);
  const hnxHome = join(home, '.hnx');
  vi.stubEnv('HNX_HOME', hnxHome);
  onTestFinished(() => void vi.unstubAllEnvs());
  const openStores = (id) =>
    ['delegation', 'closeout'].map((kind) => new RecordStore(kind, id, IDENTITY_CODEC));
  const record = { id: 'record', createdAt: 0 };
  for (const sessionId of ['deleted', 'kept']) {
    writeSettings(sessionId, env, SETTINGS);
    for (const store of openStores(sessionId)) store.save(record);
  }
  mkdirSync(join(hnxHome, 'chat', 'history.jsonl'), { recursive: true, mode: 0o700 });
  await expect(deleteSessionData('deleted', env, new Set())).rejects.toThrow('some of its data remains');
  expect(readSettings('deleted', env)).toBeUndefined();
  expect(openStores('deleted').flatMap((store) => store.loadAll())).toEqual([]);
  expect(readSettings('kept', env)).toEqual(SETTINGS);
  expect(openStores('kept').flatMap((store) => store.loadAll())).toEqual([record, record]);
});
