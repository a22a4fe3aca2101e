import type { SessionEvent } from '../../mapper/events.js';
import { getCallTitle } from './cards.js';
import { toSingleLine } from './text.js';

/** Tracks the running background jobs, including those of subagents. */
export class BackgroundJobs {
  readonly #titles = new Map<string, string>();

  add(event: SessionEvent, owner = ''): void {
    if (event.type === 'subagent') this.add(event.event, event.sessionId);
    else if (event.type === 'job_end') this.#titles.delete(`${owner} ${event.call.id}`);
    else if (event.type === 'tool_result' && event.call.background)
      this.#titles.set(`${owner} ${event.call.id}`, getCallTitle(event.call));
  }

  /** The lines to print when closing the session terminates the jobs. */
  get terminationNotices(): string[] {
    return [...this.#titles.values()].map((title) => `Ending the background job: ${toSingleLine(title)}`);
  }
}
