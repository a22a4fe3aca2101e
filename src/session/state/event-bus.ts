import type { SessionEvent } from '../../mapper/events.js';
import type { Client } from '../client/client.js';

type SessionEventListener = (event: SessionEvent, excludedClient?: Client) => void;

export type EventPublisher = Pick<SessionEventBus, 'emit' | 'emitNotice'>;

/** Calls the listeners synchronously, in subscription order. A nested `emit` completes before the outer one. */
export class SessionEventBus {
  readonly #listeners: SessionEventListener[] = [];

  subscribe(listener: SessionEventListener): void {
    this.#listeners.push(listener);
  }

  /** `excludedClient` does not receive `event`. */
  emit(event: SessionEvent, excludedClient?: Client): void {
    for (const listener of this.#listeners) listener(event, excludedClient);
  }

  emitNotice(text: string): void {
    this.emit({ type: 'notice', text });
  }
}
