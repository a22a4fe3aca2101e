import type { SessionEvent } from '../mapper/events.js';
import type { PromptBlock, Session } from '../session/api.js';
import { getAnswerText } from '../session/approvals/replies.js';

const WAITING_NOTICE: SessionEvent = {
  type: 'notice',
  text: 'The agent is waiting for input. Your next message is the answer.',
};

/**
 * Reads a free-text answer to a question from the client's next prompt. Used if the client has no elicitation forms.
 */
export class CustomAnswerReader {
  #pendingAnswer: PromiseWithResolvers<string | undefined> | undefined;

  constructor(
    protected readonly session: Session,
    private readonly emitEvent: (event: SessionEvent) => void,
  ) {}

  /** True if `consumePrompt(content)` would return true. */
  isAnswer(content: PromptBlock[]): boolean {
    return Boolean(this.#pendingAnswer && getAnswerText(content, this.session.state.commands));
  }

  /** Resolves with the text of the next prompt, or with `undefined` when `signal` aborts. */
  waitForAnswer(signal: AbortSignal): Promise<string | undefined> {
    const pendingAnswer = Promise.withResolvers<string | undefined>();
    const handleAbort = (): void =>
      void (this.#pendingAnswer === pendingAnswer && this.#resolveAnswer(undefined));
    this.#resolveAnswer(undefined);
    this.#pendingAnswer = pendingAnswer;
    this.emitEvent(WAITING_NOTICE);
    if (signal.aborted) handleAbort();
    signal.addEventListener('abort', handleAbort);
    return pendingAnswer.promise;
  }

  /**
   * Returns true if `content` is the answer. A slash command or an image resolves the pending answer with `undefined`
   * instead, which instructs the model to wait for that prompt.
   */
  consumePrompt(content: PromptBlock[]): boolean {
    const text = this.#pendingAnswer && getAnswerText(content, this.session.state.commands);
    this.#resolveAnswer(text);
    return text !== undefined;
  }

  #resolveAnswer(text: string | undefined): void {
    this.#pendingAnswer?.resolve(text);
    this.#pendingAnswer = undefined;
  }
}
