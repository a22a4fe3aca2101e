import { mergeEvents, type SessionEvent } from '../mapper/events.js';
import type { PromptSettings } from '../session/api.js';
import type { RejectedRequest } from '../session/approvals/rejected-request.js';
import type { TurnResult as AnswerResult } from '../session/client/answer.js';

export interface TurnResult extends AnswerResult {
  /** The permission requests that this channel rejected during the turn, and the questions that it left unanswered. */
  refused: RejectedRequest[];
}

/** `mode`, `model`, `effort` and `systemPrompt` apply to this prompt only. */
export interface PromptOptions extends PromptSettings {
  /** Aborting cancels the turn, with the stop reason `cancelled`. */
  signal?: AbortSignal;
  /** A JSON Schema for the answer. A validation error is sent back to the model, at most twice. */
  schema?: object | boolean;
  /** Permission rules for this prompt only, such as `bash(npm test *)`. */
  allow?: string[];
  /** The maximum number of agent steps. Reaching it ends the turn with the stop reason `max_turn_requests`. */
  maxSteps?: number;
}

/** A running prompt. Iterate it to receive its events, await `result`, or do both. */
export class Turn implements AsyncIterable<SessionEvent> {
  readonly result: Promise<TurnResult>;
  #bufferedEvents: SessionEvent[] = [];
  #resumeIterator: (() => void) | undefined;
  #isFinished = false;

  /** `runPrompt` sends the prompt and calls `pushEvent` for each of its events. */
  constructor(
    runPrompt: (pushEvent: (event: SessionEvent) => void) => Promise<TurnResult>,
    private readonly cancel: () => void,
  ) {
    this.result = runPrompt((event) => this.#pushEvent(event)).finally(() => {
      this.#isFinished = true;
      this.#resumeIterator?.();
    });
    // Prevents an unhandled rejection if the program only iterates. The iterator throws the error.
    this.result.catch(() => {});
  }

  /** Exiting the loop early cancels the turn and waits until it has ended. */
  async *[Symbol.asyncIterator](): AsyncIterator<SessionEvent> {
    try {
      while (!this.#isFinished || this.#bufferedEvents.length > 0) {
        if (this.#bufferedEvents.length === 0)
          await new Promise<void>((resolve) => (this.#resumeIterator = resolve));
        const events = this.#bufferedEvents;
        this.#bufferedEvents = [];
        yield* events;
      }
      await this.result;
    } finally {
      if (!this.#isFinished) this.cancel();
      // Either the iterator has already thrown this error, or the consumer has exited the loop.
      await this.result.catch(() => {});
    }
  }

  #pushEvent(event: SessionEvent): void {
    const lastEvent = this.#bufferedEvents.at(-1);
    const mergedEvent = lastEvent && mergeEvents(lastEvent, event);
    if (mergedEvent) this.#bufferedEvents.pop();
    this.#bufferedEvents.push(mergedEvent ?? event);
    this.#resumeIterator?.();
  }
}
