import { once } from 'node:events';
import { waitWithTimeout } from '../../os/async.js';
import type { SelfTestEnvironment } from '../environment.js';

const DELTA_TIMEOUT_MS = 10_000;
const DELTAS = ['First delta. ', 'Second delta.'] as const;

/** The model withholds its second delta until the client has received the first. */
export async function checkStreaming(environment: SelfTestEnvironment): Promise<string> {
  const client = await environment.openSession();
  const firstDelta = once(client, 'text');
  let isStreamed = false;
  const waitForFirstDelta = async (): Promise<void> => {
    isStreamed = (await waitWithTimeout(DELTA_TIMEOUT_MS, firstDelta)) !== undefined;
  };
  await client.captureRequest([], [DELTAS[0], waitForFirstDelta, DELTAS[1]]);
  if (!isStreamed) throw new Error(`no text arrived within ${DELTA_TIMEOUT_MS / 1000} s of the first delta`);
  const expectedText = DELTAS.join('');
  if (client.text !== expectedText)
    throw new Error(`received ${JSON.stringify(client.text)}, expected ${JSON.stringify(expectedText)}`);
  return 'text arrives while the model is still writing, once and in order';
}
