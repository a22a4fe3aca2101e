import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect } from 'vitest';
import { createFixtureEnv } from '../../fixtures/agent/command.js';
import { isDshAtLeast } from '../../fixtures/dsh/install.js';
import { getDaemonStatus } from '../../src/daemon/connect.js';
import { cliCommand, createTestEnvironment } from '../support/environment.js';

/** The files of the `acp` profile that dsh's first boot has created in this worker, by name. */
const profileFiles = new Map<string, Buffer>();

/** Returns the fixture agent's response to the prompt `count <count>`. */
export const getCountOutput = (count: number): string =>
  Array.from({ length: count }, (_, index) => `${index + 1} `).join('');

/** Creates a test environment with the daemon enabled. Without `dsh`, hnx-tap starts the fixture agent. */
export async function createDaemonEnvironment({ dsh = undefined, shared = false, variables = {} } = {}) {
  const testEnv = await createTestEnvironment({ dsh, shared });
  testEnv.useDaemon();
  Object.assign(testEnv.env, dsh ? {} : createFixtureEnv(), variables);
  const spawnCli = (args: string[], { env = {}, cwd = testEnv.project } = {}) =>
    execa(process.execPath, [...cliCommand.slice(1), ...args], {
      cwd,
      env: { ...testEnv.env, ...env },
      extendEnv: false,
      reject: false,
      stdin: 'ignore',
    });
  const getStatus = () => getDaemonStatus(testEnv.env);

  /** Starts a client with no session. It leaves every request pending until the test sets `onRequest`. */
  function startPassiveClient() {
    const client = testEnv.startAgent();
    client.onRequest = () => new Promise(() => {});
    return client;
  }

  /** Makes the processes that start after this call run timers of exactly `delaysMs` five times as fast. */
  function shortenTimeouts(...delaysMs: number[]) {
    const path = join(testEnv.home, 'shorten-timeouts.cjs');
    writeFileSync(
      path,
      `const { setTimeout } = globalThis;
      globalThis.setTimeout = (callback, delayMs, ...args) =>
        setTimeout(callback, ${JSON.stringify(delaysMs)}.includes(delayMs) ? delayMs / 5 : delayMs, ...args);`,
    );
    testEnv.env.NODE_OPTIONS = `--require ${JSON.stringify(path)}`;
  }

  return {
    ...testEnv,
    getStatus,
    startPassiveClient,
    shortenTimeouts,
    runCli: (...args: string[]) => spawnCli(args),
    runDaemonCommand: (action: string, { args = [], ...options } = {}) =>
      spawnCli(['daemon', action, ...args], options),
    listRunFiles: () => readdirSync(testEnv.runDir),
    getSession: async (id: string) => (await getStatus()).sessions.find(({ sessionId }) => sessionId === id),
    loadSession: (client, sessionId: string) =>
      client.request('session/load', { sessionId, cwd: testEnv.project, mcpServers: [] }),
  };
}

/**
 * Creates a daemon environment and runs `daemon start`. The pool replaces a dsh whose boot has created its profile,
 * so a private home gets a copy of an earlier test's profile, which saves one boot.
 */
export async function startDaemonEnvironment(options = {}) {
  const testEnv = await createDaemonEnvironment(options);
  const canCopyProfile = options.dsh && isDshAtLeast(options.dsh, '0.2');
  const profileDirectory = join(testEnv.dshHome, 'profiles', 'acp');
  if (canCopyProfile && !testEnv.isShared && profileFiles.size > 0) {
    mkdirSync(profileDirectory, { recursive: true });
    for (const [name, content] of profileFiles) writeFileSync(join(profileDirectory, name), content);
  }
  expect(await testEnv.runDaemonCommand('start')).toMatchObject({ exitCode: 0, stderr: '' });
  if (canCopyProfile && profileFiles.size === 0)
    for (const entry of readdirSync(profileDirectory, { withFileTypes: true }))
      if (entry.isFile()) profileFiles.set(entry.name, readFileSync(join(profileDirectory, entry.name)));
  return testEnv;
}

export const getPermissionRequests = (client) =>
  client.messages.filter(({ method }) => method === 'session/request_permission');
