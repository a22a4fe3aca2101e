import type { SessionEvent } from '../../mapper/events.js';
import type { Session, SessionActions, SessionSnapshot, SessionSubscriber } from '../api.js';

/**
 * Creates a client's `Session`, and the `bufferedSubscriber` that updates it. Events and requests are buffered until
 * the client calls `subscribe`, so that none is lost between the history and the live stream.
 */
export function createSessionHandle(
  snapshot: SessionSnapshot,
  history: SessionEvent[],
  actions: SessionActions,
): { session: Session; bufferedSubscriber: SessionSubscriber } {
  const state = { ...snapshot.state };
  const bufferedEvents: SessionEvent[] = [];
  const subscription = Promise.withResolvers<SessionSubscriber>();
  let subscriber: SessionSubscriber | undefined;

  const bufferedSubscriber: SessionSubscriber = {
    handleEvent: (event) => (subscriber ? subscriber.handleEvent(event) : void bufferedEvents.push(event)),
    handleStateChange(changes) {
      Object.assign(state, changes);
      subscriber?.handleStateChange(changes);
    },
    async handleUserRequest(request, context) {
      const responder = subscriber ?? (await subscription.promise);
      return context.signal.aborted ? undefined : responder.handleUserRequest(request, context);
    },
  };

  function subscribe(newSubscriber: SessionSubscriber): void {
    subscriber = newSubscriber;
    for (const event of bufferedEvents.splice(0)) newSubscriber.handleEvent(event);
    subscription.resolve(newSubscriber);
  }

  return { session: { ...snapshot, ...actions, state, history, subscribe }, bufferedSubscriber };
}
