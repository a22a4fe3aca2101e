import { isDeepStrictEqual } from 'node:util';
import type { AuthStatusResponse } from '@agentclientprotocol/sdk';
import { type Host, NO_API_KEY_ERROR } from '../session/api.js';
import { type RpcPeer, toErrorBody } from '../transport/json-rpc.js';
import { toAuthStatusResponse } from './auth.js';

const AUTH_METHODS = ['authenticate', 'logout', 'auth/login', 'auth/logout'];

/**
 * Sends `auth/status_update`. dsh does not report a change of its keys, so the status is queried after each request that
 * can cause or reveal one.
 */
export class AuthStatusNotifier {
  /** The status that the client received last, as a response or as a notification. */
  #reportedStatus: AuthStatusResponse | undefined;

  constructor(
    private readonly host: Host,
    private readonly peer: RpcPeer,
  ) {}

  /** Settles like `response`, after a changed status has been sent. */
  async observeResponse(method: string, response: Promise<unknown>): Promise<unknown> {
    const result = await response.catch(async (error) => {
      if (toErrorBody(error).code === NO_API_KEY_ERROR.code) await this.#notifyIfChanged();
      throw error;
    });
    const mayBeOutdated =
      (method === 'session/new' && this.#reportedStatus !== undefined) ||
      (method === 'session/prompt' && this.#reportedStatus?.state === 'unauthenticated');
    if (method === 'auth/status') this.#reportedStatus = result as AuthStatusResponse;
    else if (mayBeOutdated || AUTH_METHODS.includes(method)) await this.#notifyIfChanged();
    return result;
  }

  async #notifyIfChanged(): Promise<void> {
    // A failed query must not replace the request's own result.
    const status = await this.host.authStatus().then(toAuthStatusResponse, () => undefined);
    // The state is `unknown` without the tap, and `auth.status` is then not advertised.
    if (!status || status.state === 'unknown' || isDeepStrictEqual(status, this.#reportedStatus)) return;
    this.#reportedStatus = status;
    this.peer.notify('auth/status_update', status);
  }
}
