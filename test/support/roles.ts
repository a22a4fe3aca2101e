import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll } from 'vitest';
import { createHome, type Home } from '../../fixtures/home.js';

/** Builds fixtures/process-roles.ts for one test file. Returns a function that builds a role's command line. */
export function useRoles(): (...args: string[]) => string[] {
  let home: Home;
  const getBundlePath = (): string => join(home.home, 'roles.cjs');
  beforeAll(() => {
    home = createHome();
    const entry = fileURLToPath(new URL('../../fixtures/process-roles.ts', import.meta.url));
    buildSync({ entryPoints: [entry], bundle: true, platform: 'node', outfile: getBundlePath() });
  });
  afterAll(() => home.remove());
  return (...args) => [process.execPath, getBundlePath(), process.platform, ...args];
}
