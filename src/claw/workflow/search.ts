import type { Launcher } from '../client/launcher.js';
import type { Output } from '../client/replies.js';
import { ClawError, getErrorMessage } from '../errors.js';
import type { JsonObject } from '../json.js';

// The first refresh may download an embedding model.
export const INDEX_TIMEOUT_MS = 300_000;
const MODEL_REMEDY =
  'If the sandbox prevented claw from storing its embedding model, the user can run `claw search index --refresh` once in a terminal, in this project.';

/** Searches the project's knowledge with one-shot commands, which also work in a read-only sandbox. */
export class KnowledgeSearch {
  /** Initially true, because documents can change between sessions. */
  #isIndexStale = true;

  constructor(readonly launcher: Launcher) {}

  async search({ query, limit }: JsonObject, signal: AbortSignal): Promise<Output> {
    // The leading space prevents claw from parsing a query such as `--dir` as an option. claw trims it.
    const args = ['search', '--query', ` ${query}`, ...(limit ? ['--limit', String(limit)] : [])];
    const output: Output = await this.launcher.runCommand(args, { signal });
    const needsRefresh = output.unavailable
      ? output.unavailable.code === 'MEMORY_VECTOR_INDEX_REQUIRED'
      : this.#isIndexStale && output.mode !== 'discovery';
    if (!needsRefresh || this.launcher.checkWriteAccess()) return output;
    try {
      await this.refreshIndex(signal);
    } catch (error) {
      if (signal.aborted) throw error;
      return { ...output, indexRefreshError: getErrorMessage(error) };
    }
    return this.launcher.runCommand(args, { signal });
  }

  async refreshIndex(signal: AbortSignal): Promise<Output> {
    // Cleared before the refresh, so that a plan that ends during it marks the index stale again.
    this.#isIndexStale = false;
    try {
      return await this.launcher.runCommand(['search', 'index', '--refresh'], {
        signal,
        timeoutMs: INDEX_TIMEOUT_MS,
      });
    } catch (error) {
      this.#isIndexStale = true;
      // claw has no error code for an embedding failure.
      if (!/embedding/i.test(getErrorMessage(error))) throw error;
      throw new ClawError('CLAW_EMBEDDING_FAILED', `${getErrorMessage(error)} ${MODEL_REMEDY}`);
    }
  }

  markIndexStale(): void {
    this.#isIndexStale = true;
  }
}
