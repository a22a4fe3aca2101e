/**
 * A task's private git repository. It borrows the objects of the user's repository, but none of its configuration,
 * hooks or attributes. Every command that reads a worktree's files runs here.
 */
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { forEachYielding } from '../os/async.js';
import { acquireLock } from '../os/lock.js';
import { openPrivateDirectory } from '../os/run-dir.js';
import { CACHE_INDEX_NAME, getPathKey, getTasksDirectory } from '../os/worktree-paths.js';
import { Disk } from '../snapshots/disk.js';
import { decodePath, getParentPath, listSelfAndAncestors } from '../snapshots/paths.js';
import { Git } from '../snapshots/store/git.js';
import { COMMIT_IDENTITY } from './repository.js';

// This file takes precedence over each .gitattributes of a working tree.
const ATTRIBUTES = '* -text -eol -ident -filter -working-tree-encoding !diff !merge\n';
const ABSENT_MODE = '000000';
const MAX_FILE_COUNT = 250_000;

export interface TreeEntry {
  mode: string;
  objectId: string;
}

/** `path` has one character per byte. An absent side has the mode `000000`. */
export interface TreeChange {
  path: string;
  from: TreeEntry;
  to: TreeEntry;
}

export const isAbsent = ({ mode }: TreeEntry): boolean => mode === ABSENT_MODE;

/** Excludes other processes from the worktree or the checkout at `path`. */
export const lockPath = (path: string, env: NodeJS.ProcessEnv): Promise<Disposable> =>
  acquireLock(join(openPrivateDirectory(join(getTasksDirectory(env), 'locks')), getPathKey(path)));

export class TaskStore {
  readonly git: Git;

  constructor(
    program: string,
    readonly directory: string,
  ) {
    this.git = new Git(program, directory);
  }

  /** `ignorePatterns` are the ignore rules outside `.gitignore` files, as latin1. */
  async initialize(objectsDirectory: string, objectFormat: string, ignorePatterns: string): Promise<void> {
    mkdirSync(join(this.directory, 'info'), { recursive: true, mode: 0o700 });
    await this.git.run(['init', '--quiet', '--bare', '--template=', `--object-format=${objectFormat}`]);
    writeFileSync(join(this.directory, 'info', 'attributes'), ATTRIBUTES);
    writeFileSync(join(this.directory, 'info', 'exclude'), ignorePatterns, 'latin1');
    writeFileSync(join(this.directory, 'objects', 'info', 'alternates'), `${objectsDirectory}\n`);
  }

  /** Returns the environment that selects the index `name`. The caller holds the task's lock. */
  selectIndex(name: string, { isEmpty = true } = {}): NodeJS.ProcessEnv {
    const path = join(this.directory, `${name}.index`);
    // An existing lock file belongs to a killed git process.
    rmSync(`${path}.lock`, { force: true });
    if (isEmpty) rmSync(path, { force: true });
    return { GIT_INDEX_FILE: path };
  }

  listTreePaths(tree: string): Promise<string[]> {
    return this.git.readList(['ls-tree', '-r', '-z', '--name-only', tree]);
  }

  /** Lists the files under `root`. A nested repository is listed as plain files, without its `.git`. */
  async listFiles(root: string, { includesIgnored = false } = {}): Promise<string[]> {
    const args = ['ls-files', '-z', '--others', ...(includesIgnored ? [] : ['--exclude-standard'])];
    const env = this.selectIndex('empty');
    const [files, prefixes]: [string[], string[]] = [[], ['']];
    for (const prefix of prefixes) {
      const names = await this.git.readList(args, { env, workTree: join(root, decodePath(prefix)) });
      const paths = names.map((name) => prefix + name);
      const ignoredPaths = prefix && !includesIgnored ? await this.#filterIgnored(root, paths) : undefined;
      for (const path of paths)
        if (!ignoredPaths?.has(path)) (path.endsWith('/') ? prefixes : files).push(path);
    }
    if (files.length <= MAX_FILE_COUNT) return files;
    throw new Error(`${root} has more than ${MAX_FILE_COUNT} files that git does not ignore.`);
  }

  async #filterIgnored(root: string, paths: string[]): Promise<Set<string>> {
    const ignoredPaths = await this.git.readList(['check-ignore', '--no-index', '-z', '--stdin'], {
      // A name that starts with a colon would be pathspec magic.
      lines: paths.map((path) => `./${path}`),
      workTree: root,
      allowedExitCode: 1,
    });
    return new Set(ignoredPaths.map((path) => path.slice('./'.length)));
  }

  /** Lists what `root` has besides `tree`: ignored files and directories, and the `.git` of nested repositories. */
  async listOmittedPaths(root: string, tree: string): Promise<string[]> {
    const env = this.selectIndex('scan');
    await this.git.run(['read-tree', tree], { env });
    const args = ['ls-files', '-z', '--others', '--directory', '--no-empty-directory'];
    const directories = new Set(
      (await this.listTreePaths(tree)).flatMap((path) => [...listSelfAndAncestors(getParentPath(path))]),
    );
    const disk = new Disk(root);
    const gitPaths = [...directories].map((path) => `${path}/.git`).filter((path) => disk.stat(path));
    return [...gitPaths, ...(await this.git.readList(args, { env, workTree: root }))];
  }

  /** Stores those of `paths` that are files or links under `root`. With `usesCache`, timestamps identify unchanged files. */
  async writeTree(root: string, paths: Iterable<string>, { usesCache = false } = {}): Promise<string> {
    const env = this.selectIndex(usesCache ? CACHE_INDEX_NAME : 'scan', { isEmpty: !usesCache });
    const [disk, files] = [new Disk(root, { exactNames: true }), new Set<string>()];
    await forEachYielding(new Set(paths), (path) => {
      const stats = disk.stat(path);
      if (stats?.isFile() || stats?.isSymbolicLink()) files.add(path);
    });
    const indexedPaths = usesCache ? await this.git.readList(['ls-files', '-z'], { env }) : [];
    const updateIndex = async (flags: string[], lines: string[]): Promise<unknown> =>
      lines.length > 0 &&
      this.git.run(['update-index', ...flags, '-z', '--stdin'], { env, lines, workTree: root });
    await updateIndex(
      ['--force-remove'],
      indexedPaths.filter((path) => !files.has(path)),
    );
    // Sorted input makes each insertion an append.
    await updateIndex(['--add', '--remove', '--replace'], [...files].sort());
    return this.git.readLine(['write-tree'], { env });
  }

  async listChanges(fromTree: string, toTree: string): Promise<TreeChange[]> {
    const fields = await this.git.readList(['diff-tree', '-r', '-z', '--no-renames', fromTree, toTree]);
    const changes: TreeChange[] = [];
    for (let index = 0; index < fields.length; index += 2) {
      const [header = '', path = ''] = fields.slice(index, index + 2);
      const [fromMode = '', toMode = '', fromId = '', toId = ''] = header.slice(1).split(' ');
      changes.push({
        path,
        from: { mode: fromMode, objectId: fromId },
        to: { mode: toMode, objectId: toId },
      });
    }
    return changes;
  }

  /** Adds the `to` side of `changes` to the index that `env` selects. */
  async stageChanges(changes: TreeChange[], env: NodeJS.ProcessEnv): Promise<void> {
    const lines = changes.map(({ path, to }) => `${to.mode} ${to.objectId}\t${path}`);
    await this.git.run(['update-index', '-z', '--index-info'], { env, lines });
  }

  /** Resolves with the tree that results from `changes` to `tree`. */
  async patchTree(tree: string, changes: TreeChange[]): Promise<string> {
    const env = this.selectIndex('scan');
    await this.git.run(['read-tree', tree], { env });
    await this.stageChanges(changes, env);
    return this.git.readLine(['write-tree'], { env });
  }

  commitTree(tree: string, message: string, parent?: string): Promise<string> {
    const args = ['commit-tree', tree, '-m', message, ...(parent ? ['-p', parent] : [])];
    return this.git.readLine(args, { env: COMMIT_IDENTITY });
  }
}
