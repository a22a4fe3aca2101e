/** Checks the installed claw against the plugin's client, in temporary projects. Requires no dsh and no model. */
import { strict as assert } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Connection } from '../src/claw/client/connection.js';
import { Launcher, type Sandbox } from '../src/claw/client/launcher.js';
import { getErrorMessage } from '../src/claw/errors.js';

const root = mkdtempSync(join(tmpdir(), 'hnx-claw-probe-'));
const connections: Connection[] = [];
const unconfinedSandbox: Sandbox = { getPolicy: () => undefined, confine: async (argv) => argv };
const closeConnections = (): Promise<unknown> =>
  Promise.all(connections.map((connection) => connection.close('explicit')));
// The probe must not write to the user's home directory.
Object.assign(process.env, { HOME: root, USERPROFILE: root });

async function openWithPlan(title: string): Promise<Connection> {
  const launcher = new Launcher(join(root, title), randomUUID(), unconfinedSandbox);
  mkdirSync(launcher.workdir);
  const connection = new Connection(launcher);
  connections.push(connection);
  await connection.request('plan.create', { title });
  return connection;
}

async function expectPlan(connection: Connection, title: string): Promise<void> {
  assert.equal((await connection.request('plan.show', {})).output.taskName, title);
}

async function runStep<T>(name: string, action: () => Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await action();
  const states = connections.map((connection) => connection.getStatus().state);
  console.log(`ok ${name}: ${Math.round(performance.now() - start)} ms; sessions: ${states.join(', ')}`);
  return result;
}

try {
  const first = await runStep('open', () => openWithPlan('first'));
  await runStep('reuse', () => expectPlan(first, 'first'));
  await runStep('switch', async () => {
    await expectPlan(await openWithPlan('second'), 'second');
    await expectPlan(first, 'first');
  });
  await runStep('close', closeConnections);
  await runStep('reconnect', () => expectPlan(first, 'first'));
} catch (error) {
  console.error(`The probe failed: ${getErrorMessage(error)}`);
  process.exitCode = 1;
} finally {
  await closeConnections();
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
}
