import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readRows } from '../../fixtures/recordings.js';
import { findRunLeaks, RUN_VARIABLE } from '../../scripts/leak-scan-table.js';
import { takeProcessSnapshot } from '../../src/os/terminate-tree.js';
import { stopDaemon } from './cli-command.js';

// A dsh whose owner the last test killed can take this long to exit.
const EXIT_TIMEOUT_MS = 8000;

async function removeSharedHomes(listFile) {
  for (const { home, env } of readRows(listFile)) {
    await stopDaemon(env);
    rmSync(dirname(home), { recursive: true, force: true, maxRetries: 5 });
  }
  rmSync(dirname(listFile), { recursive: true });
}

async function scanForLeaks(run) {
  const deadline = performance.now() + EXIT_TIMEOUT_MS;
  for (;;) {
    const leaked = findRunLeaks(await takeProcessSnapshot(), run);
    if (leaked.length === 0) return console.log('Leak scan: this run left no process behind.');
    if (performance.now() > deadline) {
      console.error('Leak scan: this run left processes behind.');
      for (const { pid, command } of leaked) console.error(`  ${pid} ${command}`);
      process.exitCode = 1;
      return;
    }
    await sleep(100);
  }
}

/** After the run, stops the workers' shared daemons, and then fails if any process of this run still exists. */
export default function setup(project) {
  const run = { id: randomUUID(), startedAt: Date.now() };
  process.env[RUN_VARIABLE] = run.id;
  const listFile = join(mkdtempSync(join(tmpdir(), 'hnx-test-run-')), 'shared-homes.jsonl');
  writeFileSync(listFile, '');
  project.provide('sharedHomeList', listFile);
  return async () => {
    await removeSharedHomes(listFile);
    await scanForLeaks(run);
  };
}
