import type { SessionEvent } from '../../mapper/events.js';
import type { SessionSubscriber, UserRequest, UserResponse } from '../api.js';
import type { PermissionPolicy, PolicyDecision, Referral } from './permission-policy.js';

type Responder = Pick<SessionSubscriber, 'handleUserRequest'>;

interface PendingRequest {
  callId: string;
  /** Unset while the policy is evaluated. No client receives the request until then. */
  referral?: Referral;
  resolve(response: UserResponse | Promise<UserResponse>): void;
  /** For each responder that has the request open, the controller that withdraws it. */
  deliveries: Map<Responder, AbortController>;
}

/** Sends each permission request and question to every client, including those that join later. The first response wins. */
export class UserRequestDispatcher {
  readonly #pendingRequests = new Set<PendingRequest>();
  readonly #responders = new Map<Responder, () => boolean>();

  /** `onChange` is called when `openRequest` may have changed. */
  constructor(
    private readonly loadPolicy: () => Promise<Pick<PermissionPolicy, 'evaluateRequest'>>,
    private readonly onChange: () => void,
  ) {}

  /** The oldest request that waits for a client's response. */
  get openRequest(): UserRequest | undefined {
    return this.#pendingRequests.values().find(({ referral }) => referral)?.referral?.request;
  }

  /** `isOwn` returns true while the responder's client is the session's active client. */
  addResponder(responder: Responder, isOwn: () => boolean): void {
    this.#responders.set(responder, isOwn);
    for (const pending of this.#pendingRequests) this.#deliverRequest(pending, responder, isOwn());
  }

  removeResponder(responder: Responder): void {
    this.#responders.delete(responder);
    for (const { deliveries } of this.#pendingRequests) {
      deliveries.get(responder)?.abort();
      deliveries.delete(responder);
    }
  }

  /** Resolves with the first response, or with an empty one if `signal` aborts or the request is dismissed. */
  dispatch(request: UserRequest, signal: AbortSignal): Promise<UserResponse> {
    return new Promise((resolve) => {
      if (signal.aborted) return resolve({});
      const pending: PendingRequest = {
        callId: request.call.id,
        deliveries: new Map(),
        resolve: (response) => {
          if (!this.#pendingRequests.delete(pending)) return;
          for (const delivery of pending.deliveries.values()) delivery.abort();
          resolve(response);
          this.onChange();
        },
      };
      signal.addEventListener('abort', () => pending.resolve({}));
      this.#pendingRequests.add(pending);
      void this.#routeRequest(pending, request);
    });
  }

  /** Resolves the requests of the tool call `callId`, or else all requests, with an empty response. */
  dismissRequests(callId?: string): void {
    for (const pending of this.#pendingRequests)
      if ((callId ?? pending.callId) === pending.callId) pending.resolve({});
  }

  handleEvent(event: SessionEvent): void {
    if (event.type === 'tool_result') this.dismissRequests(event.call.id);
  }

  async #evaluatePolicy(request: UserRequest): Promise<PolicyDecision> {
    if (request.kind !== 'permission' || request.confirmation) return { request };
    return (await this.loadPolicy()).evaluateRequest(request);
  }

  async #routeRequest(pending: PendingRequest, request: UserRequest): Promise<void> {
    // If the policy fails, it allows nothing.
    const decision = await this.#evaluatePolicy(request).catch((): PolicyDecision => ({ request }));
    if (!this.#pendingRequests.has(pending)) return;
    if ('response' in decision) return pending.resolve(decision.response);
    pending.referral = decision;
    this.onChange();
    for (const [responder, isOwn] of this.#responders) this.#deliverRequest(pending, responder, isOwn());
  }

  #deliverRequest(pending: PendingRequest, responder: Responder, isOwn: boolean): void {
    const { referral, deliveries } = pending;
    if (!referral) return;
    const delivery = new AbortController();
    const handleResponse = (response: UserResponse | undefined): void => {
      if (delivery.signal.aborted) return;
      deliveries.delete(responder);
      // A dismissal counts only if it comes from the active client, or from the last client with the request open.
      const isDismissal = response?.optionId === undefined && response?.answers === undefined;
      if (!response || (isDismissal && !isOwn && deliveries.size > 0)) return;
      pending.resolve(referral.processResponse?.(response) ?? response);
    };
    deliveries.set(responder, delivery);
    // If the active client's handler rejects, the request is dismissed, so that the agent does not wait indefinitely.
    responder
      .handleUserRequest(referral.request, { signal: delivery.signal, isOwn })
      .then(handleResponse, () => handleResponse(isOwn ? {} : undefined));
  }
}
