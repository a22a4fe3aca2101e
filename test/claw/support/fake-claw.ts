import { join } from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { installClaw } from '../../../fixtures/claw/install.js';
import { createHome } from '../../../fixtures/home.js';

/** Gives the test process a temporary home directory, with the fake claw on PATH. */
export function useFakeClaw() {
  const home = createHome();
  beforeAll(async () => {
    const env = { ...home.env, ...(await installClaw(join(home.home, 'bin'), 'fake')) };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  });
  afterAll(() => {
    vi.unstubAllEnvs();
    home.remove();
  });
  return home;
}
