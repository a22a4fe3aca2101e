/** `npm run feature-table`: runs the editor tests on each dsh, and writes their outcome into docs/reference/editor-features.md. */
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { cacheDirectory } from '../fixtures/dsh/install.js';

const { HNX_TEST_DSH_BIN } = process.env;
if (!HNX_TEST_DSH_BIN) throw new Error('Set HNX_TEST_DSH_BIN to a dsh 0.4.0-rc.2, for the last column.');
/** The variables that select each column's dsh. */
const COLUMNS: Record<string, NodeJS.ProcessEnv> = {
  '0.1.0-rc.8': { HNX_TEST_DSH: 'rc8' },
  '0.1.5-rc.1': { HNX_TEST_DSH: '0.1.5' },
  '0.2.1-rc.2': { HNX_TEST_DSH: '0.2' },
  '0.4.0-rc.2': { HNX_TEST_DSH_BIN },
};
const PAGE_URL = new URL('../docs/reference/editor-features.md', import.meta.url);

interface Report {
  testResults: { name: string; assertionResults: { ancestorTitles: string[]; status: string }[] }[];
}

/**
 * Returns `yes`, `no` or `partly` for each feature, which is one suite. A skipped test counts as `no`. Throws if a test
 * fails.
 */
async function runFeatureTests(env: NodeJS.ProcessEnv): Promise<Map<string, string>> {
  const file = join(cacheDirectory, 'feature-report.json');
  const args = ['run', 'test/acp/features', '--reporter=default', '--reporter=json', `--outputFile=${file}`];
  await execa('vitest', args, {
    env: { HNX_TEST_DSH_BIN: '', ...env },
    preferLocal: true,
    stdio: 'inherit',
  });
  const { testResults } = JSON.parse(readFileSync(file, 'utf8')) as Report;
  rmSync(file);
  const features = new Map<string, string>();
  for (const { assertionResults } of testResults.toSorted((a, b) => a.name.localeCompare(b.name))) {
    for (const { ancestorTitles, status } of assertionResults) {
      const feature = (ancestorTitles[0] ?? '').replace(/ \(dsh .*\)$/, '');
      const cell = status === 'passed' ? 'yes' : 'no';
      features.set(feature, (features.get(feature) ?? cell) === cell ? cell : 'partly');
    }
  }
  return features;
}

const columns: Map<string, string>[] = [];
for (const env of Object.values(COLUMNS)) columns.push(await runFeatureTests(env));
const header = ['Feature', ...Object.keys(COLUMNS)];
const rows = [...(columns[0]?.keys() ?? [])].map((feature) => [
  feature,
  ...columns.map((column) => column.get(feature)),
]);
const table = [header, header.map(() => '---'), ...rows]
  .map((cells) => `| ${cells.join(' | ')} |\n`)
  .join('');
writeFileSync(
  PAGE_URL,
  readFileSync(PAGE_URL, 'utf8').replace(/^\| Feature +\|.*\n(\|.*\n)*/m, () => table),
);
