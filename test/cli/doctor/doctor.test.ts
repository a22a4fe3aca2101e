import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { TESTED_DSH_VERSIONS } from '../../../src/dsh/tested-versions.js';
import { CTRL_C, createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';

async function runDoctor(cliFixture, env, args = []) {
  const { exitCode, stdout } = await cliFixture.runPiped(['doctor', '--json', ...args], { env });
  return { exitCode, ...Object.fromEntries(parseJsonLines(stdout).map((line) => [line.check, line])) };
}

const matchFailure = (detail, remedy) => ({
  status: 'failed',
  detail: expect.stringContaining(detail),
  remedy: expect.stringContaining(remedy),
});

describe('hnx-tap doctor', () => {
  it('explains how to install a missing dsh, and skips the dependent checks', async () => {
    const { exitCode, stdout } = await (await createCliFixture()).runPiped(['doctor', '--dsh', 'absent']);
    expect(exitCode).toBe(1);
    expect(stdout).toMatch(
      /✗ dsh +cannot start dsh: "absent" is not on PATH\.\n +→ Install it .*\n- acp profile/,
    );
  });

  it('shows a spinner on a terminal during a slow check', async () => {
    const cliFixture = await createCliFixture();
    const script = join(cliFixture.home, 'slow-dsh');
    writeFileSync(script, '#!/bin/sh\nexec sleep 600\n', { mode: 0o755 });
    const terminal = cliFixture.terminal(['doctor', '--dsh', script]);
    await terminal.waitForText(/✓ leaks .*\n. Checking .*$/);
    terminal.type(CTRL_C);
    expect(await terminal.exited).toBe(130);
    expect(terminal.text()).not.toContain('Checking');
  });

  it.each([
    ['0.3.0', 'ok'],
    [TESTED_DSH_VERSIONS.at(-1), 'ok'],
    [TESTED_DSH_VERSIONS.at(-1).replace(/\d+$/, '100'), 'warning'],
    ['0.100.0-alpha.1', 'warning'],
  ])('gives dsh %s the status "%s"', async (version, status) => {
    const cliFixture = await createCliFixture();
    const script = join(cliFixture.home, 'versioned-dsh');
    writeFileSync(script, `#!/bin/sh\necho ${version}\n`, { mode: 0o755 });
    const { dsh } = await runDoctor(cliFixture, {}, ['--dsh', script]);
    expect(dsh).toMatchObject({ status, detail: expect.stringContaining(version) });
    expect(dsh.remedy).toEqual(status === 'ok' ? undefined : expect.stringContaining('doctor --self-test'));
  });

  it("has the same tested versions as the README's table", () => {
    const readme = readFileSync(new URL('../../../README.md', import.meta.url), 'utf8');
    const listedVersions = [...readme.matchAll(/^\| (\d+\.\d+\.\d\S*) /gm)].map(([, version]) => version);
    expect(listedVersions.toReversed()).toEqual(TESTED_DSH_VERSIONS);
  });

  it('fails the self-test for a missing dsh, and skips its checks', async () => {
    expect(await runDoctor(await createCliFixture(), {}, ['--self-test', '--dsh', 'absent'])).toMatchObject({
      exitCode: 1,
      dsh: matchFailure('not on PATH', 'npm install -g @deepseek-ai/dsh'),
      streaming: { status: 'skipped' },
    });
  });

  it('reports a missing acp profile', async () => {
    const cliFixture = await createCliFixture();
    const script = join(cliFixture.home, 'old-dsh');
    writeFileSync(script, '#!/bin/sh\necho \'profile "acp" does not exist\' >&2\nexit 1\n', { mode: 0o755 });
    const report = await runDoctor(cliFixture, {}, ['--dsh', script]);
    expect(report).toMatchObject({ exitCode: 1, 'acp profile': matchFailure('no "acp" profile', 'upgrade') });
  });

  it.each([
    [{ FIXTURE_PATCH: 'refuse' }, 1, matchFailure('--patch overlay', 'Upgrade')],
    [
      { FIXTURE_TAP_SPEAKER: '', HN_TAP_HELLO_GRACE_MS: '50' },
      1,
      matchFailure('has not connected', 'wrapper'),
    ],
    [{ HN_DISABLE_DSH_TAP: '1' }, 0, { status: 'warning', remedy: expect.stringContaining('Unset') }],
  ])('reports why the tap is unavailable with %j', async (env, exitCode, tap) => {
    expect(await runDoctor(await createCliFixture(), env)).toMatchObject({
      exitCode,
      'acp profile': { status: 'ok' },
      tap,
    });
  });

  it('explains how to fix a run directory that other users can access', async () => {
    const cliFixture = await createCliFixture();
    mkdirSync(cliFixture.runDir, { recursive: true });
    chmodSync(cliFixture.runDir, 0o755);
    const report = await runDoctor(cliFixture);
    expect(report).toMatchObject({
      exitCode: 1,
      'run folder': matchFailure('chmod 700', 'only you'),
      tap: { status: 'skipped' },
    });
  });

  it('suggests `leaks --fix` for the leaks of a killed hnx-tap', async () => {
    const cliFixture = await createCliFixture();
    const killed = cliFixture.runPiped(['run', '--json', 'count 100000 20']);
    await expect.poll(() => killed.printed.stdout).toContain('"type":"text"');
    killed.kill('SIGKILL');
    await killed;
    const { leaks } = await runDoctor(cliFixture, {}, ['--dsh', 'absent']);
    expect(leaks).toMatchObject({ status: 'warning', remedy: expect.stringContaining('leaks --fix') });
    expect((await cliFixture.runPiped(['leaks', '--fix'])).exitCode).toBe(0);
  });
});
