import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { buildFixtureAgent, createFixtureEnv } from '../../../fixtures/agent/command.js';
import { cliCommand, createTestEnvironment } from '../../support/environment.js';
import { isRunning } from '../../support/processes.js';

const IS_WINDOWS = process.platform === 'win32';

async function expectStreamedTurn({ client, id }) {
  expect(await client.prompt(id, 'count 20 5')).toMatchObject({ stopReason: 'end_turn' });
  expect(client.getText(id)).toBe(Array.from({ length: 20 }, (_, index) => `${index + 1} `).join(''));
  // Without the tap, the reply would arrive as one chunk.
  expect(client.getUpdates(id, 'agent_message_chunk').length).toBeGreaterThan(1);
  expect(client.stderr).toBe('');
}

const readRunFile = ({ runDir }, extension) =>
  readFileSync(
    join(
      runDir,
      readdirSync(runDir).find((name) => name.endsWith(extension)),
    ),
    'utf8',
  );

it('streams a turn in a home directory with a space, % and CJK, and leaks nothing at EOF', async () => {
  const testEnv = await createTestEnvironment({ name: '100% 家 %PATH%' });
  const channel = await testEnv.openSession({ env: createFixtureEnv() });
  await expectStreamedTurn(channel);
  if (IS_WINDOWS) expect(readRunFile(testEnv, '.addr')).toMatch(/^\\\\\.\\pipe\\hnx-/);
  const { root } = JSON.parse(readRunFile(testEnv, '.proc'));
  channel.client.child.stdin.end();
  expect((await channel.client.exited).code).toBe(0);
  expect(isRunning(root.pid)).toBe(false);
  expect(readdirSync(testEnv.runDir)).toEqual([]);
});

describe.runIf(IS_WINDOWS)('behind a dsh.cmd', () => {
  it('streams a turn, and a dsh that ignores EOF exits when hnx-tap is killed', async () => {
    const testEnv = await createTestEnvironment({ name: 'a b' });
    const [shim, preload, pidFile] = ['dsh.cmd', 'stay.cjs', 'pid'].map((name) => join(testEnv.home, name));
    writeFileSync(
      preload,
      `require('fs').writeFileSync(${JSON.stringify(pidFile)}, String(process.pid));
      process.stdin.on('newListener', (name) => name === 'end' && setImmediate(() => process.stdin.removeAllListeners('end')));
      setInterval(() => {}, 1000);`,
    );
    writeFileSync(shim, `@"${process.execPath}" -r "${preload}" "${buildFixtureAgent()}" %*\r\n`);
    const channel = await testEnv.openSession({
      command: [...cliCommand, 'acp', '--dsh', shim],
      env: createFixtureEnv(),
    });
    await expectStreamedTurn(channel);
    const pid = Number(readFileSync(pidFile, 'utf8'));
    expect(isRunning(pid)).toBe(true);
    await channel.client.stop();
    await expect.poll(() => isRunning(pid)).toBe(false);
  });
});
