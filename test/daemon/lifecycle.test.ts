import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, it, onTestFinished } from 'vitest';
import { mapDaemons, sendDaemonRequest } from '../../src/daemon/connect.js';
import { connectToDaemon, DIAL_TIMEOUT_MS } from '../../src/daemon/dial.js';
import { readDiscoveryFiles } from '../../src/daemon/discovery-file.js';
import { DaemonLog, MAX_LOG_BYTES } from '../../src/daemon/log.js';
import { createLaunchConfig } from '../../src/dsh/launch-config.js';
import { cliCommand } from '../support/environment.js';
import { findProcesses, runLeaks } from '../support/leaks.js';
import { createHomeWithRunDirectory, getExitedPid } from '../support/processes.js';
import { createDaemonEnvironment, startDaemonEnvironment } from './support.js';

const findDaemons = (testEnv) =>
  findProcesses(testEnv).filter(({ command }) => command.endsWith('daemon run'));

it('reports that no daemon is running, without creating the run directory', async () => {
  const testEnv = await createDaemonEnvironment();
  expect(await connectToDaemon(testEnv.env)).toBeUndefined();
  expect(await testEnv.runDaemonCommand('status', { args: ['--json'] })).toMatchObject({
    exitCode: 3,
    stdout: '{"running":false}',
  });
  expect((await testEnv.runDaemonCommand('stop')).exitCode).toBe(0);
  expect(existsSync(testEnv.runDir)).toBe(false);
});

it('completes 6 concurrent starts with one daemon and one idle dsh', async () => {
  const testEnv = await createDaemonEnvironment();
  const starts = await Promise.all(
    Array.from({ length: 6 }, () => testEnv.runDaemonCommand('start', { args: ['--json'] })),
  );
  const { pid, spares } = await testEnv.getStatus();
  expect(starts.map(({ exitCode, stdout }) => ({ exitCode, pid: JSON.parse(stdout).pid }))).toEqual(
    Array(6).fill({ exitCode: 0, pid }),
  );
  await expect.poll(() => findDaemons(testEnv).map((row) => row.pid)).toEqual([pid]);
  expect(spares).toBe(1);
  expect(readDiscoveryFiles(testEnv.runDir).length).toBe(1);
});

it('does not mistake a suspended daemon for an exited one', async () => {
  const testEnv = await startDaemonEnvironment();
  const { pid } = await testEnv.getStatus();
  testEnv.shortenTimeouts(DIAL_TIMEOUT_MS);
  process.kill(pid, 'SIGSTOP');
  onTestFinished(() => void process.kill(pid, 'SIGCONT'));
  const [startResult, runResult, standalone] = await Promise.all([
    testEnv.runDaemonCommand('start'),
    testEnv.runDaemonCommand('run'),
    testEnv.openSession(),
  ]);
  for (const { exitCode, stderr } of [startResult, runResult]) {
    expect(exitCode).toBe(1);
    expect(stderr).toContain(`(pid ${pid}) has not responded`);
  }
  process.kill(pid, 'SIGCONT');
  expect(await testEnv.getStatus()).toMatchObject({ pid, sessions: [] });
  expect(await standalone.client.prompt(standalone.id, 'hello')).toMatchObject({ stopReason: 'end_turn' });
});

it('starts on demand despite the discovery file of an exited candidate', async () => {
  const testEnv = await createDaemonEnvironment();
  mkdirSync(testEnv.runDir, { recursive: true, mode: 0o700 });
  writeFileSync(join(testEnv.runDir, `hnx-${await getExitedPid()}-00.daemon`), '');
  const { id } = await testEnv.openSession({ command: [...cliCommand, 'acp', '--daemon'] });
  expect(await testEnv.getSession(id)).toMatchObject({ cwd: testEnv.project, clients: 1, busy: false });
  expect((await testEnv.runDaemonCommand('status')).stdout).toContain(id);
});

it('runs in the foreground until a signal, and refuses to run twice', async () => {
  const testEnv = await createDaemonEnvironment();
  const foregroundDaemon = testEnv.runDaemonCommand('run');
  await expect.poll(testEnv.getStatus).toMatchObject({ pid: foregroundDaemon.pid, spares: 1 });
  expect(await testEnv.runDaemonCommand('run')).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining('already running'),
  });
  foregroundDaemon.kill('SIGTERM');
  expect((await foregroundDaemon).exitCode).toBe(0);
  expect(findProcesses(testEnv)).toEqual([]);
  expect(testEnv.listRunFiles()).toEqual([]);
});

it('uses the discovery file and control messages of version 0.2.1', async () => {
  const testEnv = await startDaemonEnvironment();
  const sessionId = (await testEnv.runCli('run', '--detach', 'permission')).stdout;
  await expect.poll(() => testEnv.getSession(sessionId)).toMatchObject({ state: 'waiting' });
  const [{ path, pid }] = readDiscoveryFiles(testEnv.runDir);
  const anyString = expect.any(String);
  const { build, ...info } = JSON.parse(readFileSync(path, 'utf8'));
  expect(info).toEqual({ address: anyString, version: anyString, inherits: anyString });
  // Version 0.2.1 writes no build id.
  writeFileSync(path, JSON.stringify(info));
  const sendRequest = (method) => mapDaemons(testEnv.env, (daemon) => sendDaemonRequest(daemon, method));
  const session = {
    sessionId,
    cwd: testEnv.project,
    state: 'waiting',
    busy: true,
    source: 'tap',
    clients: 0,
    detached: true,
    pid: expect.any(Number),
  };
  expect(await sendRequest('_hnx/status')).toMatchObject([
    { pid, version: info.version, build, uptime: expect.any(Number), spares: 0, sessions: [session] },
  ]);
  expect(await sendRequest('_hnx/stop')).toMatchObject([{ cancelled: [{ ...session, skippedPrompts: [] }] }]);
});

it('completes 4 concurrent stops', async () => {
  const testEnv = await startDaemonEnvironment();
  const stops = await Promise.all([1, 2, 3, 4].map(() => testEnv.runDaemonCommand('stop')));
  expect(stops.map(({ exitCode }) => exitCode)).toEqual([0, 0, 0, 0]);
  await expect.poll(() => findProcesses(testEnv)).toEqual([]);
});

it("resolves a relative HNX_HOME in the client's working directory, and stops when it is removed", async () => {
  const testEnv = await startDaemonEnvironment({ variables: { HNX_HOME: 'state' } });
  const { client } = await testEnv.openSession();
  const runDir = join(testEnv.project, 'state', 'run');
  expect(
    readdirSync(runDir).filter((name) => !name.startsWith(`hnx-${readDiscoveryFiles(runDir)[0].pid}-`)),
  ).toEqual([]);
  await client.stop();
  rmSync(runDir, { recursive: true });
  await expect.poll(() => findProcesses(testEnv)).toEqual([]);
});

it('reports the cause of a failed start', async () => {
  const testEnv = await createDaemonEnvironment({ variables: { HNX_DAEMON_GRACE_MS: 'soon' } });
  const { exitCode, stderr } = await testEnv.runDaemonCommand('start');
  expect(exitCode).toBe(1);
  expect(stderr).toContain('HNX_DAEMON_GRACE_MS must be a non-negative integer');
});

it('runs a client without the daemon if their umasks differ', async () => {
  const reason = 'a different umask';
  const testEnv = await startDaemonEnvironment();
  const [{ path, info }] = readDiscoveryFiles(testEnv.runDir);
  writeFileSync(path, JSON.stringify({ ...info, inherits: '[63]' }));
  const { client, id } = await testEnv.openSession();
  await client.prompt(id, 'on my own');
  expect(client.getText(id)).toBe('on my own');
  expect((await testEnv.getStatus()).sessions).toEqual([]);
  expect(client.stderr).toMatch(new RegExp(`running without the daemon: .*${reason}`));
  expect(await testEnv.runDaemonCommand('start')).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining(reason),
  });
});

it("reports a killed daemon's files as leaks, and the next hnx-tap removes them", async () => {
  const testEnv = await startDaemonEnvironment();
  const { pid } = await testEnv.getStatus();
  expect((await runLeaks(testEnv)).exitCode).toBe(0);
  process.kill(pid, 'SIGKILL');
  await expect.poll(() => findProcesses(testEnv)).toEqual([]);
  const { leaks } = JSON.parse((await runLeaks(testEnv, '--json')).stdout);
  expect(leaks.map(({ kind }) => kind)).toEqual(expect.arrayContaining(['claim', 'socket', 'ledger']));
  await testEnv.openSession();
  await expect
    .poll(() => testEnv.listRunFiles().filter((name) => name.startsWith(`hnx-${pid}-`)))
    .toEqual([]);
});

it('serves a host on its socket, and responds to invalid input with errors', async () => {
  const testEnv = await startDaemonEnvironment();
  const { socket } = await connectToDaemon(testEnv.env);
  const lines = createInterface(socket)[Symbol.asyncIterator]();
  const readMessage = async () => JSON.parse((await lines.next()).value);
  const sendRequest = (method, params) => {
    socket.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`);
    return readMessage();
  };
  socket.write('nonsense\n');
  expect((await readMessage()).error.code).toBe(-32700);
  expect((await sendRequest('_hnx/call', null)).error.message).toContain('_hnx/hello first');
  expect((await sendRequest('_hnx/warm', { launch: 1 })).error.code).toBe(-32602);
  const params = { launch: createLaunchConfig({ env: testEnv.env, cwd: testEnv.project }) };
  socket.write(`${JSON.stringify({ jsonrpc: '2.0', method: '_hnx/hello', params })}\n`);
  expect((await sendRequest('_hnx/call', { method: 'nothing', args: [] })).error.code).toBe(-32601);
  expect((await sendRequest('_hnx/call', { method: 'start', args: [] })).result.protocolVersion).toBe(1);
  await once(socket.destroy(), 'close');
});

it('logs no conversation, secret or directory name', async () => {
  const testEnv = await startDaemonEnvironment();
  const { client, id } = await testEnv.openSession();
  await client.prompt(id, 'confidential');
  await testEnv.runDaemonCommand('stop');
  new DaemonLog(testEnv.env).writeError(
    'uncaught exception',
    new SyntaxError('confidential\n    at confidential'),
  );
  const log = readFileSync(new DaemonLog(testEnv.env).path, 'utf8');
  expect(log).toMatch(/daemon stops.*SyntaxError.*lifecycle/s);
  expect(log).not.toMatch(/confidential|fake-key|project/);
});

it('keeps its log within two files of bounded size', () => {
  const log = new DaemonLog(createHomeWithRunDirectory().env);
  for (let line = 0; line < 1000; line++) log.write('x'.repeat(1000), { line });
  for (const path of [log.path, `${log.path}.1`])
    expect(statSync(path).size).toBeLessThanOrEqual(MAX_LOG_BYTES);
  expect(readFileSync(log.path, 'utf8')).toContain('"line":999');
});
