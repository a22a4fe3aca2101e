import { defineConfig } from 'vitest/config';
import { limits } from './vitest.config.ts';

const WINE = process.env.HNX_TEST_WINE === '1';

/** What `npm run test:windows` runs. A test file joins it by being named `*.portable.test.ts`. */
export default defineConfig({
  test: {
    ...limits,
    include: ['test/transport/**/*.test.ts', 'test/**/*.portable.test.ts'],
    exclude: ['**/*.dsh.test.ts'],
    // Wine has no process table to scan.
    globalSetup: WINE ? [] : ['test/support/leak-setup.ts'],
    maxWorkers: 2,
  },
});
