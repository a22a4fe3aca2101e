/** The prompt history of `chat`: one JSON line per prompt. Each write holds a cross-process lock. */
import { appendFileSync, chmodSync, existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseJsonLines, replaceFile } from '../../os/files.js';
import { acquireLock } from '../../os/lock.js';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';

const FORMAT_VERSION = 1;
// `compact` drops the older half of a longer file.
const MAX_FILE_CHARS = 2_000_000;
const LOCK_TIMEOUT_MS = 10_000;

interface HistoryEntry {
  version: number;
  text: string;
  /** Missing in the entries of hnx-tap 0.2.1 and earlier. */
  sessionId?: string;
}

const parseEntries = (text: string): HistoryEntry[] =>
  parseJsonLines<HistoryEntry>(text).filter(
    ({ version, text }) => version === FORMAT_VERSION && typeof text === 'string',
  );

export class PromptHistoryStore {
  readonly #path: string;

  constructor(env: NodeJS.ProcessEnv) {
    this.#path = join(hnxHome(env), 'chat', 'history.jsonl');
  }

  /** Oldest first. */
  read(): HistoryEntry[] {
    return parseEntries(this.#readText());
  }

  async append(text: string, sessionId: string): Promise<void> {
    using _lock = await this.#acquireLock();
    appendFileSync(this.#path, `${JSON.stringify({ version: FORMAT_VERSION, text, sessionId })}\n`, {
      mode: 0o600,
    });
  }

  /** Limits the file's size, and terminates a last line that a crash has truncated. */
  async compact(): Promise<void> {
    using _lock = await this.#acquireLock();
    let text = this.#readText();
    if (!text) return;
    chmodSync(this.#path, 0o600);
    if (text.length > MAX_FILE_CHARS) {
      text = text.slice(text.indexOf('\n', text.length - MAX_FILE_CHARS / 2) + 1);
      replaceFile(this.#path, text);
    }
    if (text && !text.endsWith('\n')) appendFileSync(this.#path, '\n');
  }

  /** Removes the entries of `sessionId`, and each entry without a session id whose text is in `sessionPrompts`. */
  async deleteSession(sessionId: string, sessionPrompts: ReadonlySet<string>): Promise<void> {
    if (!existsSync(this.#path)) return;
    using _lock = await this.#acquireLock();
    const belongsToSession = (entry: HistoryEntry): boolean =>
      entry.sessionId === undefined ? sessionPrompts.has(entry.text.trim()) : entry.sessionId === sessionId;
    const lines = this.#readText().split('\n');
    const retainedLines = lines.filter((line) => !parseEntries(line).some(belongsToSession));
    if (retainedLines.length < lines.length) replaceFile(this.#path, retainedLines.join('\n'));
  }

  #readText(): string {
    if (!existsSync(this.#path)) return '';
    openPrivateDirectory(dirname(this.#path));
    return readFileSync(this.#path, 'utf8');
  }

  #acquireLock(): Promise<Disposable> {
    return acquireLock(join(openPrivateDirectory(dirname(this.#path)), 'lock'), {
      timeoutMs: LOCK_TIMEOUT_MS,
    });
  }
}
