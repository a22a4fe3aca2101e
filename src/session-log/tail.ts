import { existsSync, type FSWatcher, watch } from 'node:fs';
import { dirname } from 'node:path';
import { resolveRealPath } from '../os/sandbox-paths.js';
import { findLog, getSessionDirectories, type SessionAddress } from './locate.js';
import { LogReader, type SessionLogSink } from './reader.js';

// Polling is a fallback for file systems without change events, and for an exhausted inotify watch limit.
const POLL_INTERVAL_MS = 500;

/** Watches `directory`, or its nearest existing ancestor. */
function watchNearestDirectory(directory: string, onEvent: (type: string) => void): FSWatcher[] {
  let nearestDirectory = directory;
  while (!existsSync(nearestDirectory) && dirname(nearestDirectory) !== nearestDirectory)
    nearestDirectory = dirname(nearestDirectory);
  try {
    // On Windows, libuv aborts if a watched path contains a short (8.3) name.
    const watcher = watch(resolveRealPath(nearestDirectory), { persistent: false }, onEvent);
    return [watcher.on('error', () => watcher.close())];
  } catch {
    // Polling still detects changes.
    return [];
  }
}

class LogTail {
  readonly #address: SessionAddress;
  readonly #sink: SessionLogSink;
  readonly #pollTimer = setInterval(() => this.#scheduleRead('rename'), POLL_INTERVAL_MS).unref();
  #state: 'idle' | 'reading' | 'read-again' | 'closed' = 'idle';
  #watchers: FSWatcher[] = [];
  #directoriesChanged = true;
  #reader: LogReader | undefined;
  #lastErrorMessage = '';

  constructor(address: SessionAddress, sink: SessionLogSink) {
    this.#address = address;
    this.#sink = {
      onHeader: (header) => this.#state !== 'closed' && sink.onHeader(header),
      onEvents: (events) => this.#state !== 'closed' && sink.onEvents(events),
      onGap: (message) => this.#state !== 'closed' && sink.onGap(message),
    };
    queueMicrotask(() => this.#scheduleRead('rename'));
  }

  close(): void {
    this.#state = 'closed';
    clearInterval(this.#pollTimer);
    this.#watchDirectories([]);
  }

  #scheduleRead(eventType: string): void {
    if (eventType === 'rename') this.#directoriesChanged = true;
    if (this.#state === 'reading') this.#state = 'read-again';
    if (this.#state !== 'idle') return;
    this.#state = 'reading';
    void this.#readLog()
      .catch((error: unknown) => this.#reportError(error))
      // If `sink.gap` itself throws, the error cannot be reported.
      .catch(() => {})
      .then(() => {
        if (this.#state === 'closed') return;
        const shouldReadAgain = this.#state === 'read-again';
        this.#state = 'idle';
        if (shouldReadAgain) this.#scheduleRead('change');
      });
  }

  async #readLog(): Promise<void> {
    const directories = getSessionDirectories(this.#address);
    // Watch before reading, so that no write between the two is missed.
    if (this.#directoriesChanged) this.#watchDirectories(directories);
    const file = findLog(directories);
    if (!file) return;
    this.#reader ??= new LogReader(this.#address.sessionId, file, this.#sink);
    this.#reader.switchFile(file);
    await this.#reader.readNewEvents();
    this.#lastErrorMessage = '';
  }

  #watchDirectories(directories: string[]): void {
    const previousWatchers = this.#watchers;
    this.#directoriesChanged = false;
    this.#watchers = directories.flatMap((directory) =>
      watchNearestDirectory(directory, (type) => this.#scheduleRead(type)),
    );
    for (const watcher of previousWatchers) watcher.close();
  }

  #reportError(error: unknown): void {
    const cause = error instanceof Error ? error.message : String(error);
    if (cause === this.#lastErrorMessage) return;
    this.#lastErrorMessage = cause;
    this.#sink.onGap(`The log of session ${this.#address.sessionId} is temporarily unreadable: ${cause}.`);
  }
}

/** Tails a session's log from offset 0. The file need not exist yet. Never throws or keeps the event loop alive. */
export function tailSessionLog(address: SessionAddress, sink: SessionLogSink): LogTail {
  return new LogTail(address, sink);
}
