/**
 * Lists the files of a directory that git does not ignore. The listing runs in an empty private repository, so
 * git cannot run a program that the workspace's configuration names, such as `core.fsmonitor`. Only `git rev-parse`
 * and `git config`, which run no such program, read the workspace's repository.
 */

import { execFile } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { replaceFile, tryStat } from '../../os/files.js';
import { findGit } from '../../os/find-git.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { isPathInside, resolveRealPath } from '../../os/sandbox-paths.js';
import { findWorktreeTask } from '../../worktrees/task-record.js';

const TIMEOUT_MS = 20_000;
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
const MAX_NESTED_REPOSITORIES = 100;

type RunGit = (args: string[], cwd: string, extraEnv?: NodeJS.ProcessEnv) => Promise<string>;

function openEmptyRepository(env: NodeJS.ProcessEnv): string {
  const directory = join(openPrivateDirectory(join(hnxHome(env), 'chat')), 'empty.git');
  for (const name of ['objects', 'refs']) mkdirSync(join(directory, name), { recursive: true });
  if (!existsSync(join(directory, 'HEAD'))) replaceFile(join(directory, 'HEAD'), 'ref: refs/heads/main\n');
  return directory;
}

/** Returns paths relative to `directory`. A nested repository is one entry that ends with `/`. */
async function listRepositoryFiles(
  runGit: RunGit,
  gitDirectory: string,
  directory: string,
  repositoryEnv?: NodeJS.ProcessEnv,
): Promise<string[]> {
  // Each command fails if there is no repository or no such setting.
  const readLines = async (...args: string[]): Promise<string[]> =>
    (await runGit(args, directory, repositoryEnv).catch(() => '')).split('\n');
  const [[topLevel, excludePath], [excludesFile], [ignoreCase]] = await Promise.all([
    readLines('rev-parse', '--show-toplevel', '--git-path', 'info/exclude'),
    readLines('config', '--type=path', '--get', 'core.excludesFile'),
    readLines('config', '--type=bool', '--get', 'core.ignoreCase'),
  ]);
  const root = topLevel && isPathInside(topLevel, directory) ? topLevel : directory;
  const excludeFile = resolve(directory, excludePath ?? '');
  const args = [
    ...(excludesFile ? ['-c', `core.excludesFile=${resolve(root, excludesFile)}`] : []),
    ...['-c', `core.ignoreCase=${ignoreCase || false}`, '-c', 'core.fsmonitor=false'],
    ...['ls-files', '-z', '--others', '--exclude-standard'],
    ...(tryStat(excludeFile)?.isFile() ? [`--exclude-from=${excludeFile}`] : []),
  ];
  const output = await runGit(args, directory, { GIT_DIR: gitDirectory, GIT_WORK_TREE: root });
  return output.split('\0').slice(0, -1);
}

/** Returns paths relative to `cwd`, with `/` as the separator. Rejects with a one-line cause. */
export async function listProjectFiles(
  cwd: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<string[]> {
  const git = findGit(cwd, env);
  if (!git) throw new Error('git is not on PATH');
  const timeoutSignal = AbortSignal.timeout(TIMEOUT_MS);
  // Variables such as GIT_INDEX_FILE would select another repository's state.
  const baseEnv = Object.fromEntries(Object.entries(env).filter(([name]) => !/^GIT_(?!CONFIG_)/.test(name)));
  const runGit: RunGit = async (args, directory, extraEnv) => {
    const { stdout } = await promisify(execFile)(git, args, {
      cwd: directory,
      env: { ...baseEnv, ...extraEnv },
      signal: AbortSignal.any([signal, timeoutSignal]),
      maxBuffer: MAX_OUTPUT_BYTES,
      windowsHide: true,
    }).catch(({ stderr, message }) => {
      throw new Error(
        timeoutSignal.aborted ? `git timed out after ${TIMEOUT_MS / 1000} s` : stderr || message,
      );
    });
    return stdout;
  };
  const gitDirectory = openEmptyRepository(env);
  const files: string[] = [];
  const repositoryPaths = [''];
  const task = findWorktreeTask(cwd, env);
  for (const prefix of repositoryPaths) {
    const directory = resolveRealPath(join(cwd, prefix));
    // A task can write each `.git` in its worktree, so git must not discover a repository there.
    const repositoryEnv = task && {
      GIT_DIR: task.adminDirectory,
      GIT_WORK_TREE: prefix ? directory : task.directory,
    };
    for (const path of await listRepositoryFiles(runGit, gitDirectory, directory, repositoryEnv))
      if (!path.endsWith('/')) files.push(prefix + path);
      else if (repositoryPaths.length <= MAX_NESTED_REPOSITORIES) repositoryPaths.push(prefix + path);
  }
  return files;
}
