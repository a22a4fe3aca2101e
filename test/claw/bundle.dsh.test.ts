import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { installClaw } from '../../fixtures/claw/install.js';
import { createHome, type Home } from '../../fixtures/home.js';
import manifest from '../../package.json' with { type: 'json' };
import { describeDsh, dsh } from '../support/real-dsh.js';
import { useClawFixture } from './support/claw-fixture.js';

const runDsh = ({ project }, env, ...args) =>
  execa(dsh.command[0], [...dsh.command.slice(1), ...args], {
    cwd: project,
    env,
    extendEnv: false,
    // For pnpm, which `dsh plugin` runs.
    preferLocal: true,
    localDir: process.cwd(),
    all: true,
  });

/**
 * Installs the package in `profile`. Packs a copy without scripts, because `prepare` would rebuild dist during other
 * tests.
 */
async function addBundle(home, env, profile) {
  const packageDirectory = join(home.home, 'package');
  mkdirSync(packageDirectory);
  for (const name of ['dist', 'skills', 'cordis.patch.yml'])
    cpSync(name, join(packageDirectory, name), { recursive: true });
  writeFileSync(join(packageDirectory, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  const { stdout } = await execa('npm', ['pack', '--silent'], {
    cwd: packageDirectory,
    env,
    extendEnv: false,
  });
  await runDsh(home, env, 'plugin', '--profile', profile, 'add', join(packageDirectory, stdout));
}

describeDsh('the bundle in the web profile', () => {
  let home: Home;
  let env: Record<string, string>;

  beforeAll(async () => {
    home = createHome({ dsh });
    env = { ...home.env, ...(await installClaw(join(home.home, 'bin'), 'any')) };
    await addBundle(home, env, 'web');
  });

  afterAll(() => home.remove());

  it('appears in --dump-config', async () => {
    const { stdout } = await runDsh(home, env, '--profile', 'web', '--dump-config');
    expect(stdout).toMatch(/id: hnx-claw\s+name: '?hnx-tap\/claw/);
  });

  it('reports its sessions on loopback, and the script matches them to processes', async ({ skip }) => {
    const sessionId = randomUUID();
    const name = pathToFileURL(resolve('fixtures/claw/caller.mjs')).href;
    const patch = join(home.home, 'caller.json');
    const caller = { id: 'caller', name, config: { sessionId, cwd: home.project } };
    // The wheel of dsh 0.1.5 lacks a package that `session-title-llm` imports.
    writeFileSync(patch, JSON.stringify([{ id: 'session-title-llm', disabled: true }, { insert: [caller] }]));
    const webProcess = runDsh(
      home,
      env,
      '--profile',
      'web',
      '--patch',
      patch,
      '--no-open',
      '--host',
      '127.0.0.1',
      '--port',
      '0',
    );
    const exited = webProcess.catch((error) => error);
    onTestFinished(() => webProcess.kill() && exited);
    let output = '';
    webProcess.all.on('data', (text) => {
      output += text;
    });
    const addressPattern = /http:\/\/127\.0\.0\.1:\d+\S*/;
    const missingWebAppPattern = /Cannot find module '[^']*dsh-client-/;
    await expect
      .poll(() => output)
      .toMatch(new RegExp(`${addressPattern.source}|${missingWebAppPattern.source}`));
    skip(missingWebAppPattern.test(output), 'This dsh was built without its web app.');
    await expect.poll(() => output).toContain('The plan exists.');

    const runScript = async (...args) =>
      JSON.parse((await execa(process.execPath, ['dist/claw-processes.js', ...args])).stdout);
    const { sessions, unmatched } = await runScript(addressPattern.exec(output)[0]);
    expect(sessions).toMatchObject([
      { sessionId, workdir: home.project, state: 'idle', queued: 0, requestsStarted: 1 },
    ]);
    const { pid } = sessions[0].processes[0];
    expect(unmatched.map((row) => row.pid)).not.toContain(pid);
    expect((await runScript()).unmatched.map((row) => row.pid)).toContain(pid);
  });
});

describeDsh('the bundle together with --claw', () => {
  const clawFixture = useClawFixture({
    claw: 'fake',
    prepare: (home, env) => addBundle(home, env, 'acp'),
  });

  it('mounts once', async () => {
    expect(
      (await runDsh(clawFixture.home, clawFixture.env, '--profile', 'acp', '--dump-config')).stdout,
    ).toContain('hnx-tap/claw');
    const model = await clawFixture.openSession({
      settings: {},
      prepare: ({ directory }) => mkdirSync(join(directory, '.claw')),
    });
    expect(await model.startPlan()).toMatchObject({ ok: true });
    expect(await model.callTool('skill', { name: 'planning' })).toContain('# Planning');
    expect(model.readLog('context')).toHaveLength(1);
    expect(clawFixture.client.stderr).not.toContain('claw');
  });
});
