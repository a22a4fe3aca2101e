import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import split from 'split2';
import type { Policy } from '../dsh.js';
import { ClawError, getErrorMessage, logFailure } from '../errors.js';
import { type JsonObject, parseTrailingObject } from '../json.js';
import { waitWithTimeout } from '../timeout.js';
import { type Launcher, REQUEST_TIMEOUT_MS } from './launcher.js';
import type { ClawProcess } from './process.js';
import { type Failure, isFailure, isReplyTo, type Reply, toClawError } from './replies.js';

export const DEFAULT_TIMEOUTS = {
  openMs: 15_000,
  requestMs: REQUEST_TIMEOUT_MS,
  idleMs: 600_000,
  closeMs: 2000,
};
export const LIFECYCLE_CHANNEL = '/claw-session-lifecycle';

export type CloseReason = 'idle-timeout' | 'plan.done' | 'child-exit' | 'plugin-dispose' | 'explicit';

type State =
  | { kind: 'closed'; reason: CloseReason | null }
  | { kind: 'open'; claw: ClawProcess; policy?: Policy }
  | { kind: 'closing'; reason: CloseReason; done: Promise<void> };

const createOutcomeUnknownError = (operation: string, cause: string): ClawError =>
  new ClawError(
    'CLAW_OUTCOME_UNKNOWN',
    `${operation} may or may not have been applied. Do not repeat it before checking with plan.show or context. Cause: ${cause}`,
    true,
  );

/** claw reads requests with `node:readline`, which also splits lines at U+2028 and U+2029. */
const encodeRequest = (operation: string, input: JsonObject): string =>
  `${JSON.stringify({ operation, input })}\n`.replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');

/** One agent's `claw session open` process. The protocol has no request ids, so requests are serialized. */
export class Connection {
  readonly #mutex = pLimit(1);
  #state: State = { kind: 'closed', reason: null };
  #lineListener?: (value: JsonObject) => void;
  #queuedCount = 0;
  #requestsStarted = 0;
  #lastActivityAt = Date.now();
  #idleTimer?: NodeJS.Timeout;

  constructor(
    readonly launcher: Launcher,
    readonly timeouts: typeof DEFAULT_TIMEOUTS = DEFAULT_TIMEOUTS,
  ) {}

  /** Returns this connection's row of the lifecycle report. */
  getStatus() {
    const state = this.#state;
    const idleState = state.kind === 'open' ? 'idle' : 'dead';
    const currentState = this.#queuedCount > 0 ? 'active' : idleState;
    return {
      workdir: this.launcher.workdir,
      sessionId: this.launcher.sessionId,
      state: state.kind === 'closing' ? 'reclaiming' : currentState,
      queued: this.#queuedCount,
      requestsStarted: this.#requestsStarted,
      lastActivityAt: this.#lastActivityAt,
      closeReason: state.kind === 'open' ? null : state.reason,
    };
  }

  async request(operation: string, input: JsonObject, signal?: AbortSignal): Promise<Reply> {
    clearTimeout(this.#idleTimer);
    this.#queuedCount++;
    this.#requestsStarted++;
    this.#lastActivityAt = Date.now();
    let hasStarted = false;
    const cancelledError = new ClawError('CLAW_CANCELLED', `${operation} was cancelled before it was sent.`);
    const reply = this.#mutex(() => {
      hasStarted = true;
      if (signal?.aborted) throw cancelledError;
      return this.#sendRequest(operation, encodeRequest(operation, input), signal);
    }).finally(() => {
      this.#lastActivityAt = Date.now();
      if (--this.#queuedCount === 0)
        this.#idleTimer = setTimeout(() => this.close('idle-timeout'), this.timeouts.idleMs).unref();
    });
    // A started request handles `signal` itself, because its error depends on whether it was sent.
    if ((await waitWithTimeout(reply, undefined, signal)).kind === 'aborted' && !hasStarted)
      throw cancelledError;
    return reply;
  }

  /** Resolves when the current process has exited, or immediately if none is open. */
  async waitForExit(): Promise<void> {
    if (this.#state.kind === 'open') await this.#state.claw.exited;
  }

  /** Closes the process after the queued requests. Never rejects. A later request starts a new process. */
  close(reason: CloseReason): Promise<void> {
    return this.#mutex(() => this.#closeProcess(reason).then(() => clearTimeout(this.#idleTimer)));
  }

  async #sendRequest(operation: string, line: string, signal?: AbortSignal): Promise<Reply> {
    const claw = await this.#ensureProcess(signal);
    let reply: Reply | Failure;
    try {
      claw.child.stdin.write(line);
      reply = await this.#waitForReply(claw, operation, this.timeouts.requestMs, signal);
    } catch (error) {
      // A late reply would be matched to the next request, so the process cannot be reused.
      void this.#closeProcess('child-exit');
      throw createOutcomeUnknownError(operation, getErrorMessage(error));
    }
    if (reply.ok) return reply;
    throw toClawError(reply);
  }

  /** Resolves with claw's reply or failure. Rejects on process exit, after `timeoutMs`, or when `signal` aborts. */
  async #waitForReply(claw: ClawProcess, command: string, timeoutMs: number, signal?: AbortSignal) {
    const pendingReply = new Promise<Reply | Failure | undefined>((resolve) => {
      this.#lineListener = (line) =>
        (isReplyTo(command, line) || (line.ok === false && isFailure(line))) && resolve(line);
      void claw.exited.then(() => resolve(undefined));
    });
    const waitResult = await waitWithTimeout(pendingReply, timeoutMs, signal);
    if (waitResult.kind === 'timeout')
      throw new ClawError('CLAW_TIMEOUT', `claw did not reply to ${command} within ${timeoutMs} ms.`);
    if (waitResult.kind === 'aborted') throw new ClawError('CLAW_CANCELLED', 'The call was cancelled.');
    if (!waitResult.value) throw claw.getExitError();
    return waitResult.value;
  }

  async #ensureProcess(signal?: AbortSignal): Promise<ClawProcess> {
    const { sandbox } = this.launcher;
    // The sandbox policy of a process is fixed when it is spawned.
    if (this.#state.kind === 'open' && isDeepStrictEqual(this.#state.policy, sandbox.getPolicy()))
      return this.#state.claw;
    await this.#closeProcess('explicit');
    const writeError = this.launcher.checkWriteAccess();
    if (writeError) throw writeError;
    const policy = sandbox.getPolicy();
    const claw = await this.launcher.openSession(policy);
    const openState: State = { kind: 'open', claw, policy };
    this.#state = openState;
    claw.child.stdout
      .pipe(split())
      .on('data', (line: string) => this.#lineListener?.(parseTrailingObject(line) ?? {}));
    void claw.exited.then(() => {
      if (this.#state === openState) this.#state = { kind: 'closed', reason: 'child-exit' };
    });
    try {
      const openReply = await this.#waitForReply(claw, 'session.open', this.timeouts.openMs, signal);
      if (openReply.ok) return claw;
      throw toClawError(openReply);
    } catch (error) {
      void this.#closeProcess('child-exit');
      throw error;
    }
  }

  /** Sends `session close`, and kills the process if it has not exited after `timeouts.closeMs`. */
  async #closeProcess(reason: CloseReason): Promise<void> {
    if (this.#state.kind === 'open') {
      const { claw } = this.#state;
      const done = logFailure('cannot close a session', async () => {
        claw.child.stdin.end('session close\n');
        if ((await waitWithTimeout(claw.exited, this.timeouts.closeMs)).kind !== 'done') await claw.kill();
        this.#state = { kind: 'closed', reason };
      });
      this.#state = { kind: 'closing', reason, done };
    }
    if (this.#state.kind === 'closing') await this.#state.done;
  }
}
