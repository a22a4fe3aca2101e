import { addAbortListener } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { connectAttachOnlyHost, SILENT_LISTENER } from '../../daemon/connect.js';
import type { Session, UserRequest, UserRequestContext, UserResponse } from '../../session/api.js';
import type { Invocation } from '../conversation/invocation.js';
import { handleUserRequest } from '../conversation/user-requests.js';
import { createAnswerReader } from './input.js';

/** `withdrawn`: another client has answered, the turn has ended, or the daemon has exited. */
type Outcome = 'answered' | 'unanswered' | 'withdrawn';

/** Resolves with `undefined` if the user leaves the request open. Never resolves if `context.signal` aborts. */
function readResponse(
  invocation: Invocation,
  { cwd }: Session,
  request: UserRequest,
  context: UserRequestContext,
): Promise<UserResponse | undefined> {
  return new Promise((resolve, reject) => {
    const conversation = {
      options: {},
      screen: invocation.screen,
      inputReader: { readAnswer: createAnswerReader(invocation.inputReader) },
      escapeHint: 'Esc returns',
      hasJoined: true,
      printMessage() {},
      hasDraft: () => false,
      canRunImmediately: () => false,
      runImmediately: async () => {},
      interrupt: () => resolve(undefined),
      recordRejection() {},
    };
    handleUserRequest({ ...context, conversation, cwd }, request).then(
      // A response with neither field would dismiss the request.
      (response) => resolve((response?.optionId ?? response?.answers) ? response : undefined),
      reject,
    );
  });
}

/** Shows only the first request, so that a key meant for it cannot reach a later one. */
function answerFirstRequest(invocation: Invocation, session: Session, signal: AbortSignal): Promise<Outcome> {
  const { promise, resolve, reject } = Promise.withResolvers<Outcome>();
  const handleWithdrawal = (): void => resolve('withdrawn');
  let hasRequest = false;
  addAbortListener(signal, handleWithdrawal);
  session.subscribe({
    handleEvent() {},
    handleStateChange: () => session.state.status !== 'waiting' && handleWithdrawal(),
    async handleUserRequest(request, context) {
      if (hasRequest || signal.aborted) return undefined;
      hasRequest = true;
      addAbortListener(context.signal, handleWithdrawal);
      const response = await readResponse(invocation, session, request, {
        isOwn: false,
        signal: AbortSignal.any([signal, context.signal]),
      }).catch((error) => void reject(error));
      resolve(response ? 'answered' : 'unanswered');
      return response;
    },
  });
  if (session.state.status !== 'waiting') handleWithdrawal();
  return promise;
}

/** Attaches to the session `sessionId`, shows its oldest open request in full, and sends the user's answer. */
export async function answerRequest(invocation: Invocation, sessionId: string): Promise<Outcome> {
  const createHost = await connectAttachOnlyHost();
  if (!createHost) throw new Error('cannot open the request: the daemon of this build is not running.');
  const controller = new AbortController();
  const host = createHost({ ...SILENT_LISTENER, onFailure: () => controller.abort() });
  try {
    const session = await host.open({ kind: 'attach', sessionId });
    const signal = AbortSignal.any([controller.signal, invocation.exitSignal]);
    const outcome = await answerFirstRequest(invocation, session, signal);
    if (outcome === 'answered') {
      // Closing withdraws the request from this client, so a round trip first ensures that the daemon has the response.
      await nextTurn();
      await session.getSettings();
    }
    return outcome;
  } finally {
    controller.abort();
    await host.close();
  }
}
