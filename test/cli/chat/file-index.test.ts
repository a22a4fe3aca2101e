import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { listProjectFiles } from '../../../src/cli/chat/file-index.js';
import { createTestEnvironment } from '../../support/environment.js';

async function createProject(files: Record<string, string>, repositoryPaths: string[]) {
  const { project, home, env } = await createTestEnvironment({});
  const runGit = (...args: string[]) => execFileSync('git', args, { cwd: project, env, stdio: 'pipe' });
  for (const path of repositoryPaths) runGit('init', path);
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(project, path)), { recursive: true });
    writeFileSync(join(project, path), content);
  }
  const listFiles = async (directory = '.') =>
    (await listProjectFiles(join(project, directory), env, new AbortController().signal)).sort();
  return { home, runGit, listFiles };
}

it('applies .gitignore, info/exclude and core.excludesFile, also in a subdirectory and a nested repository', async () => {
  const { home, runGit, listFiles } = await createProject(
    {
      '.gitignore': '\ufeff*.log\r\n!keep.log\r\n',
      '.git/info/exclude': 'private.txt',
      'src/购物车 a.js': '',
      'src/a.log': '',
      'src/keep.log': '',
      'src/private.txt': '',
      'src/a.bak': '',
      'vendor/.gitignore': '.gitignore\nout',
      'vendor/out/a.js': '',
      'vendor/a.js': '',
    },
    ['.', 'vendor'],
  );
  writeFileSync(join(home, 'ignore'), '*.bak');
  runGit('config', 'core.excludesFile', '~/ignore');
  expect(await listFiles()).toEqual(['.gitignore', 'src/keep.log', 'src/购物车 a.js', 'vendor/a.js']);
  expect(await listFiles('src')).toEqual(['keep.log', '购物车 a.js']);
});

it('applies .gitignore outside a repository', async () => {
  const { listFiles } = await createProject({ '.gitignore': 'dist', 'dist/a.js': '', 'a.js': '' }, []);
  expect(await listFiles()).toEqual(['.gitignore', 'a.js']);
});

it("runs no program that the repository's configuration names", async () => {
  const { home, runGit, listFiles } = await createProject({ 'a.js': '' }, ['.']);
  const markerPath = join(home, 'marker');
  runGit('add', '.');
  for (const name of ['core.fsmonitor', 'core.pager', 'pager.config', 'pager.rev-parse'])
    runGit('config', name, `touch '${markerPath}'; false`);
  expect(await listFiles()).toEqual(['a.js']);
  expect(existsSync(markerPath)).toBe(false);
  // The same listing in the repository itself runs the program.
  runGit('ls-files', '--others', '--exclude-standard');
  expect(existsSync(markerPath)).toBe(true);
});
