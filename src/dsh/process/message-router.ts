import type { AcpUpdate } from '../../mapper/events.js';
import {
  createInternalError,
  type IncomingRequest,
  type JsonObject,
  type RpcErrorBody,
  type RpcMessage,
} from '../../transport/json-rpc.js';
import type { AcpPermissionRequest, DshListener, PermissionOption, UserResponse } from '../types.js';

/** The part of a `DshSession` that receives messages and state changes from its dsh process. */
export interface RoutedSession {
  readonly id: string;
  handleAcpUpdate(update: AcpUpdate, extra: object): void;
  handlePermissionRequest(request: AcpPermissionRequest, signal: AbortSignal): Promise<UserResponse>;
  handleDshExit(error: RpcErrorBody): Promise<void>;
  runAfterQueuedMessages(action: () => void): void;
  connectTap(): void;
}

type Notification = RpcMessage & { method: string };

interface SessionParams extends JsonObject {
  sessionId?: string;
  update?: AcpUpdate;
}

interface PermissionParams extends SessionParams {
  toolCall?: { toolCallId?: string; title?: string };
  options: PermissionOption[];
}

/** Routes each request and notification from dsh's ACP server to its session. Unknown messages go to the listeners. */
export class MessageRouter {
  readonly #sessions = new Map<string, RoutedSession>();
  /** Includes closed sessions, whose late messages must not reach the clients of other sessions. */
  readonly #knownSessionIds = new Set<string | undefined>();
  #pendingCreationCount = 0;
  /** Updates for a session id that a pending `session/new` may still return. */
  readonly #bufferedUpdates: Notification[] = [];

  /** `getListeners` returns the subscribers of `sessionId`, or all subscribers if it is undefined. */
  constructor(private readonly getListeners: (sessionId?: string) => DshListener[]) {}

  get hasOpenedSession(): boolean {
    return this.#knownSessionIds.size > 0;
  }

  addSession(session: RoutedSession): void {
    this.#knownSessionIds.add(session.id);
    this.#sessions.set(session.id, session);
    this.#flushBufferedUpdates();
  }

  removeSession(session: RoutedSession): void {
    if (this.#sessions.get(session.id) === session) this.#sessions.delete(session.id);
  }

  /** Buffers the updates of unknown sessions while `createSession` runs. */
  async trackCreation<T>(createSession: () => Promise<T>): Promise<T> {
    this.#pendingCreationCount++;
    try {
      return await createSession();
    } finally {
      this.#pendingCreationCount--;
      this.#flushBufferedUpdates();
    }
  }

  routeNotification(message: Notification): void {
    const { sessionId, update, ...extra } = (message.params ?? {}) as SessionParams;
    const session = this.#sessions.get(sessionId ?? '');
    const isUpdate = message.method === 'session/update' && update;
    if (isUpdate && session) session.handleAcpUpdate(update, extra);
    else if (isUpdate && this.#knownSessionIds.has(sessionId)) return;
    else if (isUpdate && this.#pendingCreationCount > 0) this.#bufferedUpdates.push(message);
    else
      this.runAfterQueuedMessages(session, () => {
        for (const listener of this.#getRecipients(sessionId)) listener.onUnknownNotification(message);
      });
  }

  async routeRequest({ method, params, signal }: IncomingRequest): Promise<unknown> {
    const { sessionId, toolCall, options, ...extra } = (params ?? {}) as PermissionParams;
    const session = this.#sessions.get(sessionId ?? '');
    if (method === 'session/request_permission' && session && toolCall?.toolCallId !== undefined) {
      const request = { callId: toolCall.toolCallId, title: toolCall.title, options, extra };
      const { optionId } = await session.handlePermissionRequest(request, signal);
      return {
        outcome: optionId === undefined ? { outcome: 'cancelled' } : { outcome: 'selected', optionId },
      };
    }
    return new Promise((resolve, reject) =>
      this.runAfterQueuedMessages(session, () => {
        const listener = this.#getRecipients(sessionId).at(-1);
        if (listener) resolve(listener.onUnknownRequest(method, params, signal));
        else reject(createInternalError('no client is connected.'));
      }),
    );
  }

  /** Runs `action` after the queued messages of `session`, or of all sessions if it is undefined. */
  runAfterQueuedMessages(session: RoutedSession | undefined, action: () => void): void {
    const sessions = session ? [session] : [...this.#sessions.values()];
    let remainingCount = sessions.length + 1;
    const countDown = (): void => void (--remainingCount === 0 && action());
    for (const session of sessions) session.runAfterQueuedMessages(countDown);
    countDown();
  }

  handleControlSocketChange(): void {
    for (const session of this.#sessions.values()) session.connectTap();
  }

  async handleDshExit(error: RpcErrorBody): Promise<void> {
    await Promise.all([...this.#sessions.values()].map((session) => session.handleDshExit(error)));
  }

  #flushBufferedUpdates(): void {
    for (const message of this.#bufferedUpdates.splice(0)) this.routeNotification(message);
  }

  #getRecipients(sessionId: string | undefined): DshListener[] {
    return this.getListeners(this.#knownSessionIds.has(sessionId) ? sessionId : undefined);
  }
}
