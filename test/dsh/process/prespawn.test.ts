import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { openEndpoint } from '../../../src/transport/endpoint.js';
import { TapListener } from '../../../src/transport/index.js';
import { cliCommand, createTestEnvironment } from '../../support/environment.js';
import { findProcesses } from '../../support/leaks.js';
import { connectUnauthenticated, createTemporaryRunDirectory, openDialer } from '../../support/tap.js';

/** Starts hnx-tap with a fake dsh whose `script` runs within a millisecond, while hnx-tap is still loading. */
async function startWithFakeDsh(script, ...flags) {
  const testEnv = await createTestEnvironment();
  const dsh = join(testEnv.home, 'dsh');
  writeFileSync(dsh, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return {
    testEnv,
    client: testEnv.startAgent([...cliCommand, 'acp', ...flags], { HN_ACP_COMMAND_DEEPSEEK: dsh }),
  };
}

describe.skipIf(process.platform === 'win32')('a prespawned dsh', () => {
  it('is terminated and cleaned up if a signal arrives while hnx-tap loads', async () => {
    const { testEnv, client } = await startWithFakeDsh('kill -TERM $PPID; exec sleep 600');
    expect(await client.exited).toEqual({ code: 143, signal: null });
    expect(findProcesses(testEnv)).toEqual([]);
    expect(readdirSync(testEnv.runDir)).toEqual([]);
  });

  it('has its stderr in the error if it exits while hnx-tap loads', async () => {
    const { client } = await startWithFakeDsh('echo "no such profile" >&2; exit 3');
    await expect(client.initialize()).rejects.toThrow('no such profile');
  });

  it('is not started if a setting is invalid', async () => {
    const { testEnv, client } = await startWithFakeDsh('exec sleep 600', '--trace', 'no/such/directory');
    await expect(client.initialize()).rejects.toThrow('cannot write the trace (ENOENT');
    expect((await client.exited).code).toBe(1);
    expect(findProcesses(testEnv)).toEqual([]);
    expect(existsSync(testEnv.runDir)).toBe(false);
  });

  it('has its plugin accepted when the listener starts, and no connection accepted earlier', async () => {
    const endpoint = await openEndpoint(createTemporaryRunDirectory().runDir);
    const texts = [];
    openDialer(endpoint, { backoffMs: 20 }).send(['text', 0, 0, 'early']);
    expect(await (await connectUnauthenticated(endpoint.address)).response).toHaveLength(0);
    const listener = new TapListener(endpoint, { record: (_session, record) => texts.push(record[3]) });
    onTestFinished(() => listener.close());
    await listener.request('sync');
    expect(texts).toEqual(['early']);
  });
});
