import { execa } from 'execa';
import { runNodeUnderWine } from './wine.js';

const vitest = [
  'node_modules/vitest/vitest.mjs',
  'run',
  '--config',
  'vitest.windows.config.ts',
  ...process.argv.slice(2),
];

await execa('npm', ['run', '--silent', 'build'], { stdio: 'inherit' });

process.exitCode =
  process.platform === 'win32'
    ? ((await execa(process.execPath, vitest, { stdio: 'inherit', reject: false })).exitCode ?? 1)
    : await runNodeUnderWine(vitest);
