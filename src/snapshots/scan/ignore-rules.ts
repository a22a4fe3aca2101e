/** Evaluates git's ignore rules: `.gitignore` files at any level, `info/exclude`, and the global ignore file. */
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { tryStat } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import { Disk } from '../disk.js';
import { decodePath, getParentPath, listSelfAndAncestors, toSnapshotPath } from '../paths.js';
import { hashKey, type SnapshotStore, SnapshotsUnavailableError } from '../store/store.js';
import {
  findEnclosingRepository,
  findRepositoryAt,
  getFilesStamp,
  type Repository,
  readIgnoreConfig,
  readRegularFile,
} from './repository.js';

const UTF8_BOM = /^\xef\xbb\xbf/;

/** The patterns that apply at the root of `repository` besides its `.gitignore` files. Later ones take precedence. */
async function readRootPatterns(
  store: SnapshotStore,
  repository: Repository | undefined,
): Promise<{ patterns: string; ignoresCase: boolean }> {
  const { excludesFile, ignoresCase } = await readIgnoreConfig(store, repository);
  const files = [excludesFile, ...(repository ? [join(repository.commonDirectory, 'info', 'exclude')] : [])];
  const patterns = files.map((file) => readRegularFile(file).replace(UTF8_BOM, '')).join('\n');
  return { patterns, ignoresCase };
}

function listParentIgnoreFiles(workspace: string, root: string): string[] {
  if (workspace === root) return [];
  return [join(dirname(workspace), '.gitignore'), ...listParentIgnoreFiles(dirname(workspace), root)];
}

/** Returns a hash of all ignore rules that are not in a `.gitignore` inside the workspace. */
export async function getIgnoreRulesStamp(
  store: SnapshotStore,
  nestedRepositoryPaths: string[],
): Promise<string> {
  const { workspace } = store;
  const enclosingRepository = findEnclosingRepository(workspace);
  const nestedRepositories = nestedRepositoryPaths.map((path) =>
    findRepositoryAt(join(workspace, decodePath(path))),
  );
  const parts: unknown[] = [
    getFilesStamp(listParentIgnoreFiles(workspace, enclosingRepository?.root ?? workspace)),
  ];
  for (const repository of [enclosingRepository, ...nestedRepositories])
    parts.push(await readRootPatterns(store, repository));
  return hashKey(JSON.stringify(parts));
}

/** `paths` are relative to `root`. */
async function checkIgnore(
  store: SnapshotStore,
  repository: Repository | undefined,
  root: string,
  paths: string[],
): Promise<string[]> {
  const { patterns, ignoresCase } = await readRootPatterns(store, repository);
  const patternsFile = join(store.directory, 'info', 'user-exclude');
  writeFileSync(patternsFile, patterns, 'latin1');
  const settings = ['-c', `core.excludesFile=${patternsFile}`, '-c', `core.ignoreCase=${ignoresCase}`];
  // A name that starts with a colon would be pathspec magic.
  const lines = paths.map((path) => `./${path}`);
  const outputLines = await store.git.readList([...settings, 'check-ignore', '--no-index', '-z', '--stdin'], {
    lines,
    workTree: root,
    allowedExitCode: 1,
  });
  return outputLines.map((line) => line.slice('./'.length));
}

/** Returns the subset of `paths` that git ignores. The rules of every enclosing repository apply to a path. */
export async function filterIgnored(store: SnapshotStore, paths: Iterable<string>): Promise<Set<string>> {
  const { workspace } = store;
  const disk = new Disk(workspace);
  const nestedRepositories = new Map<string, { repository: Repository; paths: string[] }>();
  const usableDirectories = new Map<string, boolean>();
  const isUsableDirectory = (directory: string): boolean =>
    usableDirectories.getOrInsertComputed(directory, () => {
      // git would block on a FIFO.
      if (tryStat(join(workspace, decodePath(directory), '.gitignore'))?.isFIFO())
        throw new SnapshotsUnavailableError(`${join(decodePath(directory), '.gitignore')} is a FIFO`);
      const repository = directory && findRepositoryAt(join(workspace, decodePath(directory)));
      if (repository) nestedRepositories.set(directory, { repository, paths: [] });
      // git rejects a path that traverses a symbolic link.
      return !directory || !tryOrUndefined(() => disk.stat(directory))?.isSymbolicLink();
    });
  const checkedPaths = [...paths].filter((path) => {
    const directories = [...listSelfAndAncestors(getParentPath(path)), ''];
    if (!directories.every(isUsableDirectory)) return false;
    for (const directory of directories)
      nestedRepositories.get(directory)?.paths.push(path.slice(directory.length + 1));
    return true;
  });

  const ignoredPaths = new Set<string>();
  if (checkedPaths.length === 0) return ignoredPaths;
  const enclosingRepository = findEnclosingRepository(workspace);
  // The global rules still apply if the workspace has been deleted.
  const root = enclosingRepository?.root ?? (tryStat(workspace) ? workspace : join(store.directory, 'info'));
  const prefix = enclosingRepository && root !== workspace ? `${toSnapshotPath(root, workspace)}/` : '';
  const prefixedPaths = checkedPaths.map((path) => prefix + path);
  for (const path of await checkIgnore(store, enclosingRepository, root, prefixedPaths))
    ignoredPaths.add(path.slice(prefix.length));
  for (const [directory, nested] of nestedRepositories)
    for (const path of await checkIgnore(store, nested.repository, nested.repository.root, nested.paths))
      ignoredPaths.add(`${directory}/${path}`);
  return ignoredPaths;
}
