import { CustomAnswerReader } from '../custom-answer-reader.js';

const END_TURN_RESPONSE = { stopReason: 'end_turn' };

/**
 * An ACP v1 editor sends no prompt while another is pending. This reader therefore responds to the pending prompt
 * early, and returns the turn's result as the response to the prompt that contains the answer.
 */
export class V1CustomAnswerReader extends CustomAnswerReader {
  /** This client's prompts that have no response yet, oldest first. */
  readonly #pendingPrompts = new Set<{ result: Promise<unknown>; respondEarly(): void }>();
  /** The result of the turn that asked the question, if this client started that turn. */
  #turnResult: Promise<unknown> | undefined;

  readAnswer(signal: AbortSignal, isOwnTurn: boolean): Promise<string | undefined> {
    const [prompt] = isOwnTurn ? this.#pendingPrompts : [];
    this.#turnResult = isOwnTurn ? (prompt?.result ?? this.#turnResult) : undefined;
    const answer = this.waitForAnswer(signal);
    if (!signal.aborted) prompt?.respondEarly();
    return answer;
  }

  /** Consumes `content` as the answer if one is pending. Otherwise calls `runPrompt`. */
  async handlePrompt(
    content: unknown,
    signal: AbortSignal,
    runPrompt: () => Promise<unknown>,
  ): Promise<unknown> {
    const isAnswer = Array.isArray(content) && this.consumePrompt(content);
    if (isAnswer) signal.addEventListener('abort', () => void this.session.cancel());
    const result = isAnswer ? (this.#turnResult ?? Promise.resolve(END_TURN_RESPONSE)) : runPrompt();
    const earlyResponse = Promise.withResolvers<unknown>();
    const prompt = { result, respondEarly: () => earlyResponse.resolve(END_TURN_RESPONSE) };
    this.#pendingPrompts.add(prompt);
    void Promise.allSettled([result]).then(() => {
      if (this.#turnResult === result) this.#turnResult = undefined;
    });
    return Promise.race([result, earlyResponse.promise]).finally(() => this.#pendingPrompts.delete(prompt));
  }
}
