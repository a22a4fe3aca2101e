import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentScope } from '../agent-scope.js';
import type { Reply } from '../client/replies.js';
import { logWarning } from '../errors.js';
import { type JsonObject, readJsonFile } from '../json.js';
import { waitWithTimeout } from '../timeout.js';
import { INDEX_TIMEOUT_MS, type KnowledgeSearch } from './search.js';

const POLL_INTERVAL_MS = 50;

const isReindexMissing = ({ operations, finishedAt, skipped }: JsonObject): boolean =>
  [operations].flat().includes('memory.reindex.project') && (!finishedAt || skipped !== undefined);

/**
 * claw prunes old plans and refreshes its index in detached child processes. The sandbox kills them when their parent
 * exits, so this class tracks them until they finish.
 */
export class Maintenance {
  #queue: Promise<void> = Promise.resolve();
  #taskCount = 0;

  constructor(
    readonly scope: AgentScope,
    readonly search: KnowledgeSearch,
  ) {}

  /** A prompt stays open while this is true. */
  get isBusy(): boolean {
    return this.#taskCount > 0;
  }

  /** Resolves when all tasks queued so far have finished. Never rejects. */
  waitUntilIdle(): Promise<void> {
    return this.#queue;
  }

  /** Tracks the child processes that the reply announces. `sentAt` is the time just before the request was sent. */
  trackRefreshes({ postCommitEffects = [] }: Reply, sentAt: Date): void {
    const effects = postCommitEffects.filter(({ type }) => type === 'completion.refresh');
    if (effects.length === 0) return;
    this.search.markIndexStale();
    const processExit = this.scope.connection.waitForExit();
    this.#enqueue(async () => {
      const files = this.#listStatusFiles(sentAt).filter((file) =>
        effects.some(({ taskName }) => taskName === readJsonFile(file)?.taskName),
      );
      const statuses = await this.#waitForStatuses(files, processExit);
      // A child skips its work while another one holds claw's lock, and claw never retries it.
      if (statuses.some(isReindexMissing) && !this.scope.launcher.checkWriteAccess())
        await this.search.refreshIndex(this.scope.signal);
    });
  }

  /** `claw context` also starts the cleanup, but exits before its child process has run. */
  startDailyCleanup(): void {
    const { launcher, signal } = this.scope;
    this.#enqueue(async () => {
      const { root } = launcher.stateDirectory;
      const { lastRunDate } = readJsonFile(join(root, '.claw', 'runtime', 'maintenance.json')) ?? {};
      // claw stores the local date as YYYY-MM-DD, which is the Swedish format.
      if (lastRunDate === new Date().toLocaleDateString('sv') || launcher.checkWriteAccess()) return;
      const args = ['internal-daily-maintenance', '--cwd', root, '--session-key', launcher.sessionId];
      await launcher.runCommand(args, { signal });
    });
  }

  #enqueue(task: () => Promise<void>): void {
    this.#taskCount++;
    this.#queue = this.#queue
      .then(task)
      .catch((error: unknown) => {
        if (!this.scope.signal.aborted) logWarning("cannot finish claw's maintenance", error);
      })
      .finally(() => this.#taskCount--);
  }

  /** Each child process writes a status file whose name begins with its start time. */
  #listStatusFiles(since: Date): string[] {
    const directory = join(this.scope.launcher.stateDirectory.root, '.claw', 'logs', 'completion-refresh');
    const earliestName = since.toISOString().replace(/[:.]/g, '-');
    return (existsSync(directory) ? readdirSync(directory) : [])
      .filter((name) => name.endsWith('.json') && name >= earliestName)
      .map((name) => join(directory, name));
  }

  /** Waits until every child has finished, the session's process has exited or the timeout has passed. */
  async #waitForStatuses(files: string[], processExit: Promise<unknown>): Promise<JsonObject[]> {
    const readStatuses = (): JsonObject[] => files.map(readJsonFile).filter((status) => status !== undefined);
    const deadline = Date.now() + INDEX_TIMEOUT_MS;
    while (readStatuses().some(({ finishedAt }) => !finishedAt) && Date.now() < deadline) {
      const { kind } = await waitWithTimeout(processExit, POLL_INTERVAL_MS, this.scope.signal);
      this.scope.signal.throwIfAborted();
      if (kind === 'done') break;
    }
    return readStatuses();
  }
}
