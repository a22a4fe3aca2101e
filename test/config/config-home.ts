import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';

/** Writes config.yaml in `home`, and returns its path. */
export function writeConfig(home, content) {
  mkdirSync(join(home, '.hnx'), { recursive: true, mode: 0o700 });
  const path = join(home, '.hnx', 'config.yaml');
  writeFileSync(path, content, { mode: 0o600 });
  return path;
}

export function createConfigHome(content) {
  const testHome = createHome({ name: '家 home' });
  onTestFinished(testHome.remove);
  return { ...testHome, configPath: writeConfig(testHome.home, content) };
}
