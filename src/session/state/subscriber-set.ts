import type { DshSession } from '../../dsh/session/dsh-session.js';
import type { SessionEvent } from '../../mapper/events.js';
import type { SessionState, SessionSubscriber } from '../api.js';
import type { UserRequestDispatcher } from '../approvals/user-request-dispatcher.js';
import type { Client } from '../client/client.js';
import type { SessionStateStore } from './state-store.js';

interface SubscriberSetDependencies {
  sessionId: string;
  stateStore: SessionStateStore;
  dispatcher: Pick<UserRequestDispatcher, 'addResponder' | 'removeResponder'>;
  getDshSession(): DshSession | undefined;
  getActiveClient(): Client | undefined;
  /** Called after a client is added or removed. */
  onChange(): void;
}

/** The clients of one live session. */
export class SubscriberSet {
  readonly #subscribers = new Map<Client, SessionSubscriber>();
  /** The warnings from the current dsh process, which are repeated to each new client. */
  readonly #warnings = new Set<string>();
  /** The client that opened the session. It counts as the active client until a prompt runs. */
  #firstClient: Client | undefined;

  constructor(private readonly dependencies: SubscriberSetDependencies) {}

  get size(): number {
    return this.#subscribers.size;
  }

  get clients(): MapIterator<Client> {
    return this.#subscribers.keys();
  }

  get(client: Client): SessionSubscriber | undefined {
    return this.#subscribers.get(client);
  }

  /** Replaces the previous subscriber of `client`. With `isWatcher`, it receives no user requests. */
  add(client: Client, subscriber: SessionSubscriber, isWatcher: boolean): void {
    const { stateStore, dispatcher, getDshSession, getActiveClient, onChange } = this.dependencies;
    const previousSubscriber = this.get(client);
    if (previousSubscriber) dispatcher.removeResponder(previousSubscriber);
    this.#subscribers.set(client, subscriber);
    stateStore.update({ clients: this.size });
    const isJoining = this.#firstClient !== undefined;
    this.#firstClient ??= client;
    const dshSession = getDshSession();
    if (dshSession) client.subscribeToDsh(dshSession.dsh);
    for (const message of this.#warnings) client.warn(message);
    const { source, cause } = dshSession?.sourceSelector.current ?? {};
    if (isJoining && source && source !== 'tap') subscriber.handleEvent({ type: 'source', source, cause });
    if (!isWatcher)
      dispatcher.addResponder(subscriber, () => (getActiveClient() ?? this.#firstClient) === client);
    onChange();
  }

  remove(client: Client): void {
    const { sessionId, stateStore, dispatcher, onChange } = this.dependencies;
    const subscriber = this.get(client);
    if (!subscriber) return;
    this.#subscribers.delete(client);
    dispatcher.removeResponder(subscriber);
    if (stateStore.state.status !== 'closed') subscriber.handleStateChange({ status: 'closed' });
    stateStore.update({ clients: this.size });
    client.handleUnsubscribe(sessionId);
    onChange();
  }

  sendEvent(event: SessionEvent, excludedClient?: Client): void {
    for (const [client, subscriber] of this.#subscribers)
      if (client !== excludedClient) subscriber.handleEvent(event);
  }

  sendStateChange(changes: Partial<SessionState>): void {
    for (const subscriber of this.#subscribers.values()) subscriber.handleStateChange(changes);
  }

  sendWarning(message: string): void {
    this.#warnings.add(message);
    for (const client of this.clients) client.warn(message);
  }

  clearWarnings(): void {
    this.#warnings.clear();
  }

  /** An editor does not display stderr, so it needs a notice where other clients get a warning. */
  notifyEditors(text: string): void {
    for (const [client, subscriber] of this.#subscribers)
      if (client.canReconnect) subscriber.handleEvent({ type: 'notice', text });
  }
}
