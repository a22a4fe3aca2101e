import type { SessionEvent } from '../../mapper/events.js';
import type { SessionState } from '../api.js';

/** The only writer of a live session's `SessionState` and title. */
export class SessionStateStore {
  /** Updated in place, so a reference to it is always current. */
  readonly state: Readonly<SessionState> = {
    status: 'idle',
    promptId: null,
    queued: 0,
    source: 'tap',
    clients: 0,
    detached: false,
  };
  #title: string | undefined;

  constructor(private readonly onChange: (changes: Partial<SessionState>) => void) {}

  get title(): string | undefined {
    return this.#title;
  }

  handleEvent(event: SessionEvent): void {
    if (event.type === 'source') this.update({ source: event.source });
    else if (event.type === 'title') this.#title = event.title;
  }

  /** Applies `fields`, and passes those that differ from the state to `onChange`. */
  update(fields: Partial<SessionState>): void {
    const isChanged = ([key, value]: [string, unknown]): boolean =>
      JSON.stringify(value) !== JSON.stringify(this.state[key as keyof SessionState]);
    const changes = Object.fromEntries(Object.entries(fields).filter(isChanged));
    if (Object.keys(changes).length === 0) return;
    Object.assign(this.state, changes);
    this.onChange(changes);
  }
}
