import type { SessionEvent } from '../../mapper/events.js';
import { PromptAccumulator } from '../../mapper/prompt-accumulator.js';
import type { SessionState, UserRequest } from '../../session/api.js';
import type { RejectedRequest } from '../../session/approvals/rejected-request.js';
import { EXIT } from '../exit.js';
import type { CommandResult } from '../terminal/view.js';

type ResultDetails = Pick<CommandResult, 'cause' | 'error'> & Pick<SessionState, 'outcome'>;

/** Collects the fields of the `result` line, so that it can be printed on every exit path. */
export class ResultCollector {
  #accumulator = new PromptAccumulator();
  #details: ResultDetails = {};
  #refused: RejectedRequest[] = [];
  #startedAt = 0;

  /** Discards the previous prompt's data, and returns the accumulator for the new prompt. */
  startPrompt(): PromptAccumulator {
    this.#details = {};
    this.#refused = [];
    this.#startedAt = performance.now();
    this.#accumulator = new PromptAccumulator();
    return this.#accumulator;
  }

  addDetails(details: ResultDetails): void {
    Object.assign(this.#details, details);
  }

  /** Adds an event of another client's prompt. Only the latest prompt is retained. */
  addForeignEvent(event: SessionEvent): void {
    if (event.type === 'user') this.#accumulator = new PromptAccumulator();
    this.#accumulator.add(event);
  }

  addRejection(request: UserRequest): void {
    this.#refused.push(
      request.kind === 'permission'
        ? {
            tool: request.call.name,
            title: request.call.title,
            input: request.call.input,
            rules: request.rules,
            rule: request.rules?.length === 1 ? request.rules[0] : undefined,
          }
        : { tool: 'question', title: request.questions.map(({ question }) => question).join('\n') },
    );
  }

  buildResult(exitCode: number): CommandResult {
    const { cause, error, outcome } = this.#details;
    const isAnswered = exitCode === EXIT.ok || (outcome && outcome.reason !== 'error');
    return {
      ...this.#accumulator.totals,
      ...(!isAnswered && { answer: '' }),
      ...(outcome && { stopReason: outcome.reason, unfinished: outcome.unfinished }),
      exitCode,
      cause,
      error,
      refused: this.#refused,
      durationMs: performance.now() - this.#startedAt,
    };
  }
}
