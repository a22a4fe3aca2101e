import type { SessionEvent, Usage } from './events.js';
import { FinalAnswerTracker } from './final-answer.js';
import { KeptText } from './transcript.js';
import { addUsage } from './usage.js';

/** Accumulates the text, the answer and the token usage of one prompt, including a prompt that fails. */
export class PromptAccumulator {
  readonly #keptText = new KeptText();
  #answerTracker = new FinalAnswerTracker();
  #usage: Usage | undefined;

  get totals(): { text: string; answer: string; usage?: Usage } {
    return {
      text: this.#keptText.paragraphs,
      answer: this.#answerTracker.text,
      ...(this.#usage && { usage: this.#usage }),
    };
  }

  add(event: SessionEvent): void {
    this.#keptText.add(event);
    this.#answerTracker.add(event);
    this.#usage = addUsage(this.#usage, event);
  }

  /** Call this before a follow-up request to the model, so that earlier text does not count as the answer. */
  resetAnswer(): void {
    this.#answerTracker = new FinalAnswerTracker();
  }
}
