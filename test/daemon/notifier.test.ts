import { existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { parseConfigFile } from '../../src/config/document.js';
import { Notifier } from '../../src/daemon/notifier.js';
import { resolveNotifyCommand } from '../../src/daemon/notify-command.js';
import { hnxHome, openPrivateDirectory } from '../../src/os/run-dir.js';
import { parseJsonLines } from '../support/cli-fixture.js';
import { isRunning } from '../support/processes.js';
import { createDaemonEnvironment } from './support.js';

const readText = (path: string): string => (existsSync(path) ? readFileSync(path, 'utf8') : '');

async function createNotifyEnvironment() {
  const testEnv = await createDaemonEnvironment();
  const hnxDirectory = openPrivateDirectory(hnxHome(testEnv.env));
  return {
    ...testEnv,
    setCommand: (notify: string[]) =>
      writeFileSync(join(hnxDirectory, 'config.yaml'), JSON.stringify({ notify })),
    readOutput: () => readText(join(hnxDirectory, 'output')),
    readLog: () => readText(join(hnxDirectory, 'tap', 'daemon.log')),
  };
}

it('runs the command in HNX_HOME when a session waits, and when a turn completes or fails', async () => {
  const testEnv = await createNotifyEnvironment();
  testEnv.setCommand(['tee', '-a', 'output']);
  const readEvents = () => parseJsonLines(testEnv.readOutput());
  const text = '$(echo a) "b" 购物';
  const sessionId = (await testEnv.runCli('run', '--detach', text)).stdout;
  const session = { sessionId, cwd: realpathSync(testEnv.project), title: text };
  await expect.poll(readEvents).toEqual([{ ...session, event: 'completed', detail: text }]);

  await testEnv.runCli('run', '-r', sessionId, '/rules');
  await testEnv.runCli('run', '--detach', '-r', sessionId, 'permission');
  await expect.poll(readEvents).toHaveLength(2);
  process.kill((await testEnv.getSession(sessionId)).pid, 'SIGKILL');
  await expect
    .poll(() => readEvents().slice(1))
    .toEqual([
      { ...session, event: 'waiting', detail: 'bash' },
      { ...session, event: 'failed', detail: expect.stringContaining('SIGKILL') },
    ]);
});

it('does not wait for a command that hangs, and terminates its process tree', async () => {
  const testEnv = await createNotifyEnvironment();
  const readPids = () => testEnv.readOutput().split(/\s+/).filter(Boolean).map(Number);
  testEnv.setCommand(['sh', '-c', 'trap "" TERM; sleep 600 & echo $$ $! >> output; wait']);
  expect(await testEnv.runCli('run', '--daemon', 'one')).toMatchObject({ exitCode: 0, stdout: 'one' });
  await expect.poll(readPids).toHaveLength(2);
  await expect.poll(testEnv.readLog, { timeout: 40_000 }).toMatch(/notify fails.*timeout/);
  expect(readPids().filter(isRunning)).toEqual([]);

  await testEnv.runCli('run', '--daemon', 'two');
  await expect.poll(readPids).toHaveLength(4);
  await testEnv.runDaemonCommand('stop');
  expect(readPids().filter(isRunning)).toEqual([]);
}, 90_000);

it('refuses a program, a script or a config.yaml that a session can write', async () => {
  const { env, home, project, setCommand } = await createNotifyEnvironment();
  const script = join(project, 'tee');
  const otherProject = join(home, 'other');
  mkdirSync(otherProject);
  writeFileSync(script, '#!/bin/sh\n', { mode: 0o755 });
  symlinkSync(script, join(home, 'link'));
  const projectEnv = { ...env, PATH: [project, '.', env.PATH].join(delimiter) };
  const resolveCommand = (cwd = otherProject) => resolveNotifyCommand(projectEnv, cwd, [project, home]);
  for (const command of [[script], ['~/link'], ['sh', '-e', script]]) {
    setCommand(command);
    expect(await resolveCommand()).toEqual({ kind: 'refused', cause: expect.stringContaining('program or') });
  }
  setCommand(['tee']);
  const command = await resolveCommand();
  expect(command).toMatchObject({ kind: 'ready', argv: [expect.stringMatching(/bin\/tee$/)] });
  expect(command.env.PATH.split(delimiter)).not.toContain(project);
  expect(await resolveCommand(home)).toEqual({ kind: 'refused', cause: 'the session can write config.yaml' });
});

async function startNotifier() {
  const testEnv = await createNotifyEnvironment();
  const log = { write: vi.fn(), writeError: vi.fn() };
  const notifier = new Notifier(testEnv.env, log);
  onTestFinished(() => notifier.close());
  testEnv.setCommand(['tee', '-a', 'output']);
  const createWaitingSession = (waitingFor: string, title = 'title') => ({
    id: 'session',
    cwd: testEnv.project,
    title,
    state: { status: 'waiting' },
    openRequest: {},
    waitingFor,
  });
  const readEvents = () => parseJsonLines(testEnv.readOutput());
  return { ...testEnv, log, notifier, createWaitingSession, readEvents };
}

it('reports each request once while the status stays `waiting`', async () => {
  const { notifier, createWaitingSession, readEvents } = await startNotifier();
  const session = createWaitingSession('first');
  notifier.handleSessionChange(session);
  notifier.handleSessionChange(session);
  notifier.handleSessionChange(Object.assign(session, { openRequest: {}, waitingFor: 'second' }));
  await expect
    .poll(() =>
      readEvents()
        .map(({ detail }) => detail)
        .sort(),
    )
    .toEqual(['first', 'second']);
});

it('escapes control characters in `title` and `detail` within the length limit', async () => {
  const { notifier, createWaitingSession, readEvents } = await startNotifier();
  notifier.handleSessionChange(createWaitingSession('\x9b'.repeat(400), '\x1b]9;a\x07'));
  await expect
    .poll(readEvents)
    .toMatchObject([{ title: '␛]9;a␇', detail: `${'<U+009B>'.repeat(400).slice(0, 499)}…` }]);
});

it('refuses a script in the directory of a closed session', async () => {
  const { notifier, createWaitingSession, home, setCommand, log } = await startNotifier();
  const cwd = join(home, 'closed');
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'notify.sh'), '');
  setCommand(['sh', join(cwd, 'notify.sh')]);
  notifier.handleSessionChange({ cwd, state: { status: 'closed' } });
  notifier.handleSessionChange(createWaitingSession('bash'));
  await expect
    .poll(() => log.write.mock.calls)
    .toMatchObject([['notify is skipped', { cause: 'a session can write the program or its script' }]]);
});

it.each([
  ['notify: notify-send hello', 'must be a list'],
  ['notify: []', 'must be a list'],
  ['notify: [./notify.sh]', 'must be an absolute path'],
  ['projects: {/src: {notify: [a]}}', 'cannot be set per project'],
])('rejects %s', (text, message) => {
  expect(parseConfigFile(text, {}).problems).toMatchObject([
    { description: expect.stringContaining(message) },
  ]);
});
