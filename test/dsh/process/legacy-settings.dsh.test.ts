import { existsSync, readFileSync, watch, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { openPrivateDirectory } from '../../../src/os/run-dir.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { NO_TAP } from '../../support/dsh-session.js';
import { findProcesses } from '../../support/leaks.js';
import { dsh, isAtLeast } from '../../support/real-dsh.js';

const LEGACY_SETTINGS = 'shell:\n  timeoutMs: 54321\npermission:\n  defaultPreset: read-only\n';

async function createLegacySettingsFixture() {
  const cliFixture = await createCliFixture({ dsh });
  const settingsPath = join(cliFixture.dshHome, 'settings.yaml');
  writeFileSync(settingsPath, LEGACY_SETTINGS);
  const readIfExists = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '');
  const readProfile = (): string =>
    readIfExists(join(cliFixture.dshHome, 'profiles', 'acp', 'cordis.patch.yml'));
  const isImported = (): boolean =>
    /54321/.test(readProfile()) && /defaultPreset: read-only/.test(readProfile());
  return {
    cliFixture,
    settingsPath,
    isImported,
    isPreserved: () => readIfExists(settingsPath) === LEGACY_SETTINGS || isImported(),
  };
}

describe.runIf(isAtLeast('0.2'))('the settings.yaml of an older dsh', () => {
  it('is imported by doctor’s boot, and then renamed', async () => {
    const { cliFixture, settingsPath, isImported } = await createLegacySettingsFixture();
    await cliFixture.runPiped(['doctor']);
    expect(isImported()).toBe(true);
    expect(existsSync(settingsPath)).toBe(false);
    expect(readFileSync(`${settingsPath}.imported`, 'utf8')).toBe(LEGACY_SETTINGS);
  });

  it.each([
    [['doctor'], NO_TAP],
    [['acp'], {}],
    [['acp'], NO_TAP],
    [['run', '--timeout', '1', 'hello'], {}],
  ])('is preserved by %j with %j', async (args, env) => {
    const { cliFixture, isPreserved } = await createLegacySettingsFixture();
    await cliFixture.runPiped(args, { env });
    expect(isPreserved()).toBe(true);
  });

  it('is restored by the next start when an hnx-tap without the tap is killed after the rename', async () => {
    const { cliFixture, settingsPath, isImported } = await createLegacySettingsFixture();
    const client = cliFixture.startAgent(undefined, NO_TAP);
    await expect.poll(() => existsSync(settingsPath)).toBe(false);
    client.child.kill('SIGKILL');
    await expect.poll(() => findProcesses(cliFixture)).toEqual([]);
    await cliFixture.runPiped(['doctor']);
    expect(isImported()).toBe(true);
  });

  it('is preserved by the daemon’s idle dsh', async () => {
    const { cliFixture, isPreserved } = await createLegacySettingsFixture();
    await cliFixture.runPiped(['daemon', 'start']);
    await cliFixture.runPiped(['daemon', 'stop']);
    expect(isPreserved()).toBe(true);
  });

  it.each([
    ['hnx-tap', 'SIGTERM'],
    ['hnx-tap', 'SIGKILL'],
    ['dsh', 'SIGTERM'],
    ['dsh', 'SIGKILL'],
  ] as const)(
    'is preserved if %s receives %s as the import begins, and the next boot imports it',
    async (target, signal) => {
      const { cliFixture, isPreserved, isImported } = await createLegacySettingsFixture();
      const importStarted = Promise.withResolvers<void>();
      const directory = openPrivateDirectory(join(cliFixture.home, '.hnx', 'tap'));
      const watcher = watch(directory, (_, name) => name?.startsWith('settings-') && importStarted.resolve());
      onTestFinished(() => watcher.close());
      const client = cliFixture.startAgent();
      await expect.poll(() => cliFixture.getDshPid().catch(() => 0)).toBeGreaterThan(0);
      const pid = target === 'dsh' ? await cliFixture.getDshPid() : client.child.pid;
      await importStarted.promise;
      process.kill(pid, signal);
      await client.stop();
      await expect.poll(() => findProcesses(cliFixture)).toEqual([]);
      expect(isPreserved()).toBe(true);
      await cliFixture.runPiped(['doctor']);
      expect(isImported()).toBe(true);
    },
  );
});
