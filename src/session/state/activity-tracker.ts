import type { SessionEvent } from '../../mapper/events.js';
import { FinalAnswerTracker } from '../../mapper/final-answer.js';
import { getTotalInputTokens, getUsage } from '../../mapper/usage.js';
import type { UserRequest } from '../api.js';

const MAX_EXCERPT_LENGTH = 500;

/** What a live session has done since it was opened. Times are ISO 8601. */
export interface SessionActivity {
  /** An excerpt of the title of the latest tool call that has no result yet. */
  activity?: string;
  /** The sum of the input and output tokens, including those of subagents. */
  tokens: number;
  openedAt: string;
  /** Undefined until the first prompt or turn. */
  updatedAt?: string;
  /** The start of the running turn. */
  busySince?: string;
}

export const toExcerpt = (text: string): string =>
  text.length > MAX_EXCERPT_LENGTH ? `${text.slice(0, MAX_EXCERPT_LENGTH - 1).toWellFormed()}…` : text;

export const describeUserRequest = (request: UserRequest): string =>
  toExcerpt(
    request.kind === 'permission'
      ? (request.confirmation?.question ?? request.call.title)
      : request.questions.map(({ question }) => question).join(' '),
  );

/** Derives a session's `SessionActivity` from its events. A text delta does not count as a change. */
export class ActivityTracker {
  readonly #openedAt = new Date().toISOString();
  readonly #callTitles = new Map<string, string>();
  #answerTracker = new FinalAnswerTracker();
  #firstMessage: string | undefined;
  #tokenCount = 0;
  #updatedAt: string | undefined;
  #turnStartedAt: string | undefined;

  constructor(private readonly onChange: () => void) {}

  /** An excerpt of the first user message since the session was opened. */
  get firstMessage(): string | undefined {
    return this.#firstMessage;
  }

  /** An excerpt of the answer to the latest user message. */
  get answer(): string {
    return toExcerpt(this.#answerTracker.text.trim());
  }

  /** `isRunning` is needed because a turn has no `turn_end` if dsh exits. */
  getActivity(isRunning: boolean): SessionActivity {
    return {
      tokens: this.#tokenCount,
      openedAt: this.#openedAt,
      updatedAt: this.#updatedAt,
      ...(isRunning && { activity: [...this.#callTitles.values()].at(-1), busySince: this.#turnStartedAt }),
    };
  }

  handleEvent(event: SessionEvent): void {
    this.#answerTracker.add(event);
    if (event.type === 'title' || event.type === 'source') this.onChange();
    if (!this.#applyEvent(event)) return;
    this.#updatedAt = new Date().toISOString();
    this.onChange();
  }

  /** Returns true if `event` counts as activity. */
  #applyEvent(event: SessionEvent): boolean {
    const usage = getUsage(event);
    if (usage) this.#tokenCount += getTotalInputTokens(usage) + usage.outputTokens;
    else if (event.type === 'tool_call') this.#callTitles.set(event.call.id, toExcerpt(event.call.title));
    else if (event.type === 'tool_result') this.#callTitles.delete(event.call.id);
    else if (event.type === 'user') {
      this.#firstMessage ??= toExcerpt(event.text);
      this.#answerTracker = new FinalAnswerTracker();
    } else if (event.type === 'turn_start' || event.type === 'turn_end') {
      this.#callTitles.clear();
      this.#turnStartedAt = event.type === 'turn_start' ? new Date().toISOString() : undefined;
    } else return false;
    return true;
  }
}
