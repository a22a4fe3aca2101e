import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { createHome } from '../fixtures/home.js';
import { createGate, createTestEnvironment } from './support/environment.js';
import { describeDsh, dsh } from './support/real-dsh.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const INSTALL_TIMEOUT_MS = 300_000;

describeDsh('the installed package', () => {
  let temporaryHome = { home: '', remove() {} };
  const getAppDirectory = (source) => join(temporaryHome.home, source);

  // Installs from a copy: an install rebuilds `dist`, which other tests are running.
  beforeAll(async () => {
    temporaryHome = createHome({ name: '装 好' });
    const repo = join(temporaryHome.home, '..', 'repo');
    const { stdout } = await execa('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
      cwd: root,
    });
    for (const file of stdout.split('\0').filter((name) => name && existsSync(join(root, name))))
      cpSync(join(root, file), join(repo, file));
    const runGit = (...args) =>
      execa('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid', ...args], { cwd: repo });
    await runGit('init');
    await runGit('add', '.');
    await runGit('commit', '-m', 'Copy');
    symlinkSync(join(root, 'node_modules'), join(repo, 'node_modules'), 'junction');
    const tarball = (await execa('npm', ['pack', '--silent'], { cwd: repo })).stdout.split('\n').at(-1);
    for (const [source, spec] of [
      ['pack', join(repo, tarball)],
      ['git', `git+${pathToFileURL(repo)}`],
    ]) {
      mkdirSync(getAppDirectory(source));
      writeFileSync(join(getAppDirectory(source), 'package.json'), '{"type":"module"}');
      await execa('npm', ['install', '--prefer-offline', '--no-audit', spec], {
        cwd: getAppDirectory(source),
      });
    }
    cpSync(join(root, 'examples'), getAppDirectory('pack'), { recursive: true });
  }, INSTALL_TIMEOUT_MS);
  afterAll(() => temporaryHome.remove());

  it.each(['pack', 'git'])('streams when installed from %s', async (source) => {
    const testEnv = await createTestEnvironment({ dsh });
    const bin =
      process.platform === 'win32'
        ? [process.execPath, join(getAppDirectory(source), 'node_modules/hnx-tap/dist/cli.js')]
        : [join(getAppDirectory(source), 'node_modules/.bin/hnx-tap')];
    const { client, id } = await testEnv.openSession({ command: [...bin, 'acp'] });
    const gate = createGate();
    const turn = client.prompt(id, testEnv.model.script(['Li', gate.wait, 've']));
    await expect.poll(() => client.getText(id)).toBe('Li');
    gate.open();
    await turn;
    expect(client.getText(id)).toBe('Live');
  });

  it.each([
    ['ask.mjs', 'Hello\n[end_turn]'],
    ['own-host.mjs', 'Hello'],
  ])('runs the example %s', async (example, expected) => {
    const { model, project, env } = await createTestEnvironment({ dsh });
    const gate = createGate();
    const args = [
      join(getAppDirectory('pack'), example),
      model.script(['Hel', gate.wait, 'lo']),
      ...dsh.command,
    ];
    const run = execa(process.execPath, args, { cwd: project, env, extendEnv: false });
    run.stdout.once('data', gate.open);
    expect((await run).stdout).toBe(expected);
  });

  it('has types for each export', async () => {
    const program = `
      import { openChannel, type SessionEvent } from 'hnx-tap';
      import { SessionMapper } from 'hnx-tap/mapper';
      import { apply } from 'hnx-tap/plugin';
      import { TapListener } from 'hnx-tap/transport';
      await using channel = await openChannel();
      for await (const event of (await channel.newSession()).prompt('hi')) event satisfies SessionEvent;
      // @ts-expect-error The types are not \`any\`.
      [SessionMapper, apply, TapListener] satisfies string[];`;
    writeFileSync(join(getAppDirectory('pack'), 'main.ts'), program);
    const options = [
      '--noEmit',
      '--strict',
      '--module',
      'nodenext',
      '--target',
      'esnext',
      '--types',
      'node',
      '--typeRoots',
      join(root, 'node_modules/@types'),
    ];
    const { all } = await execa('tsc', [...options, 'main.ts'], {
      cwd: getAppDirectory('pack'),
      localDir: root,
      preferLocal: true,
      all: true,
      reject: false,
    });
    expect(all).toBe('');
  });
});
