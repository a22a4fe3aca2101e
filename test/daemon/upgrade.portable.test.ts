import { cpSync, existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it } from 'vitest';
import { listDaemons } from '../../src/daemon/connect.js';
import { BUILD_MANIFEST_PATH, PACKAGE_DIRECTORY } from '../../src/os/package-dir.js';
import { isRunning } from '../support/processes.js';
import { createInstall, NEW_BUILD_ID, OLD_BUILD_ID } from './install.js';
import { createDaemonEnvironment } from './support.js';

const listCopies = ({ copiesDirectory }) =>
  readdirSync(copiesDirectory)
    .filter((name) => name !== 'mutex')
    .sort();

it('finishes the sessions of a replaced build, and gives new sessions the new build', async () => {
  const testEnv = await createDaemonEnvironment();
  const install = createInstall(testEnv);
  const { runCli } = install;
  const { pid } = JSON.parse((await runCli('daemon', 'start', '--json')).stdout);
  const id = (await runCli('run', '--detach', 'permission')).stdout;
  install.upgrade();

  const newId = (await runCli('run', '--detach', 'hello')).stdout;
  expect(JSON.parse((await runCli('daemon', 'status', '--json')).stdout)).toMatchObject({
    build: NEW_BUILD_ID,
    sessions: [{ sessionId: newId }],
    others: [{ pid, build: OLD_BUILD_ID, sessions: [{ sessionId: id, state: 'waiting' }] }],
  });
  expect(listCopies(install)).toEqual([OLD_BUILD_ID, NEW_BUILD_ID]);
  expect((await runCli('sessions')).stdout).toContain(`${id}  waiting`);
  expect((await runCli('show', id)).stdout).toContain('is waiting for input');
  expect(await runCli('attach', '--approve-all', id.slice(0, 8))).toMatchObject({ exitCode: 0 });
  expect(await runCli('wait', id)).toMatchObject({ exitCode: 0, stdout: 'allowed' });
  // The daemon loads this command's module only now.
  const { stdout, stderr } = await runCli('run', '-r', id, '/rules');
  // On Windows the test's home is in the temporary directory, where rules are rejected.
  expect(stdout + stderr).toMatch(/this project has no rules|rules are disabled for this project/i);
  expect(await runCli('close', id)).toMatchObject({ exitCode: 0 });

  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(listCopies(install)).toEqual([NEW_BUILD_ID]);
  await runCli('daemon', 'stop');
  await expect.poll(() => listCopies(install)).toEqual([]);
});

it('starts dsh from its copy, and exits once only idle sessions are left', async () => {
  const testEnv = await createDaemonEnvironment({ variables: { HNX_DAEMON_LINGER_MS: '300' } });
  const install = createInstall(testEnv);
  await install.runCli('daemon', 'start');
  const editor = await testEnv.openSession({
    command: [process.execPath, join(install.directory, 'dist', 'cli.js'), 'acp'],
  });
  await editor.client.request('_hnx/detach', { sessionId: editor.id });
  install.upgrade();
  writeFileSync(join(install.directory, 'dist', 'plugin.mjs'), 'syntax error');
  const [{ pid, sessions }] = await listDaemons(testEnv.env);
  process.kill(sessions[0].pid, 'SIGKILL');
  await expect.poll(() => editor.client.stderr).toContain('The next prompt resumes');
  await editor.client.prompt(editor.id, 'hello');
  expect(await listDaemons(testEnv.env)).toMatchObject([{ pid, sessions: [{ source: 'tap' }] }]);
  await editor.client.stop();
  await expect.poll(() => isRunning(pid)).toBe(false);
});

it('stops the daemons of all builds, and removes the copy of a killed one', async () => {
  const testEnv = await createDaemonEnvironment();
  const install = createInstall(testEnv);
  const id = (await install.runCli('run', '--detach', 'count 100000 10')).stdout;
  const copyDirectory = join(install.copiesDirectory, OLD_BUILD_ID);
  expect(existsSync(join(copyDirectory, 'skills', 'planning', 'SKILL.md'))).toBe(true);
  if (process.platform !== 'win32') expect(statSync(copyDirectory).mode & 0o777).toBe(0o700);
  const { pid } = JSON.parse((await testEnv.runDaemonCommand('start', { args: ['--json'] })).stdout);
  process.kill(pid, 'SIGKILL');
  await expect.poll(() => isRunning(pid)).toBe(false);
  install.upgrade();
  await install.runCli('daemon', 'start');
  expect(listCopies(install)).toEqual([OLD_BUILD_ID, NEW_BUILD_ID]);
  const { stdout } = await install.runCli('daemon', 'stop');
  expect(stdout).toContain(`Cancelled the turn of ${id}`);
  expect(stdout.match(/has stopped/g)).toHaveLength(2);
});

it('refuses to start dsh or a daemon for a library client whose install has been replaced', async () => {
  const testEnv = await createDaemonEnvironment();
  const directory = join(testEnv.home, 'install');
  for (const name of ['dist', 'package.json'])
    cpSync(join(PACKAGE_DIRECTORY, name), join(directory, name), { recursive: true });
  const { openChannel } = await import(pathToFileURL(join(directory, 'dist', 'index.js')).href);
  writeFileSync(join(directory, BUILD_MANIFEST_PATH), JSON.stringify({ id: NEW_BUILD_ID, files: [] }));
  for (const daemon of [false, true])
    await expect(
      openChannel({ cwd: testEnv.project, env: testEnv.env, daemon, onWarning() {} }),
    ).rejects.toThrow('has been replaced since this process started');
});
