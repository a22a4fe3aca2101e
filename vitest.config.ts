import { defineConfig } from 'vitest/config';

export const limits = {
  testTimeout: 90_000,
  hookTimeout: 90_000,
  expect: { poll: { timeout: 30_000, interval: 10 } },
};

export default defineConfig({
  test: {
    globalSetup: ['test/support/build-setup.ts', 'test/support/leak-setup.ts'],
    maxWorkers: 2,
    projects: [
      { test: { ...limits, name: 'unit', include: ['test/**/*.test.ts'], exclude: ['**/*.dsh.test.ts'] } },
      {
        test: {
          ...limits,
          name: 'dsh',
          // A worker keeps its modules, and with them its shared dsh, from one file to the next.
          isolate: false,
          include: ['test/**/*.dsh.test.ts'],
          globalSetup: ['test/support/dsh-setup.ts'],
        },
      },
    ],
  },
});
