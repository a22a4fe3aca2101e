import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createHome } from '../../../fixtures/home.js';
import { readSettings, writeSettings } from '../../../src/dsh/session/settings-store.js';

const SETTINGS = { mode: { preset: 'read-only', plan: true }, options: { model: 'a' }, isModeLogged: false };

it('rejects a settings file that is corrupt or has a newer format version', () => {
  const { home, env, remove } = createHome();
  onTestFinished(remove);
  const hnxHome = join(home, '.hnx');
  writeSettings('session', env, SETTINGS);
  expect(readSettings('session', env)).toEqual(SETTINGS);
  const path = join(hnxHome, 'settings', readdirSync(join(hnxHome, 'settings'))[0]);
  expect(JSON.parse(readFileSync(path, 'utf8')).version).toBe(1);
  for (const content of ['{', 'null', '{"version":2,"options":{}}', '{"version":1,"options":{},"mode":{}}']) {
    writeFileSync(path, content);
    expect(() => readSettings('session', env)).toThrow(path);
  }
});
