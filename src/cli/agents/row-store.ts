import { type FSWatcher, watch } from 'node:fs';
import pLimit from 'p-limit';
import { type WatchedSession, watchSessions } from '../../daemon/watch.js';
import { tryOrUndefined } from '../../os/try.js';
import { getStoreDirectory } from '../../os/worktree-paths.js';
import type { KnownSession } from '../sessions/known-sessions.js';
import { buildRows, listUnfinishedSessions } from './build-rows.js';
import { LineCounter } from './line-counter.js';
import type { AgentRow } from './rows.js';

interface RowStoreOptions {
  onChange(): void;
  onError(error: unknown): void;
  signal: AbortSignal;
}

/** Keeps the rows current from the daemons' events and from changes of the task records. */
export class RowStore {
  readonly lineCounter = new LineCounter(() => this.options.onChange());
  #rows: AgentRow[] = [];
  #liveSessions: WatchedSession[] = [];
  /** Sessions that have left a daemon. Each keeps its row until its stored state is read. */
  readonly #departedSessions = new Set<WatchedSession>();
  #unfinishedSessions: KnownSession[] = [];
  readonly #reloadMutex = pLimit(1);
  readonly #taskWatchers = new Map<string, FSWatcher | undefined>();

  constructor(private readonly options: RowStoreOptions) {}

  get rows(): AgentRow[] {
    return this.#rows.map((row) => ({ ...row, changedLines: this.lineCounter.getChangedLines(row) }));
  }

  /** Resolves when `rows` is complete for the first time. */
  async startWatching(): Promise<void> {
    const { signal, onError } = this.options;
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const handleSessions = (sessions: WatchedSession[]): void => {
      this.#setLiveSessions(sessions);
      resolve();
    };
    watchSessions(process.env, handleSessions, signal, onError).then(resolve, (error) => {
      reject(error);
      onError(error);
    });
    await promise;
    await this.#reloadStoredSessions();
  }

  #setLiveSessions(sessions: WatchedSession[]): void {
    const liveIds = new Set(sessions.map(({ sessionId }) => sessionId));
    const departedSessions = this.#liveSessions.filter(({ sessionId }) => !liveIds.has(sessionId));
    this.#liveSessions = sessions;
    for (const session of departedSessions) this.#departedSessions.add(session);
    if (departedSessions.length > 0 && this.#reloadMutex.pendingCount === 0)
      void this.#reloadStoredSessions();
    this.#rebuildRows();
  }

  #reloadStoredSessions(): Promise<void> {
    return this.#reloadMutex(async () => {
      const departedSessions = [...this.#departedSessions];
      try {
        this.#unfinishedSessions = await listUnfinishedSessions();
      } catch (error) {
        this.options.onError(error);
      }
      for (const session of departedSessions) this.#departedSessions.delete(session);
      this.#rebuildRows();
    });
  }

  #rebuildRows(): void {
    if (this.options.signal.aborted) return;
    this.#rows = buildRows([...this.#departedSessions, ...this.#liveSessions], this.#unfinishedSessions);
    this.#watchTaskRecords();
    this.options.onChange();
  }

  /** Another process can discard a task that is not live, which no daemon reports. */
  #watchTaskRecords(): void {
    const directories = new Set(
      this.#rows.flatMap(({ task }) => (task ? getStoreDirectory(task.directory, process.env) : [])),
    );
    for (const [directory, watcher] of this.#taskWatchers) {
      if (directories.delete(directory)) continue;
      watcher?.close();
      this.#taskWatchers.delete(directory);
    }
    const handleChange = (_event: string, name: string | null): unknown =>
      name === 'task.json' && this.#rebuildRows();

    // The directory may have been removed since the record was read.
    for (const directory of directories)
      this.#taskWatchers.set(
        directory,
        tryOrUndefined(() => watch(directory, { persistent: false }, handleChange).on('error', () => {})),
      );
  }
}
