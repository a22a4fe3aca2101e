import type { SessionEvent, TurnEnd } from '../../mapper/events.js';

/** Derives the state of a session's turns from its events. */
export class TurnTracker {
  #isInTurn = false;
  #lastTurnEnd: TurnEnd | undefined;
  #hasUsedTools = false;

  get isInTurn(): boolean {
    return this.#isInTurn;
  }

  /** Undefined from the start of a prompt or a turn until its end. */
  get lastTurnEnd(): TurnEnd | undefined {
    return this.#lastTurnEnd;
  }

  /** True if the model has called a tool, which may have started processes. */
  get hasUsedTools(): boolean {
    return this.#hasUsedTools;
  }

  handleEvent(event: SessionEvent): void {
    if (event.type === 'turn_start' || event.type === 'turn_end') {
      this.#isInTurn = event.type === 'turn_start';
      this.#lastTurnEnd = event.type === 'turn_end' ? event : undefined;
    }
    this.#hasUsedTools ||= event.type === 'tool_call';
  }

  beginPrompt(): void {
    this.#lastTurnEnd = undefined;
  }

  /** Records `turnEnd` for a prompt that has had no `turn_end` event. */
  setDefaultTurnEnd(turnEnd: TurnEnd): void {
    this.#lastTurnEnd ??= turnEnd;
  }
}
