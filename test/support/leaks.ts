import { execa } from 'execa';
import type { Home } from '../../fixtures/home.js';
import { getProcessTable, type ProcessRow } from '../../src/os/process-table.js';
import { getProcessVariable } from '../../src/os/process-tree.js';
import { cliCommand } from './environment.js';

/** Returns the processes whose `HOME` is the test's. It does not depend on any variable that the product sets. */
export const findProcesses = ({ home }: Home): ProcessRow[] =>
  getProcessTable()
    .readSync()
    .filter((row) => getProcessVariable(row, 'HOME') === home);

export const runLeaks = ({ env }: Home, ...options: string[]) =>
  execa(process.execPath, [...cliCommand.slice(1), 'leaks', ...options], {
    env,
    extendEnv: false,
    reject: false,
  });
