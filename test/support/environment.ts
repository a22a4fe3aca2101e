import { expect, onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { RawClient } from '../../fixtures/raw-client.js';
import { startModel } from '../../src/self-test/model/server.js';
import { COMPILE_CACHE_ENV, cliCommand, stopDaemon } from './cli-command.js';
import { findSchemaErrors } from './schema.js';
import { acquireSharedHome, closeLiveSessions } from './shared-home.js';

export { cliCommand };

async function createPrivateHome(options) {
  const model = await startModel();
  const home = createHome({ ...options, modelUrl: model.url });
  Object.assign(home.env, COMPILE_CACHE_ENV);
  async function release() {
    if (!home.env.HNX_NO_DAEMON) await stopDaemon(home.env);
    await model.close();
    home.remove();
  }
  return { home, model, release };
}

/**
 * Creates one test's home directory and scripted model, and tracks the ACP agents that the test starts. The test
 * fails if an agent sends a message that violates ACP's schema.
 *
 * With `shared: true`, the test runs through the worker's daemon, on a dsh that has already booted. dsh 0.1.0-rc.8
 * cannot be shared, and `HNX_TEST_NO_SHARING=1` disables sharing for every version.
 */
export async function createTestEnvironment({ shared = false, ...options } = {}) {
  const isShared = shared && options.dsh.version !== 'rc8' && !process.env.HNX_TEST_NO_SHARING;
  const { home, model, release } = await (isShared
    ? acquireSharedHome(options.dsh)
    : createPrivateHome(options));
  const useDaemon = () => Object.assign(home.env, { HNX_NO_DAEMON: '' });
  const clients = [];
  const schemaErrors = [];
  onTestFinished(async ({ task }) => {
    await Promise.all(clients.map((client) => client.stop()));
    await release(task.result?.state === 'fail');
    expect(schemaErrors).toEqual([]);
  });

  function startAgent(command = [...cliCommand, 'acp'], env = {}) {
    const client = new RawClient(command, { cwd: home.project, env: { ...home.env, ...env } });
    let version = 1;
    client.on('message', (message, method) => {
      version = message.result?.protocolVersion ?? version;
      schemaErrors.push(...findSchemaErrors(message, method, version));
    });
    clients.push(client);
    return client;
  }

  /** Starts an agent, by default `hnx-tap acp`, and creates a session in the project. */
  async function openSession({ command, env, capabilities } = {}) {
    const client = startAgent(command, env);
    const initialized = await client.initialize(capabilities);
    const created = await client.request('session/new', { cwd: home.project, mcpServers: [] });
    return { client, initialized, created, id: created.sessionId };
  }

  /** Options for `openChannel` that use this environment's dsh. */
  const channelOptions = { cwd: home.project, env: home.env, daemon: isShared };
  const closeSessions = () => closeLiveSessions(home.env);
  return { ...home, model, isShared, channelOptions, startAgent, openSession, useDaemon, closeSessions };
}

/** `wait` is a step of a scripted reply that blocks the model until `open()` is called. */
export function createGate() {
  let open = () => {};
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { wait: () => opened, open };
}
