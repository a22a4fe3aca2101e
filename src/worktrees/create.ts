/** Creates a task: its branch, its worktree and its record. */
import { randomBytes } from 'node:crypto';
import { constants, existsSync, lstatSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { withFile } from '../os/files.js';
import { openPrivateDirectory } from '../os/run-dir.js';
import { findEnclosingTempDirectory, isPathInside, resolveRealPath } from '../os/sandbox-paths.js';
import { getStoreDirectory, getTasksDirectory, WORKTREES_PATH } from '../os/worktree-paths.js';
import { decodePath } from '../snapshots/paths.js';
import { findEnclosingRepository, findRepositoryAt, readRegularFile } from '../snapshots/scan/repository.js';
import { TaskInputError } from './errors.js';
import { requireGit, UserRepository } from './repository.js';
import { lockPath, TaskStore } from './store.js';
import {
  readDirectoryId,
  readTaskFile,
  rebasePath,
  resolveCheckoutPath,
  type WorktreeTask,
  writeTaskFile,
} from './task-record.js';

const MAX_BRANCH_BYTES = 200;

export interface CreatedTask {
  task: WorktreeTask;
  /** The directory in the worktree that corresponds to the requested one. */
  cwd: string;
  warnings: string[];
}

/** Replaces the characters of `name` that a branch, a file name or an unquoted shell word cannot contain. */
function toBranchName(name: string): string {
  const segments = name.split('/').map((segment) =>
    segment
      .replace(/[^\p{L}\p{M}\p{N}_.-]+|\.{2,}/gu, '-')
      .replace(/^[.-]+|[.-]+$/g, '')
      .replace(/\.lock$/, '-lock'),
  );
  const branch = segments.filter(Boolean).join('/');
  if (branch && branch !== 'HEAD' && Buffer.byteLength(branch) <= MAX_BRANCH_BYTES) return branch;
  throw new TaskInputError(
    `cannot name a branch ${JSON.stringify(name)}: expected letters or digits, at most ${MAX_BRANCH_BYTES} bytes, other than HEAD.`,
  );
}

/** Creates `.agents/worktrees`, with a `.gitignore` that hides it from git, from snapshots and from `@` completion. */
export function openWorktreesDirectory(checkout: string): string {
  const directory = join(checkout, WORKTREES_PATH);
  if (resolveRealPath(directory) !== directory)
    throw new Error(`cannot use ${directory}: its path has a symbolic link. Replace it with a directory.`);
  mkdirSync(directory, { recursive: true });
  const ignoreFile = join(directory, '.gitignore');
  if (!lstatSync(ignoreFile, { throwIfNoEntry: false })) writeFileSync(ignoreFile, '*\n', { flag: 'wx' });
  if (/^\*\r?$/m.test(readRegularFile(ignoreFile))) return directory;
  throw new Error(`${ignoreFile} does not ignore the worktrees. Add the line "*" to it.`);
}

/** Keeps the worktrees ignored after `git clean -x`, which deletes their `.gitignore`. */
function addExcludePattern(commonDirectory: string): void {
  const [path, pattern] = [join(commonDirectory, 'info', 'exclude'), `/${WORKTREES_PATH}/`];
  if (readRegularFile(path).split(/\r?\n/).includes(pattern)) return;
  // A link may lead out of the repository.
  if (resolveRealPath(path) !== join(resolveRealPath(commonDirectory), 'info', 'exclude')) return;
  mkdirSync(dirname(path), { recursive: true });
  const flags = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NOFOLLOW;
  withFile(path, flags, (descriptor) => writeFileSync(descriptor, `\n${pattern}\n`));
}

/** Checks out `commit` in `target`, and each submodule that is initialized in `source` as plain files. */
async function checkOutCommit(
  openRepository: (gitDirectory: string) => Promise<UserRepository>,
  options: { gitDirectory: string; commit: string; source: string; target: string },
  selectTemporaryIndex: () => NodeJS.ProcessEnv,
  indexEnv?: NodeJS.ProcessEnv,
): Promise<string[]> {
  const { gitDirectory, commit, source, target } = options;
  const repository = await openRepository(gitDirectory);
  await repository.run(['read-tree', '--reset', '-u', commit], { workTree: target, env: indexEnv });
  const missingSubmodules: string[] = [];
  for (const entry of await repository.readList(['ls-tree', '-r', '-z', commit])) {
    const [, submoduleCommit, encodedPath] = /^160000 commit (\w+)\t(.+)$/s.exec(entry) ?? [];
    if (!submoduleCommit || !encodedPath) continue;
    const paths = {
      source: join(source, decodePath(encodedPath)),
      target: join(target, decodePath(encodedPath)),
    };
    const submodule = findRepositoryAt(paths.source);
    const hasCommit =
      submodule && (await (await openRepository(submodule.gitDirectory)).resolveCommit(submoduleCommit));
    if (!hasCommit || !existsSync(paths.target)) {
      missingSubmodules.push(paths.source);
      continue;
    }
    const submoduleOptions = { gitDirectory: submodule.gitDirectory, commit: submoduleCommit, ...paths };
    missingSubmodules.push(
      ...(await checkOutCommit(
        openRepository,
        submoduleOptions,
        selectTemporaryIndex,
        selectTemporaryIndex(),
      )),
    );
  }
  return missingSubmodules;
}

async function readIgnorePatterns(
  repository: UserRepository,
  commonDirectory: string,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  const args = ['config', '--type=path', '--get', 'core.excludesFile'];
  const configuredFile = decodePath(await repository.run(args, { allowedExitCode: 1 })).trim();
  const configDirectory = env.XDG_CONFIG_HOME || join(env.HOME || env.USERPROFILE || '', '.config');
  return [configuredFile || join(configDirectory, 'git', 'ignore'), join(commonDirectory, 'info', 'exclude')]
    .map((path) => readRegularFile(path).replace(/^\xef\xbb\xbf/, ''))
    .join('\n');
}

/** Starts from the `HEAD` of the checkout that contains `cwd`. On failure, nothing is left behind. */
export async function createTask(options: {
  cwd: string;
  name?: string;
  env: NodeJS.ProcessEnv;
}): Promise<CreatedTask> {
  const { name = `task-${randomBytes(3).toString('hex')}`, env } = options;
  const cwd = resolveCheckoutPath(options.cwd, env);
  const location = findEnclosingRepository(cwd);
  if (
    !location ||
    !existsSync(join(location.gitDirectory, 'HEAD')) ||
    isPathInside(location.gitDirectory, cwd)
  )
    throw new TaskInputError(
      `a worktree needs a git repository, and ${cwd} is not in one. Run \`git init\`.`,
    );
  const { root: checkout, gitDirectory, commonDirectory } = location;
  const branch = toBranchName(name);
  const program = requireGit(checkout, env);
  const openRepository = (path: string): Promise<UserRepository> => UserRepository.open(program, path, env);
  const repository = await openRepository(gitDirectory);
  const directory = join(openWorktreesDirectory(checkout), branch.replaceAll('/', '-'));
  openPrivateDirectory(getTasksDirectory(env));
  using _lock = await lockPath(directory, env);
  const store = new TaskStore(program, getStoreDirectory(directory, env));
  if (await repository.resolveCommit(`refs/heads/${branch}`))
    throw new TaskInputError(`the branch "${branch}" already exists. Choose another name.`);
  if (existsSync(directory) || readTaskFile(store.directory))
    throw new TaskInputError(`a task already uses ${directory}. Choose another name.`);

  const warnings: string[] = [];
  const statusArgs = ['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=dirty'];
  if (await repository.run(statusArgs, { workTree: checkout }))
    warnings.push('the checkout has uncommitted changes, which the task will not see.');
  const tempDirectory = findEnclosingTempDirectory(checkout, env);
  if (tempDirectory)
    warnings.push(
      `the task is not isolated: dsh's sandbox lets every command write in ${tempDirectory}, which contains the checkout.`,
    );
  const createEmptyCommit = async (): Promise<string> =>
    repository.readLine([
      'commit-tree',
      await repository.readLine(['mktree']),
      '-m',
      'Start from an empty tree',
    ]);
  const baseCommit = (await repository.resolveCommit('HEAD')) ?? (await createEmptyCommit());

  await using rollback = new AsyncDisposableStack();
  const removeDirectory = (path: string): void => rmSync(path, { recursive: true, force: true });
  await repository.run(['update-ref', `refs/heads/${branch}`, baseCommit, '']);
  rollback.defer(
    async () => void (await repository.run(['update-ref', '-d', `refs/heads/${branch}`, baseCommit])),
  );
  {
    // `git worktree add` fails if it reads the incomplete entry of a concurrent one.
    using _repositoryLock = await lockPath(commonDirectory, env);
    addExcludePattern(commonDirectory);
    await repository.run(['worktree', 'add', '--quiet', '--no-checkout', directory, branch], {
      workTree: checkout,
    });
  }
  rollback.adopt(directory, removeDirectory);
  const adminDirectory = findRepositoryAt(directory)?.gitDirectory ?? '';
  if (resolveRealPath(dirname(adminDirectory)) !== resolveRealPath(join(commonDirectory, 'worktrees')))
    throw new Error(`${commonDirectory} has no entry for the worktree ${directory}.`);
  rollback.adopt(adminDirectory, removeDirectory);
  rollback.adopt(store.directory, removeDirectory);
  await store.initialize(
    join(commonDirectory, 'objects'),
    await repository.readLine(['rev-parse', '--show-object-format']),
    await readIgnorePatterns(repository, commonDirectory, env),
  );
  const missingSubmodules = await checkOutCommit(
    openRepository,
    { gitDirectory: adminDirectory, commit: baseCommit, source: checkout, target: directory },
    () => store.selectIndex('submodule'),
  );
  for (const path of missingSubmodules)
    warnings.push(`the submodule ${path} is empty in the task. Run \`git submodule update --init\` first.`);
  const paths = await store.listFiles(directory, { includesIgnored: true });
  const baseTree = await store.writeTree(directory, paths, { usesCache: true });
  const taskCwd = rebasePath(cwd, checkout, directory);
  if (resolveRealPath(taskCwd) !== taskCwd)
    throw new TaskInputError(`cannot start in ${cwd}: its path has a symbolic link in HEAD.`);
  mkdirSync(taskCwd, { recursive: true });
  if (existsSync(join(cwd, '.env')) && !existsSync(join(taskCwd, '.env')))
    warnings.push(`${join(cwd, '.env')} is not committed, so the task runs without its variables.`);
  const task = {
    name,
    branch,
    directory,
    checkout,
    gitDirectory,
    adminDirectory,
    baseCommit,
    baseTree,
    directoryId: readDirectoryId(directory) ?? '',
    createdAt: Date.now(),
  };
  writeTaskFile(task, env);
  rollback.move();
  return { task, cwd: taskCwd, warnings };
}
