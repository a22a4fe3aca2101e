/** Sends the model messages that bypass dsh's ACP server. */

import { randomUUID } from 'node:crypto';
import type { LogEvent, TapHandlers } from '../../transport/records.js';
import type { Agent, Context, Message } from '../dsh.js';
import { requireAgent } from '../lookup.js';
import { readSessionEvents } from '../versions.js';

export const createUserMessage = (text: string, kind: string, id: string = randomUUID()): Message => ({
  id,
  role: 'user',
  content: [{ type: 'text', text }],
  source: { kind },
});

/** Appends a message from hnx-tap to the log, so that it persists across restarts. It does not start a turn. */
export function appendModelNote({ session }: Agent, log: readonly LogEvent[], text: string): void {
  // dsh rejects a log with a message before the system prompt. Before its first response, the model needs no note.
  if (log.some(({ type }) => type === 'assistant/message'))
    session.append('user/message', createUserMessage(text, 'hnx-tap'), { surfaceOp: 'append' });
}

export function createMessageHandlers(ctx: Context): Pick<TapHandlers, 'steer' | 'tell'> {
  return {
    async steer(sessionId, messageId, text) {
      const agent = requireAgent(ctx, sessionId);
      if (agent.status !== 'running') return;
      // A turn continues while an injected message is queued. `agent.steer` would also start a new turn after a cancel.
      agent.inject(createUserMessage(text, 'user', messageId));
      await agent.whenIdle();
      // A failed turn leaves the message in the inbox, where it would be added to the next prompt.
      agent.inbox.remove(messageId);
    },

    tell: async (sessionId, text) =>
      appendModelNote(requireAgent(ctx, sessionId), await readSessionEvents(ctx, sessionId), text),
  };
}
