import type {
  ApplyOptions,
  ApplyResult,
  DiscardResult,
  TaskStats,
  WorktreeTask,
} from '../worktrees/index.js';

const importWorktrees = (): Promise<typeof import('../worktrees/index.js')> =>
  import('../worktrees/index.js');

/** The git worktree of a session that was started with `worktree: true`. */
export class Worktree {
  readonly name: string;
  readonly branch: string;
  readonly directory: string;
  readonly #task: WorktreeTask;
  readonly #env: NodeJS.ProcessEnv;
  readonly #endOwnSessions: () => Promise<unknown>;

  constructor(task: WorktreeTask, env: NodeJS.ProcessEnv, endOwnSessions: () => Promise<unknown>) {
    this.name = task.name;
    this.branch = task.branch;
    this.directory = task.directory;
    this.#task = task;
    this.#env = env;
    this.#endOwnSessions = endOwnSessions;
  }

  /** Resolves with a patch of all that the task has changed. */
  async diff(options?: { stat?: boolean; binary?: boolean }): Promise<string> {
    return (await (await importWorktrees()).getTaskDiff(this.#task, this.#env, options)).toString();
  }

  async getStats(): Promise<TaskStats> {
    return (await importWorktrees()).getTaskStats(this.#task, this.#env);
  }

  /** Merges the task's changes into the user's working tree. On a conflict, it changes nothing by default. */
  async apply(options?: ApplyOptions): Promise<ApplyResult> {
    return (await importWorktrees()).applyTask(this.#task, this.#env, options);
  }

  /** Closes the sessions in the worktree, and removes it. Unapplied changes are saved, and `apply` still merges them. */
  async discard(): Promise<DiscardResult> {
    await this.#endOwnSessions();
    await (await import('../daemon/end-sessions.js')).endSessionsIn(this.directory, this.#env);
    return (await importWorktrees()).discardTask(this.#task, this.#env);
  }
}
