import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LaunchConfig } from '../dsh/launch-config.js';
import { assertBuildInstalled, PACKAGE_DIRECTORY } from '../os/package-dir.js';
import { TREE_VARIABLE } from '../os/process-tree.js';
import { assertWritable, openRunDir } from '../os/run-dir.js';
import { getErrorMessage } from '../transport/json-rpc.js';
import { connectToDaemon, type DaemonSocket } from './dial.js';

const POLL_INTERVAL_MS = 20;
const START_TIMEOUT_MS = 60_000;

/**
 * Set for a daemon that a client starts. Holds the client's `LaunchConfig` without `env`, which the daemon inherits.
 */
export const BACKGROUND_VARIABLE = 'HNX_DAEMON_BACKGROUND';

/** Spawns `daemon run` in the background, and connects to the daemon that wins the election. */
export async function startDaemon({ env, ...launch }: LaunchConfig): Promise<DaemonSocket> {
  assertBuildInstalled();
  const child = spawn(process.execPath, [join(PACKAGE_DIRECTORY, 'dist', 'cli.js'), 'daemon', 'run'], {
    // The daemon must not keep a project directory in use.
    cwd: assertWritable(openRunDir(env)),
    // Without `TREE_VARIABLE`, a daemon that a model's command starts is not terminated with that command's session.
    env: { ...env, [BACKGROUND_VARIABLE]: JSON.stringify(launch), [TREE_VARIABLE]: undefined },
    stdio: ['ignore', 'ignore', 'pipe'],
    detached: true,
    windowsHide: true,
  });
  let errorOutput = '';
  let hasExited = false;
  child.stderr.setEncoding('utf8').on('data', (text: string) => (errorOutput += text));
  child.on('error', (error) => (errorOutput += error.message)).on('close', () => (hasExited = true));
  try {
    for (const deadline = performance.now() + START_TIMEOUT_MS; ; await sleep(POLL_INTERVAL_MS)) {
      const isLastAttempt = hasExited || performance.now() > deadline;
      const daemon = await connectToDaemon(env);
      if (daemon) return daemon;
      if (isLastAttempt) break;
    }
  } finally {
    child.stderr.destroy();
    child.unref();
  }
  child.kill();
  const cause = getErrorMessage(errorOutput.trim()) || 'it wrote no error message to stderr.';
  throw new Error(`the daemon did not start: ${cause}\n\`hnx-tap daemon run\` runs it in the foreground.`);
}
