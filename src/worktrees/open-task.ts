import { existsSync } from 'node:fs';
import { resolveRealPath } from '../os/sandbox-paths.js';
import { getStoreDirectory } from '../os/worktree-paths.js';
import { requireGit, UserRepository } from './repository.js';
import { lockPath, TaskStore } from './store.js';
import { hasWorktree, readTaskFile, type WorktreeTask, writeTaskFile } from './task-record.js';

/** A task, while this process holds its lock. */
export class OpenTask implements Disposable {
  #record: WorktreeTask;

  private constructor(
    record: WorktreeTask,
    readonly store: TaskStore,
    readonly repository: UserRepository,
    private readonly env: NodeJS.ProcessEnv,
    private readonly lock: Disposable,
  ) {
    this.#record = record;
  }

  static async open({ name, directory }: WorktreeTask, env: NodeJS.ProcessEnv): Promise<OpenTask> {
    using cleanup = new DisposableStack();
    cleanup.use(await lockPath(directory, env));
    const storeDirectory = getStoreDirectory(directory, env);
    const record = readTaskFile(storeDirectory);
    if (!record) throw new Error(`the task "${name}" has been discarded.`);
    if (!existsSync(record.gitDirectory))
      throw new Error(`the repository of the task "${name}", ${record.gitDirectory}, no longer exists.`);
    if (resolveRealPath(directory) !== directory)
      throw new Error(`cannot use the worktree ${directory}: its path now has a symbolic link.`);
    const program = requireGit(record.checkout, env);
    const repository = await UserRepository.open(program, record.gitDirectory, env);
    return new OpenTask(record, new TaskStore(program, storeDirectory), repository, env, cleanup.move());
  }

  get record(): Readonly<WorktreeTask> {
    return this.#record;
  }

  get hasWorktree(): boolean {
    return hasWorktree(this.#record);
  }

  update(fields: Partial<WorktreeTask>): void {
    this.#record = { ...this.#record, ...fields };
    writeTaskFile(this.#record, this.env);
  }

  readBranchTip(): Promise<string | undefined> {
    return this.repository.resolveCommit(`refs/heads/${this.#record.branch}`);
  }

  /** Resolves with the task's current content. Of a worktree that the user has deleted, only the commits remain. */
  async readTree({ usesCache = false } = {}): Promise<string> {
    const { store } = this;
    const { directory, baseCommit, baseTree, appliedTree, discardedTree } = this.#record;
    const isPresent = this.hasWorktree;
    if (!isPresent && !discardedTree && existsSync(directory))
      throw new Error(
        `${directory} is no longer the task's worktree: it was deleted and created again. Move it away, and try again.`,
      );
    // Falling back to the commits after an apply would revert the uncommitted changes that it applied.
    const storedTree = isPresent ? undefined : (discardedTree ?? appliedTree);
    if (storedTree) return storedTree;
    const committedChanges = await store.listChanges(baseCommit, (await this.readBranchTip()) ?? baseCommit);
    if (!isPresent)
      return store.patchTree(
        baseTree,
        committedChanges.filter(({ from, to }) => from.mode !== '160000' && to.mode !== '160000'),
      );
    // A tracked or applied file counts even if an ignore rule matches it.
    const paths = [
      ...(await store.listTreePaths(baseTree)),
      ...(appliedTree ? await store.listTreePaths(appliedTree) : []),
      ...committedChanges.map(({ path }) => path),
      ...(await store.listFiles(directory)),
    ];
    return store.writeTree(directory, paths, { usesCache });
  }

  /** Resolves with the base for merging `taskTree`: what was applied, except the files that the user has reverted. */
  async readMergeBase(taskTree: string): Promise<string> {
    const { store } = this;
    const { checkout, baseTree, appliedTree } = this.#record;
    // Without new changes, an apply restores whatever the checkout has lost.
    if (!appliedTree || appliedTree === taskTree) return baseTree;
    const reversals = await store.listChanges(appliedTree, baseTree);
    const checkoutTree = await store.writeTree(
      checkout,
      reversals.map(({ path }) => path),
    );
    const differingPaths = new Set((await store.listChanges(baseTree, checkoutTree)).map(({ path }) => path));
    return store.patchTree(
      appliedTree,
      reversals.filter(({ path }) => !differingPaths.has(path)),
    );
  }

  [Symbol.dispose](): void {
    this.lock[Symbol.dispose]();
  }
}
