import type { DshSession } from '../../dsh/session/dsh-session.js';
import { readHistory } from '../../dsh/session/history.js';
import type { SessionEvent } from '../../mapper/events.js';
import { Transcript } from '../../mapper/transcript.js';

const PARTIAL_HISTORY_NOTICE =
  "The start of this conversation is not shown. Load the session again when no turn is running, to read it from dsh's log.";

export interface History {
  events: SessionEvent[];
  /** True if the start of the conversation is missing. */
  partial: boolean;
}

/** Provides the history for a client that joins a live session: from memory, or else from dsh's log. */
export class ReplayBuffer {
  readonly #transcript: Transcript | undefined;
  #eventCount = 0;

  /** `history` is the conversation so far, if known. If `maxChars` is 0, nothing is buffered. */
  constructor(maxChars: number, history: SessionEvent[] | undefined) {
    if (maxChars === 0) return;
    this.#transcript = new Transcript(maxChars);
    if (!history) this.#transcript.markTruncated();
    for (const event of history ?? []) this.#transcript.add(event);
  }

  /** The ids that must not be assigned to new tool calls after the session is resumed. */
  get toolCallIds(): string[] {
    return (
      this.#transcript?.events.flatMap((event) => (event.type === 'tool_result' ? event.call.id : [])) ?? []
    );
  }

  add(event: SessionEvent): void {
    this.#eventCount++;
    // A joining client gets the source and the mode from the session state.
    if (event.type !== 'source' && event.type !== 'mode') this.#transcript?.add(event);
  }

  get isComplete(): boolean {
    return this.#transcript?.cut === false;
  }

  /**
   * Reads the log of `idleDshSession`, if set, and prefers it to the buffer. Call the returned function in the same tick
   * as the client subscribes, so that no event is missed or repeated.
   */
  async prepareHistory(
    idleDshSession: DshSession | undefined,
    warn: (message: string) => void,
  ): Promise<() => History> {
    const eventCount = this.#eventCount;
    const gaps: string[] = [];
    const loggedEvents = idleDshSession && (await readHistory(idleDshSession, (gap) => gaps.push(gap)));
    return () => {
      if (loggedEvents && eventCount === this.#eventCount && (gaps.length === 0 || !this.#transcript)) {
        for (const gap of gaps) warn(gap);
        return { events: loggedEvents, partial: false };
      }
      const events = this.#transcript?.events ?? [];
      if (this.isComplete) return { events, partial: false };
      warn(PARTIAL_HISTORY_NOTICE);
      return { events: [{ type: 'notice', text: PARTIAL_HISTORY_NOTICE }, ...events], partial: true };
    };
  }
}
