import type { SelfTestEnvironment } from '../environment.js';
import { includesText } from '../tool-calls.js';

const ADDED_TEXT = 'This sentence was added by the self-test.';

export async function checkSystemPrompt(environment: SelfTestEnvironment): Promise<string> {
  const client = await environment.openSession();
  await client.session.configure({ systemPrompt: ADDED_TEXT });
  const { system, messages } = await client.captureRequest();
  // `/v1/messages` has a `system` field, and `/chat/completions` has a role.
  if (!includesText([system, messages.filter(({ role }) => role === 'system')], ADDED_TEXT))
    throw new Error("the added text is missing from the system prompt of the model's request");
  return 'added text reaches the model';
}
