/** Runs the selected measures and prints a table for each. docs/reference/performance.md describes the method. */
import { cpus, loadavg, totalmem } from 'node:os';
import pLimit from 'p-limit';
import { createBenchContext, type Measure } from './context.js';
import { measureDaemon } from './measures/daemon.js';
import { measureDefaults } from './measures/defaults.js';
import { measureGrowth } from './measures/growth.js';
import { measureLiveOutput } from './measures/live.js';
import { measureLogs } from './measures/logs.js';
import { measureRendering } from './measures/rendering.js';
import { measureRules } from './measures/rules.js';
import { measureSearch } from './measures/search.js';
import { measureSnapshots } from './measures/snapshots.js';
import { measureSoak } from './measures/soak.js';
import { measureStartup, measureVersions } from './measures/startup.js';
import { measureStoredSessions } from './measures/stored.js';
import { measureTap } from './measures/tap.js';
import { measureBurstTurns, measurePacedTurns } from './measures/turns.js';
import { measureWarmDaemon } from './measures/warm.js';
import { exitWithUsageError, options } from './options.js';
import { formatTable, measureTime } from './report.js';

const MEASURES: Record<string, Measure> = {
  tap: measureTap,
  logs: measureLogs,
  stored: measureStoredSessions,
  search: measureSearch,
  paced: measurePacedTurns,
  burst: measureBurstTurns,
  live: measureLiveOutput,
  startup: measureStartup,
  versions: measureVersions,
  warm: measureWarmDaemon,
  defaults: measureDefaults,
  soak: measureSoak,
  daemon: measureDaemon,
  growth: measureGrowth,
  snapshots: measureSnapshots,
  rules: measureRules,
  rendering: measureRendering,
};

const allNames = Object.keys(MEASURES);
const selectedNames = options.measureNames.length > 0 ? options.measureNames : allNames;
const unknownName = selectedNames.find((name) => !allNames.includes(name));
if (unknownName) exitWithUsageError(`Unknown measure "${unknownName}". Choose from ${allNames.join(', ')}.`);

const context = await createBenchContext();
const machine = `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`${machine}, ${process.platform}, Node ${process.version}, load ${loadavg()[0]?.toFixed(2)}`);
if (options.otherDist) console.log(`hnx-tap is the build in ${options.otherDist}.`);
if (options.isTiny)
  console.log('--tiny only verifies that each measure runs. Its figures are not meaningful.');

async function runMeasure(name: string): Promise<void> {
  try {
    const { ms, value: rows = [] } = await measureTime(() => MEASURES[name]?.(context));
    console.log(`\n## ${name} (${Math.round(ms / 1000)} s)\n\n${formatTable(rows)}`);
  } catch (error) {
    console.error(`\n## ${name} failed\n`, error);
    process.exitCode = 1;
  }
  context.removeHomes();
}

try {
  // Concurrent measures distort each other's figures, which is acceptable only with --tiny.
  await pLimit(options.isTiny ? 2 : 1).map(selectedNames, runMeasure);
} finally {
  await context.close();
}
