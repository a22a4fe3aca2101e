import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { findProcesses } from '../../support/leaks.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';
import { createWrapperEnv } from './wrapper.js';

describeDsh('starting dsh', () => {
  it('sets the default DSH_HOME, which the wheel’s launcher requires', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const env = {
      ...createWrapperEnv(cliFixture, `[ "$DSH_HOME" = '${cliFixture.dshHome}' ] || exit 2`),
      DSH_HOME: undefined,
    };
    expect(await cliFixture.runPiped(['run', 'hello'], { env })).toMatchObject({
      exitCode: 0,
      stdout: 'OK\n',
    });
    expect((await cliFixture.runPiped(['doctor'], { env })).stdout).toMatch(/[✓!] dsh .*✓ acp profile/s);
  });
});

describeDsh('shutdown', () => {
  it('does not wait for a blocked stdout after a signal', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const prompt = cliFixture.model.script(['x'.repeat(2 ** 21), createBashStep('touch running; sleep 60')]);
    const child = cliFixture.runPiped(['run', prompt], { buffer: false });
    // execa drains the stream unless it has a `readable` listener.
    child.stdout.on('readable', () => {});
    await expect.poll(() => existsSync(join(cliFixture.project, 'running'))).toBe(true);
    child.kill('SIGTERM');
    await expect.poll(() => findProcesses(cliFixture), { timeout: 20_000 }).toEqual([]);
    child.stdout.destroy();
    expect((await child).exitCode).toBe(143);
  });
});
