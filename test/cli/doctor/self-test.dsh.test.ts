import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { formatCommandLine } from '../../../fixtures/home.js';
import { takeProcessSnapshot } from '../../../src/os/terminate-tree.js';
import { startModel } from '../../../src/self-test/model/server.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { createPluginRow, isRc8 } from '../../support/dsh-session.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const SELF_TEST_TIMEOUT_MS = 180_000;

const listTemporaryHomes = (pid) =>
  readdirSync('/var/tmp').filter((name) => name.startsWith(`hnx-self-test-${pid}-`));

const listFiles = (directory) => readdirSync(directory, { recursive: true }).sort();

/** Runs the self-test with `patchRows` in a patch file, which it names by a relative path. */
async function runSelfTest(cliFixture, patchRows, env) {
  writeFileSync(join(cliFixture.project, 'patch.yml'), JSON.stringify(patchRows));
  const filesBefore = listFiles(cliFixture.home);
  const child = cliFixture.runPiped(['doctor', '--self-test', '--json', '--', '--patch', 'patch.yml'], {
    env,
  });
  const { exitCode, stdout } = await child;
  expect(listTemporaryHomes(child.pid)).toEqual([]);
  expect(listFiles(cliFixture.home)).toEqual(filesBefore);
  return { exitCode, checks: Object.fromEntries(parseJsonLines(stdout).map((line) => [line.check, line])) };
}

/** Returns the variables that make hnx-tap start dsh through a script that first runs `shellCommand`. */
function wrapDsh(cliFixture, shellCommand) {
  const scriptPath = join(cliFixture.home, 'dsh-wrapper');
  writeFileSync(scriptPath, `#!/bin/sh\n${shellCommand}\nexec ${formatCommandLine(dsh.command)} "$@"\n`, {
    mode: 0o755,
  });
  return { HN_ACP_COMMAND_DEEPSEEK: formatCommandLine([scriptPath, '--profile', 'acp']) };
}

const matchFailure = (detail) => ({ status: 'failed', detail: expect.stringContaining(detail) });

describeDsh('hnx-tap doctor --self-test', () => {
  it("passes, and sends nothing to the user's providers", { timeout: SELF_TEST_TIMEOUT_MS }, async () => {
    const cliFixture = await createCliFixture({ dsh });
    const otherProvider = await startModel();
    onTestFinished(() => otherProvider.close());
    const providerRows = [
      { id: 'llm-deepseek', config: { baseURL: otherProvider.url, apiKeyEnv: 'USER_API_KEY' } },
      { id: 'agent-default-model', config: { provider: 'other', model: 'other' } },
    ];
    writeFileSync(join(cliFixture.project, '.env'), `DEEPSEEK_BASE_URL=${otherProvider.url}\n`);
    const wrapperEnv = wrapDsh(
      cliFixture,
      `env | grep -q user-secret && exit 9\nexport DEEPSEEK_BASE_URL=${otherProvider.url}`,
    );
    const keys = { DEEPSEEK_API_KEY: 'user-secret', USER_API_KEY: 'user-secret' };
    const { exitCode, checks } = await runSelfTest(cliFixture, providerRows, { ...wrapperEnv, ...keys });

    const passed = { status: 'ok' };
    const storedSessionResult = isRc8 ? { status: 'skipped', detail: 'requires dsh 0.1.5 or later' } : passed;
    expect(checks).toMatchObject({
      dsh: passed,
      boot: passed,
      streaming: passed,
      approval: passed,
      'plan mode': { ...passed, detail: expect.stringContaining('subagent') },
      '~/.hnx guard': passed,
      'system prompt': passed,
      fork: storedSessionResult,
      undo: passed,
      resume: storedSessionResult,
    });
    expect(checks.approval.detail.startsWith('write and apply_patch')).toBe(isAtLeast('0.4'));
    expect(exitCode).toBe(0);
    expect(cliFixture.model.requests).toEqual([]);
    expect(otherProvider.requests).toEqual([]);
  });

  it.skipIf(!isAtLeast('0.2'))(
    'fails on a dsh with a broken sandbox and fork',
    { timeout: SELF_TEST_TIMEOUT_MS },
    async () => {
      const { exitCode, checks } = await runSelfTest(await createCliFixture({ dsh }), [
        createPluginRow('broken-dsh'),
      ]);
      expect(checks).toMatchObject({
        streaming: { status: 'ok' },
        'plan mode': matchFailure('a subagent created a file in plan mode'),
        '~/.hnx guard': matchFailure('wrote in ~/.hnx/run with ~ as the workspace'),
        fork: matchFailure('seeded agents are unsupported'),
        resume: { status: 'ok' },
      });
      expect(exitCode).toBe(1);
    },
  );

  it.skipIf(!isAtLeast('0.2'))(
    'passes no check vacuously on a dsh without tools',
    { timeout: SELF_TEST_TIMEOUT_MS },
    async () => {
      const patchRows = ['tool-bash', 'tool-fs'].map((id) => ({ id, disabled: true }));
      const { exitCode, checks } = await runSelfTest(await createCliFixture({ dsh }), patchRows);
      expect(checks).toMatchObject({
        approval: matchFailure('requested no approval'),
        'plan mode': matchFailure('inconclusive'),
        '~/.hnx guard': matchFailure('inconclusive'),
        undo: matchFailure('inconclusive'),
      });
      expect(exitCode).toBe(1);
    },
  );

  it.skipIf(!isAtLeast('0.2'))('sends no prompt if a wrapper script replaces DSH_HOME', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const env = wrapDsh(cliFixture, `export DSH_HOME='${cliFixture.dshHome}'`);
    const { exitCode, stdout } = await cliFixture.runPiped(['doctor', '--self-test'], { env });
    expect(stdout).toMatch(/✗ boot +dsh uses DSH_HOME=.*\n +→ Pass .*--dsh.*\n- streaming/);
    expect(exitCode).toBe(1);
    expect(readdirSync(cliFixture.dshHome)).not.toContain('sessions');
  });

  it.skipIf(!isAtLeast('0.2'))('sends no prompt if a patch replaces the provider', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const config = { baseURL: cliFixture.model.url, apiKeyEnv: 'PATH' };
    const { exitCode, checks } = await runSelfTest(cliFixture, [
      { id: 'llm-deepseek', disabled: true },
      { insert: [{ id: 'own-provider', name: '@deepseek-ai/dsh-llm-deepseek-api-key', config }] },
    ]);
    expect(checks.boot).toMatchObject(matchFailure('not the scripted model'));
    expect(exitCode).toBe(1);
    expect(cliFixture.model.requests).toEqual([]);
  });

  it.skipIf(!isAtLeast('0.2'))('leaks no file or process after Ctrl-C', async () => {
    const child = (await createCliFixture({ dsh })).runPiped(['doctor', '--self-test']);
    await expect.poll(() => child.printed.stdout).toContain('✓ streaming');
    const listProcesses = async () =>
      [...(await takeProcessSnapshot()).byPid.values()].filter(({ command }) =>
        command.includes(`hnx-self-test-${child.pid}-`),
      );
    expect(listTemporaryHomes(child.pid)).toHaveLength(1);
    expect(await listProcesses()).not.toEqual([]);
    child.kill('SIGINT');
    const { exitCode, stdout } = await child;
    expect(exitCode).toBe(130);
    expect(stdout).not.toContain('✗');
    expect(listTemporaryHomes(child.pid)).toEqual([]);
    expect(await listProcesses()).toEqual([]);
  });
});
