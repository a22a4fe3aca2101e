import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cliCommand, createTestEnvironment } from './environment.js';
import { dsh } from './real-dsh.js';

/** A row of a dsh patch that mounts one of the plugins in ./plugins. */
export const createPluginRow = (name, config = {}) => ({
  insert: [{ id: name, name: new URL(`plugins/${name}.mjs`, import.meta.url).href, config }],
});

/** Returns the `hnx-tap acp` command with `rows` as an extra dsh patch, which applies after hnx-tap's own. */
export function createPatchedCommand(testEnv, rows) {
  const patch = JSON.stringify(rows);
  // Equal rows give an equal command line, so that the daemon reuses its dsh.
  const file = join(testEnv.home, `patch-${hash('sha256', patch).slice(0, 12)}.yml`);
  writeFileSync(file, patch);
  return [...cliCommand, 'acp', '--', '--patch', file];
}

/** Creates a test environment and a session on real dsh, through `hnx-tap acp`. */
export async function openDshSession({ name, rows, shared, ...options } = {}) {
  const testEnv = await createTestEnvironment({ dsh, name, shared });
  const command = rows && createPatchedCommand(testEnv, typeof rows === 'function' ? rows(testEnv) : rows);
  const session = await testEnv.openSession({ command, ...options });
  const sendPrompt = (...replies) => session.client.prompt(session.id, testEnv.model.script(...replies));
  return { testEnv, model: testEnv.model, sendPrompt, ...session };
}

export const NO_TAP = { HN_DISABLE_DSH_TAP: '1' };
export const NO_DAEMON = { HNX_NO_DAEMON: '1' };

/** rc.8's ACP server cannot resume or list sessions, and has no config options or MCP. */
export const isRc8 = dsh?.version === 'rc8';
