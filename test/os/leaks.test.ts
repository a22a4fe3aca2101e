import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { findLeaks, fixLeaks, removeStaleFiles } from '../../src/os/leaks.js';
import { getPidNamespace, identifyProcess } from '../../src/os/process-identity.js';
import {
  createHomeWithRunDirectory,
  describeEachProcessTable,
  getExitedPid,
  IDLE_SCRIPT,
  isRunning,
  readFirstLine,
  readPids,
  startProcess,
  toNodeCommand,
} from '../support/processes.js';
import { useRoles } from '../support/roles.js';

const getRoleCommand = useRoles();

async function startOwnedAgent() {
  const home = createHomeWithRunDirectory();
  const owner = startProcess(getRoleCommand('owner', home.runDir, ...getRoleCommand('agent')));
  const [, ...pids] = await readPids(owner.child.stdout);
  return { ...home, owner, pids, recordPath: join(home.runDir, home.listRunFiles()[0] ?? '') };
}

async function createStaleSocket(path: string): Promise<void> {
  const { child, kill } = startProcess(
    toNodeCommand(`net.createServer().listen(${JSON.stringify(path)}, console.log)`),
  );
  await readFirstLine(child.stdout);
  await kill();
}

const findLeakKinds = async (runDir: string): Promise<string[]> =>
  (await findLeaks(runDir)).map(({ kind }) => kind);

describeEachProcessTable('leaks', () => {
  it('finds and fixes the leaks of a killed owner, and reports none while it runs', async () => {
    const { runDir, owner, pids, recordPath, listRunFiles } = await startOwnedAgent();
    expect(await fixLeaks(runDir)).toEqual({ fixed: [], remaining: [] });
    await owner.kill();
    await removeStaleFiles(runDir);
    const leaks = await findLeaks(runDir);
    expect(leaks).toMatchObject([
      ...pids.map((pid) => ({ kind: 'orphan', pid, ownerPid: owner.pid })),
      { kind: 'ledger', path: recordPath },
    ]);
    expect(leaks[1]).toEqual({ kind: 'orphan', pid: pids[1], command: 'sleep 600', ownerPid: owner.pid });
    expect(await fixLeaks(runDir)).toEqual({ fixed: leaks, remaining: [] });
    expect(pids.filter(isRunning)).toEqual([]);
    expect(listRunFiles()).toEqual([]);
  });

  it.each(['', '{"owner":{"pid":', 'null', '{"owner":{"pid":-1,"stamp":""},"root":{"pid":0},"pidSpace":""}'])(
    'finds the orphans of a process record with the invalid content %j',
    async (invalidContent) => {
      const { runDir, owner, pids, recordPath } = await startOwnedAgent();
      writeFileSync(recordPath, invalidContent);
      expect(await findLeaks(runDir)).toEqual([]);
      await owner.kill();
      expect((await fixLeaks(runDir)).fixed.at(-1)).toMatchObject({ kind: 'ledger', damaged: true });
      expect(pids.filter(isRunning)).toEqual([]);
    },
  );

  it('never terminates a process that has reused a recorded pid', async () => {
    const { runDir, listRunFiles } = createHomeWithRunDirectory();
    const { pid } = startProcess(toNodeCommand(IDLE_SCRIPT));
    const past = Date.now() - 10_000;
    const formerIdentity =
      'stamp' in identifyProcess(pid)
        ? { pid, stamp: 'boot/1' }
        : { pid, startedFrom: 0, startedUntil: past };
    writeFileSync(
      join(runDir, `hnx-${pid}-ab.proc`),
      JSON.stringify({ owner: formerIdentity, root: formerIdentity, pidSpace: getPidNamespace() }),
    );
    writeFileSync(join(runDir, `hnx-${pid}-ab.ticket`), '');
    utimesSync(join(runDir, `hnx-${pid}-ab.ticket`), 1, 1);
    expect(await findLeakKinds(runDir)).toEqual(['ledger', 'ticket']);
    await fixLeaks(runDir);
    expect(isRunning(pid)).toBe(true);
    expect(listRunFiles()).toEqual([]);
  });

  it('ignores a process record from another pid namespace', async () => {
    const { runDir, owner, recordPath } = await startOwnedAgent();
    writeFileSync(
      recordPath,
      JSON.stringify({ ...JSON.parse(readFileSync(recordPath, 'utf8')), pidSpace: 'pid:[1]' }),
    );
    await owner.kill();
    await removeStaleFiles(runDir);
    expect(await findLeaks(runDir)).toEqual([]);
    expect(existsSync(recordPath)).toBe(true);
  });

  it.each([removeStaleFiles, fixLeaks])('removes stale files and no others: %o', async (removeLeaks) => {
    const { runDir, home, listRunFiles } = createHomeWithRunDirectory();
    const exitedPid = await getExitedPid();
    const getRunPath = (name: string): string => join(runDir, name);
    const unrelatedPath = join(home, 'unrelated');
    const foreignNames = [
      'other.sock',
      `hnx-${exitedPid}-aa.log`,
      `hnx-${exitedPid}-aa.sock`,
      `hnx-${process.pid}-aa.ticket`,
    ];
    for (const path of [unrelatedPath, ...foreignNames.map(getRunPath)]) writeFileSync(path, '');
    mkdirSync(getRunPath(`hnx-${exitedPid}-bb.ticket`));
    symlinkSync(unrelatedPath, getRunPath(`hnx-${exitedPid}-bb.proc`));
    const listener = createServer((peer) => peer.destroy()).listen(getRunPath(`hnx-${exitedPid}-bb.sock`));
    onTestFinished(() => void listener.close());
    await once(listener, 'listening');
    const expectedFiles = listRunFiles();

    const relocatedSocket = join(home, `hnx-${process.getuid?.()}`, `hnx-${exitedPid}-01.sock`);
    mkdirSync(join(relocatedSocket, '..'));
    await Promise.all([
      createStaleSocket(relocatedSocket),
      createStaleSocket(getRunPath(`hnx-${exitedPid}-03.sock`)),
    ]);
    writeFileSync(getRunPath(`hnx-${exitedPid}-01.addr`), relocatedSocket);
    writeFileSync(getRunPath(`hnx-${exitedPid}-02.addr`), unrelatedPath);
    writeFileSync(getRunPath(`hnx-${exitedPid}-04.ticket`), '');
    writeFileSync(getRunPath(`hnx-${exitedPid}-05.proc`), '');
    expect(await findLeakKinds(runDir)).toEqual(['address', 'address', 'socket', 'ticket', 'ledger']);
    await removeLeaks(runDir);
    expect(listRunFiles()).toEqual(expectedFiles);
    expect(existsSync(relocatedSocket)).toBe(false);
    expect(existsSync(unrelatedPath)).toBe(true);
  });
});

it('finds no leaks in a missing directory, and `removeStaleFiles` ignores an unreadable one', async () => {
  const { home } = createHomeWithRunDirectory();
  const file = join(home, 'file');
  writeFileSync(file, '');
  expect(await findLeaks(join(home, 'missing'))).toEqual([]);
  await expect(findLeaks(file)).rejects.toThrow(file);
  await expect(removeStaleFiles(file)).resolves.toBeUndefined();
});
