/** The command line: `npm run bench -- [--tiny] [--rounds <n>] [--dist <directory>] [measure …]`. */
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

export function exitWithUsageError(message: string): never {
  console.error(message);
  process.exit(2);
}

const { values, positionals } = parseArgs({
  options: {
    tiny: { type: 'boolean', default: false },
    rounds: { type: 'string' },
    dist: { type: 'string' },
  },
  allowPositionals: true,
});

if (values.rounds !== undefined && !/^[1-9]\d*$/.test(values.rounds))
  exitWithUsageError(`--rounds must be a positive integer, not "${values.rounds}".`);
const otherDist = values.dist === undefined ? undefined : resolve(values.dist);
if (otherDist && !existsSync(join(otherDist, 'cli.js')))
  exitWithUsageError(`--dist must be the dist directory of a build, but ${otherDist} has no cli.js.`);

export const options = {
  measureNames: positionals,
  isTiny: values.tiny,
  roundCount: Number(values.rounds) || undefined,
  /** The dist directory of another build, to measure in place of this one. */
  otherDist,
  distDirectory: otherDist ?? fileURLToPath(new URL('../dist', import.meta.url)),
};
