import { tryOrUndefined } from '../../os/try.js';
import { PromptHistoryStore } from '../../session/prompts/prompt-history-store.js';
import { getErrorMessage } from '../exit.js';

const MAX_PROMPT_CHARS = 100_000;

/** The prompt history of the current and earlier chats. */
export class PromptHistory {
  #prompts: string[];
  #store: PromptHistoryStore | undefined = new PromptHistoryStore(process.env);
  #pendingWrite: Promise<void> = Promise.resolve();

  constructor(private readonly warn: (message: string) => void) {
    // `compact` reports a read error.
    const entries = tryOrUndefined(() => this.#store?.read()) ?? [];
    this.#prompts = [...new Set(entries.map(({ text }) => text).reverse())];
    this.#enqueueWrite((store) => store.compact());
  }

  /** Newest first, without duplicates. */
  get prompts(): readonly string[] {
    return this.#prompts;
  }

  /** As in a shell, a prompt that starts with a space is not stored. */
  add(text: string, sessionId: string): void {
    if (text === this.#prompts[0]) return;
    this.#prompts = [text, ...this.#prompts.filter((prompt) => prompt !== text)];
    if (!text.startsWith(' ') && text.length <= MAX_PROMPT_CHARS)
      this.#enqueueWrite((store) => store.append(text, sessionId));
  }

  #enqueueWrite(action: (store: PromptHistoryStore) => Promise<void>): void {
    this.#pendingWrite = this.#pendingWrite
      .then(() => this.#store && action(this.#store))
      .catch((error) => {
        this.#store = undefined;
        this.warn(`hnx-tap: cannot save the prompt history: ${getErrorMessage(error)}`);
      });
  }
}
