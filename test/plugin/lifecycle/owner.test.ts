import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { PID_NAMESPACE_VARIABLE } from '../../../src/os/process-identity.js';
import {
  createHomeWithRunDirectory,
  describeEachProcessTable,
  getExitedPid,
  IDLE_SCRIPT,
  isRunning,
  readPids,
  startProcess,
  toNodeCommand,
} from '../../support/processes.js';
import { useRoles } from '../../support/roles.js';

const getRoleCommand = useRoles();
const WRAPPER = ['sh', '-c', '"$@"; exit', 'sh'];
// `sleep` never waits for a child, so that child stays a zombie.
const NON_REAPING_PARENT = ['sh', '-c', '"$@" & exec sleep 600', 'sh'];

async function killOwner({
  parentCommand = [] as string[],
  wrapper = [] as string[],
  flags = [] as string[],
}) {
  const { runDir, home } = createHomeWithRunDirectory();
  const logPath = join(home, 'log');
  const agentCommand = getRoleCommand('agent', 'watch', `log=${logPath}`, ...flags);
  const { child } = startProcess([
    ...parentCommand,
    ...getRoleCommand('owner', runDir, ...wrapper, ...agentCommand),
  ]);
  const [ownerPid = 0, ...pids] = await readPids(child.stdout);
  process.kill(ownerPid, 'SIGKILL');
  await expect.poll(() => pids.filter(isRunning), { interval: 100 }).toEqual([]);
  return existsSync(logPath) && readFileSync(logPath, 'utf8');
}

const startWatcher = (ownerPid: number, flags: string[] = [], env = {}) =>
  readPids(
    startProcess(getRoleCommand('agent', 'watch', ...flags), {
      ...process.env,
      OWNER_PID: `${ownerPid}`,
      ...env,
    }).child.stdout,
  );

describeEachProcessTable('watching the owner', () => {
  it('shuts down once and kills its descendants when the owner is killed', async () => {
    expect(await killOwner({})).toBe('SIGTERM');
  });

  it('detects a zombie owner through a wrapper process', async () => {
    expect(await killOwner({ parentCommand: NON_REAPING_PARENT, wrapper: WRAPPER })).toBe('SIGTERM');
  });

  it('kills its descendants, without a SIGTERM, if it exits on EOF first', async () => {
    expect(await killOwner({ flags: ['eof'] })).toBe('EOF');
    expect(await killOwner({ wrapper: WRAPPER, flags: ['eof'] })).toBe('EOF');
  });
});

describeEachProcessTable('selecting the processes to terminate', () => {
  it('terminates only the process whose owner exited before the plugin loaded', async () => {
    const exitedPid = await getExitedPid();
    const survivorPids = [
      ...(await startWatcher(process.pid)),
      ...(await startWatcher(process.ppid)),
      ...(await startWatcher(exitedPid, ['disposed'])),
      ...(await startWatcher(exitedPid, [], { [PID_NAMESPACE_VARIABLE]: 'another container' })),
      ...(await startWatcher(Number.NaN)),
    ];
    const orphanPids = await startWatcher(exitedPid);
    await expect.poll(() => orphanPids.filter(isRunning), { interval: 100 }).toEqual([]);
    expect(survivorPids.filter(isRunning)).toEqual(survivorPids);
  });
});

it.runIf(process.platform === 'linux')(
  'treats the owner as exited if a later process has its pid',
  async () => {
    const { child } = startProcess([
      'sh',
      '-c',
      'read OWNER_PID; export OWNER_PID; exec "$@"',
      'sh',
      ...getRoleCommand('agent', 'watch'),
    ]);
    // Starting Node takes longer than one clock tick, which is the resolution of process start times.
    await readPids(startProcess(toNodeCommand('console.log(String(process.pid))')).child.stdout);
    const laterProcess = startProcess(toNodeCommand(IDLE_SCRIPT));
    child.stdin.write(`${laterProcess.pid}\n`);
    const pids = await readPids(child.stdout);
    await expect.poll(() => pids.filter(isRunning)).toEqual([]);
    expect(isRunning(laterProcess.pid)).toBe(true);
  },
);

it.skipIf(process.platform === 'win32')('forces an exit if the shutdown hangs', async () => {
  expect(await killOwner({ flags: ['stuck'] })).toBe('SIGTERM');
});
