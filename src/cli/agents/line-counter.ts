import pLimit from 'p-limit';
import { getTaskStats } from '../../worktrees/index.js';
import type { AgentRow, ChangedLines } from './rows.js';

interface Entry {
  /** The state of the session at the latest scan. */
  revision?: string;
  isScanning?: boolean;
  changedLines?: ChangedLines;
}

/** Counts the changed lines of tasks, one worktree at a time. A worktree is scanned again only after its session changes. */
export class LineCounter {
  readonly #entries = new Map<string, Entry>();
  readonly #mutex = pLimit(1);

  constructor(private readonly onChange: () => void) {}

  getChangedLines({ sessionId, task }: AgentRow): ChangedLines | undefined {
    return task && this.#entries.get(sessionId)?.changedLines;
  }

  /** Makes the next `scanRows` scan each of its rows. */
  invalidateCounts(): void {
    for (const entry of this.#entries.values()) entry.revision = undefined;
  }

  async scanRows(rows: AgentRow[]): Promise<void> {
    await Promise.all(rows.map((row) => this.#scanRow(row)));
  }

  async #scanRow({ sessionId, task, state, activity, request, tokens }: AgentRow): Promise<void> {
    const revision = JSON.stringify([state, activity, request, tokens]);
    const entry = this.#entries.get(sessionId) ?? {};
    if (!task || entry.isScanning || entry.revision === revision) return;
    this.#entries.set(sessionId, Object.assign(entry, { revision, isScanning: true }));
    // After a failure the cell is empty, and the diff action reports the cause.
    const stats = await this.#mutex(() => getTaskStats(task, process.env)).catch(() => undefined);
    entry.changedLines = stats && { added: stats.addedLineCount, removed: stats.deletedLineCount };
    entry.isScanning = false;
    this.onChange();
  }
}
