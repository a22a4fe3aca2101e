/**
 * One home directory, scripted model and daemon for each vitest worker. Tests whose subject is not dsh's boot reuse the
 * dsh in that daemon, one test at a time.
 */
import { appendFileSync, existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { inject } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { connectAttachOnlyHost, listDaemons, SILENT_LISTENER } from '../../src/daemon/connect.js';
import { startModel } from '../../src/self-test/model/server.js';
import { COMPILE_CACHE_ENV, startDaemon, stopDaemon } from './cli-command.js';

/** The entries that a reset keeps, by directory. The daemon or its dsh uses them. */
const PERSISTENT_ENTRIES = {
  '.': /^(project|\.dsh|\.hnx|patch-\w+\.yml)$/,
  '.dsh': /^(profiles|storages|cache|logs|llm-deepseek|cordis\.patch\.yml|\.anonymous-user-id)$/,
  '.hnx': /^(run|tap)$/,
  project: /^$/,
};

let idleHome = null;

/** Closes every live session, as `hnx-tap close` does. The next client that opens one loads it from dsh's log. */
export async function closeLiveSessions(env) {
  const sessions = (await listDaemons(env)).flatMap((daemon) => daemon.sessions);
  if (sessions.length === 0) return;
  const host = (await connectAttachOnlyHost(env))(SILENT_LISTENER);
  try {
    for (const { sessionId } of sessions) {
      // A session without clients can expire between the listing and this request.
      const session = await host.open({ kind: 'watch', sessionId }).catch(() => undefined);
      await session?.end();
    }
  } finally {
    await host.close();
  }
}

async function createSharedHome(dsh) {
  const model = await startModel();
  const home = createHome({ dsh, modelUrl: model.url });
  Object.assign(home.env, COMPILE_CACHE_ENV, { HNX_NO_DAEMON: '' });
  // The global teardown stops the daemon of each home in this file.
  appendFileSync(inject('sharedHomeList'), `${JSON.stringify({ home: home.home, env: home.env })}\n`);
  // `hnx-tap run` uses a running daemon, and does not start one.
  await startDaemon(home);
  const { fallback } = model;

  async function reset() {
    await closeLiveSessions(home.env);
    for (const [directory, pattern] of Object.entries(PERSISTENT_ENTRIES)) {
      const path = join(home.home, directory);
      if (!existsSync(path)) continue;
      for (const name of readdirSync(path).filter((name) => !pattern.test(name)))
        rmSync(join(path, name), { recursive: true, force: true, maxRetries: 5 });
    }
    Object.assign(model, { requests: [], fallback });
  }
  return { home, model, reset };
}

/** Returns the worker's home with an empty project. Call `release` when the test has finished. */
export async function acquireSharedHome(dsh) {
  const shared = idleHome ?? (await createSharedHome(dsh));
  idleHome = null;
  async function release(hasFailed) {
    // A failed test can leave any state, so the next test gets a new home.
    if (hasFailed) return void (await stopDaemon(shared.home.env));
    await shared.reset();
    idleHome = shared;
  }
  return { home: { ...shared.home, env: { ...shared.home.env } }, model: shared.model, release };
}
