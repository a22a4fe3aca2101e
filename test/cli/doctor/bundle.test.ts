import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';

const DIST_DIRECTORY = fileURLToPath(new URL('../../../dist', import.meta.url));

it('bundles the scripted model in one chunk, which only doctor requires, for --self-test', () => {
  const bundles = readdirSync(DIST_DIRECTORY, { recursive: true })
    .filter((path) => /\.[cm]?js$/.test(path))
    .map((path) => ({ path, code: readFileSync(join(DIST_DIRECTORY, path), 'utf8') }));
  const findBundles = (text) => bundles.filter(({ code }) => code.includes(text));

  const modelBundles = findBundles('content_block_delta');
  expect(modelBundles.map(({ path }) => path)).toEqual([expect.stringMatching(/^cli.self-test-/)]);
  const importers = findBundles(modelBundles[0].path.slice('cli/'.length));
  expect(importers.map(({ path }) => path)).toEqual([expect.stringMatching(/^cli.doctor-/)]);
  expect(importers[0].code).toMatch(/selfTest\?[^:]*require\(.\.\/self-test-/);
});
