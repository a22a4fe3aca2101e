import { appendFileSync, copyFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { buildFixtureAgent } from '../../fixtures/agent/command.js';
import { formatCommandLine } from '../../fixtures/home.js';
import { MAX_IDLE_PROCESSES } from '../../src/daemon/pool.js';
import { IGNORED_VARIABLES } from '../../src/dsh/launch-config.js';
import { REQUEST_TIMEOUT_MS } from '../../src/dsh/tap-connection.js';
import { TERMINATION_GRACE_MS } from '../../src/os/owned-process.js';
import { cliCommand } from '../support/environment.js';
import { findProcesses } from '../support/leaks.js';
import { createDaemonEnvironment, startDaemonEnvironment } from './support.js';

const findAgentPids = (testEnv) =>
  findProcesses(testEnv)
    .filter(({ command }) => command.includes('--profile acp'))
    .map(({ pid }) => pid);

/** Opens a session, and returns true if its dsh was already running. */
async function reusesRunningDsh(testEnv, options = {}) {
  const previousPids = findAgentPids(testEnv);
  const { id } = await testEnv.openSession(options);
  return previousPids.includes((await testEnv.getSession(id)).pid);
}

/** Creates an environment with a copy of the fixture agent that the test can modify. */
async function createUpgradableEnvironment({ isWrapped = false } = {}) {
  const testEnv = await createDaemonEnvironment();
  const [script, manifest, wrapper] = ['dsh.mjs', 'package.json', 'wrapper'].map((name) =>
    join(testEnv.home, name),
  );
  copyFileSync(buildFixtureAgent(), script);
  writeFileSync(manifest, '{"version":"1.0.0"}');
  const directCommand = formatCommandLine([process.execPath, script]);
  writeFileSync(wrapper, `#!/bin/sh\nexec ${directCommand} "$@"\n`, { mode: 0o755 });
  testEnv.env.HN_ACP_COMMAND_DEEPSEEK = `${isWrapped ? wrapper : directCommand} --profile acp`;
  return { ...testEnv, script, manifest };
}

it('shares an idle dsh with clients in other terminals', async () => {
  const testEnv = await startDaemonEnvironment();
  const env = Object.fromEntries([...IGNORED_VARIABLES].map((name) => [name, '7']));
  expect(await reusesRunningDsh(testEnv, { env })).toBe(true);
  expect(await reusesRunningDsh(testEnv)).toBe(true);
  expect(findAgentPids(testEnv)).toHaveLength(1);
});

it('documents each variable that the launch comparison ignores', () => {
  const page = readFileSync(new URL('../../docs/reference/daemon.md', import.meta.url), 'utf8');
  expect([...IGNORED_VARIABLES].filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});

it('starts another dsh for another environment, and shares that too', async () => {
  const testEnv = await startDaemonEnvironment();
  const env = { DEEPSEEK_API_KEY: 'another-key' };
  expect(await reusesRunningDsh(testEnv, { env })).toBe(false);
  expect(await reusesRunningDsh(testEnv, { env })).toBe(true);
});

it.each([
  ['other arguments', () => ({ command: [...cliCommand, 'acp', '--', '--verbose'] })],
  ['a new .env in the project', ({ project }) => writeFileSync(join(project, '.env'), 'A=1')],
  ['a new setting', ({ dshHome }) => writeFileSync(join(dshHome, 'settings.yaml'), 'a: 1')],
  [
    "a change in dsh's profile",
    ({ dshHome }) => {
      mkdirSync(join(dshHome, 'profiles', 'acp'), { recursive: true });
      writeFileSync(join(dshHome, 'profiles', 'acp', 'cordis.patch.yml'), '[]');
    },
  ],
  ['a new version of dsh', ({ manifest }) => writeFileSync(manifest, '{"version":"1.0.1"}')],
])('does not reuse an idle dsh after %s', async (_, change) => {
  const testEnv = await createUpgradableEnvironment();
  await testEnv.runDaemonCommand('start');
  expect(await reusesRunningDsh(testEnv, change(testEnv))).toBe(false);
});

it('does not reuse an unrecognized program in another working directory', async () => {
  const testEnv = await createDaemonEnvironment();
  await testEnv.runDaemonCommand('start', { cwd: testEnv.home });
  expect(await reusesRunningDsh(testEnv)).toBe(false);
});

it('reuses a wrapped dsh only in its working directory, and detects an upgrade of the wrapped program', async () => {
  const testEnv = await createUpgradableEnvironment({ isWrapped: true });
  await testEnv.runDaemonCommand('start', { cwd: testEnv.home });
  expect(await reusesRunningDsh(testEnv)).toBe(false);
  expect(await reusesRunningDsh(testEnv)).toBe(true);
  appendFileSync(testEnv.script, '\n');
  expect(await reusesRunningDsh(testEnv)).toBe(false);
});

it('detects a new dsh earlier on PATH, even if a variable named `path` exists', async () => {
  const testEnv = await createUpgradableEnvironment({ isWrapped: true });
  const firstDirectory = join(testEnv.home, 'first');
  const PATH = [firstDirectory, testEnv.home, testEnv.env.PATH].join(':');
  delete testEnv.env.PATH;
  Object.assign(testEnv.env, { path: '/notes', PATH, HN_ACP_COMMAND_DEEPSEEK: 'wrapper --profile acp' });
  await testEnv.runDaemonCommand('start');
  expect(await reusesRunningDsh(testEnv)).toBe(true);
  mkdirSync(firstDirectory);
  copyFileSync(join(testEnv.home, 'wrapper'), join(firstDirectory, 'wrapper'));
  expect(await reusesRunningDsh(testEnv)).toBe(false);
});

it('terminates an idle dsh whose tap sends no handshake, and reports that', async () => {
  const testEnv = await createDaemonEnvironment({
    variables: { FIXTURE_TAP_SPEAKER: '', HN_TAP_HELLO_GRACE_MS: '50' },
  });
  expect(await testEnv.runDaemonCommand('start')).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining('did not complete its handshake'),
  });
  await expect.poll(() => findAgentPids(testEnv)).toEqual([]);
  const { client, id } = await testEnv.openSession();
  await client.prompt(id, 'hello');
  await expect.poll(() => client.stderr).toContain('the tap plugin has not connected');
  expect((await testEnv.getSession(id)).source).not.toBe('tap');
});

it('does not reuse an idle dsh that has exited', async () => {
  const testEnv = await startDaemonEnvironment();
  process.kill(findAgentPids(testEnv)[0], 'SIGKILL');
  await expect.poll(testEnv.getStatus).toMatchObject({ spares: 0 });
  expect(await reusesRunningDsh(testEnv)).toBe(false);
});

it('does not reuse an idle dsh whose working directory has been replaced', async () => {
  const testEnv = await createDaemonEnvironment();
  await testEnv.runDaemonCommand('start');
  renameSync(testEnv.project, join(testEnv.home, 'moved'));
  mkdirSync(testEnv.project);
  expect(await reusesRunningDsh(testEnv)).toBe(false);
});

it('replaces an unresponsive shared dsh for the next client', async () => {
  const testEnv = await createDaemonEnvironment();
  testEnv.shortenTimeouts(REQUEST_TIMEOUT_MS, TERMINATION_GRACE_MS);
  await testEnv.runDaemonCommand('start');
  const [suspendedPid] = findAgentPids(testEnv);
  process.kill(suspendedPid, 'SIGSTOP');
  expect(await reusesRunningDsh(testEnv)).toBe(false);
  await expect.poll(() => findAgentPids(testEnv)).not.toContain(suspendedPid);
});

it('shares a booting dsh among clients, unless .env has changed', async () => {
  const testEnv = await createDaemonEnvironment({
    variables: { FIXTURE_TAP_DELAY_MS: '1500', HN_TAP_HELLO_GRACE_MS: '30000' },
  });
  const concurrentSessions = [testEnv.openSession(), testEnv.openSession()];
  await expect.poll(() => findAgentPids(testEnv)).toHaveLength(1);
  await Promise.all(concurrentSessions);
  expect(findAgentPids(testEnv)).toHaveLength(1);
  const pendingSession = testEnv.openSession({ env: { OTHER: '1' } });
  await expect.poll(() => findAgentPids(testEnv)).toHaveLength(2);
  writeFileSync(join(testEnv.project, '.env'), 'A=1');
  expect(await reusesRunningDsh(testEnv, { env: { OTHER: '1' } })).toBe(false);
  expect((await pendingSession).id).toEqual(expect.any(String));
});

it('limits the number of idle dsh processes', async () => {
  const testEnv = await startDaemonEnvironment();
  for (let index = 0; index < MAX_IDLE_PROCESSES; index++)
    await testEnv.runDaemonCommand('start', { env: { VARIANT: `${index}` } });
  await expect.poll(() => findAgentPids(testEnv).length).toBe(MAX_IDLE_PROCESSES);
  expect(await reusesRunningDsh(testEnv)).toBe(false);
});

it('replaces an idle dsh at HNX_DAEMON_MAX_PROCESSES, and refuses a launch while all are in use', async () => {
  const testEnv = await startDaemonEnvironment({ variables: { HNX_DAEMON_MAX_PROCESSES: '1' } });
  const [idlePid] = findAgentPids(testEnv);
  const env = { VARIANT: '1' };
  const { client, id } = await testEnv.openSession({ env });
  await expect.poll(() => findAgentPids(testEnv)).not.toContain(idlePid);
  expect(await testEnv.runCli('run', 'hello')).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('limit is 1 (HNX_DAEMON_MAX_PROCESSES)'),
  });
  expect(await reusesRunningDsh(testEnv, { env })).toBe(true);
  expect(await client.prompt(id, 'hello')).toMatchObject({ stopReason: 'end_turn' });
  expect(findAgentPids(testEnv)).toHaveLength(1);
});

it('terminates an idle dsh after HNX_DAEMON_SPARE_MS', async () => {
  const testEnv = await startDaemonEnvironment({ variables: { HNX_DAEMON_SPARE_MS: '100' } });
  await expect.poll(() => findAgentPids(testEnv)).toEqual([]);
  expect((await testEnv.getStatus()).spares).toBe(0);
});

it("forwards an idle dsh's earlier stderr, and writes the trace in the client's working directory", async () => {
  const testEnv = await createUpgradableEnvironment();
  appendFileSync(testEnv.script, '\nconsole.error("printed at boot");');
  await testEnv.runDaemonCommand('start');
  const previousPids = findAgentPids(testEnv);
  const { client, id } = await testEnv.openSession({
    command: [...cliCommand, 'acp', '--trace', 'trace.jsonl'],
  });
  await client.prompt(id, 'hello');
  expect(previousPids).toContain((await testEnv.getSession(id)).pid);
  await expect.poll(() => client.stderr).toBe('printed at boot\n');
  expect(readFileSync(join(testEnv.project, 'trace.jsonl'), 'utf8')).toMatch(
    /"from-client".*"initialize".*"stream":"tap"/s,
  );
});
