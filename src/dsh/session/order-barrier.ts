import { BARRIER_TIMEOUT_MS } from '../tap-connection.js';

interface QueueEntry {
  isReady(): boolean;
  action(hasTimedOut: boolean): void;
  deadline: number;
}

/**
 * Queues the messages from dsh's stdout in order, each until the log has caught up with it. stdout and the tap socket
 * are not ordered relative to each other, so a commit could otherwise arrive before its deltas.
 */
export class OrderBarrier {
  readonly #queue: QueueEntry[] = [];
  #timer: NodeJS.Timeout | undefined;
  #isProcessing = false;

  /** Runs `action` after all earlier entries, when `isReady` returns true or `BARRIER_TIMEOUT_MS` has elapsed. */
  enqueue(action: QueueEntry['action'], isReady: () => boolean = () => true): void {
    this.#queue.push({ action, isReady, deadline: performance.now() + BARRIER_TIMEOUT_MS });
    this.processQueue();
  }

  /** Call this whenever the result of an entry's `isReady` may have changed. */
  readonly processQueue = (): void => {
    if (this.#isProcessing || this.#queue.length === 0) return;
    this.#isProcessing = true;
    clearTimeout(this.#timer);
    let completedCount = 0;
    try {
      for (const { isReady, action, deadline } of this.#queue) {
        const isBlocked = !isReady();
        const remainingMs = deadline - performance.now();
        if (isBlocked && remainingMs > 0) {
          this.#timer = setTimeout(this.processQueue, remainingMs);
          break;
        }
        completedCount++;
        action(isBlocked);
      }
    } finally {
      this.#queue.splice(0, completedCount);
      this.#isProcessing = false;
    }
  };
}
