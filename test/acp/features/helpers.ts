import { selectOption } from '../../support/acp.js';
import { openDshSession } from '../../support/dsh-session.js';

/** Opens a session on the worker's booted dsh. */
export const openSharedSession = (options = {}) => openDshSession({ shared: true, ...options });

/** Closes the live sessions, then opens `sessionId` from dsh's log in a new `hnx-tap acp` process. */
export async function reopenSession(
  testEnv,
  sessionId,
  { method = 'session/load', capabilities, command, env } = {},
) {
  await testEnv.closeSessions();
  const client = testEnv.startAgent(command, env);
  await client.initialize(capabilities);
  const response = await client.request(method, { sessionId, cwd: testEnv.project, mcpServers: [] });
  return { client, response };
}

/** Responds to every permission request with `optionId`. The returned array receives each request's tool call. */
export function recordPermissionRequests(client, optionId) {
  const toolCalls = [];
  client.onRequest = (_, { toolCall }) => toolCalls.push(toolCall) && selectOption(optionId);
  return toolCalls;
}

export const getTexts = (toolCall) => toolCall.content.flatMap((item) => item.content?.text ?? []);

export const findDiff = (toolCall) => toolCall.content.find(({ type }) => type === 'diff');

/** The arguments that make a tool call request permission. */
export const ESCALATION = { sandbox_permissions: 'danger-full-access', justification: 'to save' };

export const createWriteCall = (file_path) => ({
  tool: 'write',
  args: { file_path, content: 'new\n', ...ESCALATION },
});
