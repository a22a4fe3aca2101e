import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { transformSync } from 'esbuild';
import { execa } from 'execa';
import { describe, expect, it } from 'vitest';

const resolveBuiltFile = (file) => fileURLToPath(new URL(`../dist/${file}`, import.meta.url));
const formatVersionError = (version) => `hnx-tap needs Node 26.10 or later, and this is ${version}.`;

function runWithNodeVersion(version, file) {
  const versionOverride = `data:text/javascript,Object.defineProperty(process.versions, 'node', { value: '${version}' })`;
  return execa(process.execPath, ['--import', versionOverride, resolveBuiltFile(file), '--version'], {
    reject: false,
  });
}

describe('the version of Node', () => {
  it.each(['24.22.0', '26.9.0'])('%s is rejected with the required version', async (version) => {
    expect(await runWithNodeVersion(version, 'cli.js')).toMatchObject({
      exitCode: 1,
      stdout: '',
      stderr: formatVersionError(version),
    });
    expect((await runWithNodeVersion(version, 'index.js')).stderr).toContain(
      `Error: ${formatVersionError(version)}`,
    );
  });

  it.each(['26.10.0', '27.0.0'])('%s is accepted', async (version) => {
    for (const file of ['cli.js', 'index.js'])
      expect(await runWithNodeVersion(version, file)).toMatchObject({ exitCode: 0, stderr: '' });
  });

  it.each(['cli.js', 'index.js'])('is checked by %s with no import and no new syntax', (file) => {
    const source = readFileSync(resolveBuiltFile(file), 'utf8');
    expect(source).not.toMatch(/^import |\bfrom ['"]/m);
    expect(transformSync(source, { target: 'es2020' }).code).toBe(transformSync(source).code);
  });
});
