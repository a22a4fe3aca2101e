import type { ProcessTree } from './process-tree.js';
import { takeProcessSnapshot } from './terminate-tree.js';

const POLL_INTERVAL_MS = 2000;
// An idle dsh starts no commands, so polling stops this many intervals after its last stdio traffic.
const POLLS_AFTER_TRAFFIC = 30;

/** Runs all callbacks on one timer, so that they share one read of the process table. */
class SharedInterval {
  readonly #callbacks = new Set<() => void>();
  #timer: NodeJS.Timeout | undefined;

  /** Returns a function that removes `callback`. */
  addCallback(callback: () => void): () => void {
    if (this.#callbacks.size === 0)
      this.#timer = setInterval(() => {
        for (const poll of this.#callbacks) poll();
      }, POLL_INTERVAL_MS).unref();
    this.#callbacks.add(callback);
    return () => {
      this.#callbacks.delete(callback);
      if (this.#callbacks.size === 0) clearInterval(this.#timer);
    };
  }
}

const pollInterval = new SharedInterval();

/**
 * Periodically caches the members of `tree` while their parents are running. macOS can hide the environment of system
 * programs such as bash, and so the tree id that identifies them after dsh is killed. Returns a function that stops
 * polling.
 */
export function startPollingTree(tree: ProcessTree, getTransferredBytes: () => number): () => void {
  let lastByteCount = 0;
  let remainingPolls = 0;
  return pollInterval.addCallback(() => {
    if (getTransferredBytes() !== lastByteCount) remainingPolls = POLLS_AFTER_TRAFFIC;
    lastByteCount = getTransferredBytes();
    if (remainingPolls-- > 0) void refreshTreeMembers(tree);
  });
}

export async function refreshTreeMembers(tree: ProcessTree): Promise<void> {
  try {
    tree.listMembers(await takeProcessSnapshot());
  } catch {
    // Without a process table, termination relies on the process group or on taskkill.
  }
}
