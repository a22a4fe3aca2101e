/** The checks of fork and resume. Both open a stored session, and look for its earlier turns. */
import type { SelfTestEnvironment } from '../environment.js';
import type { ScriptedSession } from '../scripted-session.js';
import { includesText } from '../tool-calls.js';

const EARLIER_ANSWER = 'The answer of the first turn.';
const FORK_ANSWER = 'The answer in the fork.';

async function verifyConversation(client: ScriptedSession, subject: string, answer = 'Done.'): Promise<void> {
  const historyText = client.session.history
    .map((event) => (event.type === 'text' ? event.text : ''))
    .join('');
  if (!historyText.includes(EARLIER_ANSWER))
    throw new Error(`the history of ${subject} lacks the earlier turn`);
  const { messages } = await client.captureRequest([], [answer]);
  if (!includesText(messages, EARLIER_ANSWER))
    throw new Error(`the model's request in ${subject} lacks the earlier turn`);
}

export async function checkFork(environment: SelfTestEnvironment): Promise<string> {
  const original = await environment.openSession();
  await original.captureRequest([], [EARLIER_ANSWER]);
  const sessionId = await original.session.fork();
  const fork = await environment.openSession({ cwd: original.session.cwd, sessionId });
  await verifyConversation(fork, 'the fork', FORK_ANSWER);
  if (includesText((await original.captureRequest()).messages, FORK_ANSWER))
    throw new Error("the fork's turn was added to the original session");
  return 'the copy has the conversation, and the original is unchanged';
}

/** Terminates the shared dsh, so it must be the last check. */
export async function checkResume(environment: SelfTestEnvironment): Promise<string> {
  const original = await environment.openSession();
  await original.captureRequest([], [EARLIER_ANSWER]);
  const { id: sessionId, cwd } = original.session;
  await (await environment.getSharedHost()).close();
  const host = await environment.startHost();
  await verifyConversation(await environment.openSession({ host, cwd, sessionId }), 'the resumed session');
  return 'a new dsh process continues the conversation';
}
