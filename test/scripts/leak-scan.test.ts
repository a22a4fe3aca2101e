import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { findOrphanedAgents, findRunLeaks, RUN_VARIABLE } from '../../scripts/leak-scan-table.js';
import type { ProcessRow } from '../../src/os/process-table.js';
import { takeProcessSnapshot } from '../../src/os/terminate-tree.js';
import {
  createHomeWithRunDirectory,
  describeEachProcessTable,
  readPids,
  startProcess,
} from '../support/processes.js';
import { useRoles } from '../support/roles.js';

const role = useRoles();
const IN_BACKGROUND = ['sh', '-c', '"$@" & wait', 'sh'];

function createFakeDshCommand(profile: string): string[] {
  const script = join(createHomeWithRunDirectory().home, 'dsh');
  writeFileSync(script, 'console.log(String(process.pid)); setInterval(() => {}, 1000);');
  return [process.execPath, script, '--profile', profile];
}

const filterListedPids = (rows: ProcessRow[], pids: number[]): number[] =>
  pids.filter((pid) => rows.some((row) => row.pid === pid));

describeEachProcessTable('the scan of the process table', () => {
  it('reports a dsh with the acp profile once its owner has exited, and not before', async () => {
    const owners = [
      startProcess(role('owner', createHomeWithRunDirectory().runDir, ...createFakeDshCommand('acp'))),
      startProcess([...IN_BACKGROUND, ...createFakeDshCommand('acp')]),
      startProcess([...IN_BACKGROUND, ...createFakeDshCommand('web')]),
    ];
    const lines = await Promise.all(owners.map(({ child }) => readPids(child.stdout)));
    const agents = lines.map((pids) => pids.at(-1) as number);
    expect(filterListedPids(findOrphanedAgents(await takeProcessSnapshot()), agents)).toEqual([]);
    await Promise.all(owners.map(({ kill }) => kill()));
    expect(filterListedPids(findOrphanedAgents(await takeProcessSnapshot()), agents)).toEqual(
      agents.slice(0, 2),
    );
  });

  it('finds the dsh and the commands of one test run, and those of no other', async () => {
    const id = randomUUID();
    const startInRun = (argv: string[], run: string) =>
      readPids(startProcess(argv, { ...process.env, [RUN_VARIABLE]: run }).child.stdout);
    const [agent] = await startInRun(createFakeDshCommand('acp'), id);
    const [, command] = await startInRun(role('agent'), id);
    await startInRun(createFakeDshCommand('acp'), randomUUID());
    const leaks = findRunLeaks(await takeProcessSnapshot(), { id, startedAt: 0 });
    expect(new Set(leaks.map(({ pid }) => pid))).toEqual(new Set([agent, command]));
  });
});
