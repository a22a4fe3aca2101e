/** Exports a plan's conversation from dsh's session log, for the closeout's writer. */

import type { AgentScope } from '../agent-scope.js';
import type { Reply } from '../client/replies.js';
import { type Context, requireService, type SessionEvent } from '../dsh.js';
import { getErrorMessage } from '../errors.js';
import type { JsonObject } from '../json.js';

type Materials = {
  reportPath: string;
  templatePath: string;
  sourcePlan: { title: string };
  sourceSessionKey: string;
  startedAt?: string;
  endedAt?: string;
};

async function readEvents(ctx: Context, sessionId: string): Promise<SessionEvent[]> {
  const query = requireService(ctx, 'sessionQuery', 'DSH_REPORT_HOST_UNAVAILABLE');
  return (await query.readSession(sessionId)).events;
}

/** Returns the user and assistant messages in `events`. */
function extractMessages(events: SessionEvent[]) {
  let turn = 0;
  return events.flatMap(({ type, seq, time, data, surfaceOp = 'append' }) => {
    turn = data?.turn ?? turn;
    const role = type === 'assistant/message' ? 'assistant' : type === 'user/message' && data.source?.kind;
    if ((role !== 'assistant' && role !== 'user') || surfaceOp !== 'append') return [];
    const { id = String(seq), content = [] } = data.message ?? data;
    const texts = content.flatMap((block) => (block.type === 'text' ? [block.text] : []));
    const timing = { turnId: String(turn), occurredAt: new Date(time).toISOString() };
    return [{ id, role, time, timing, text: texts.join('\n').trim() }];
  });
}

/** Returns the messages from the last user message before `startedAt` up to `endedAt`, in claw's row format. */
function buildConversationRows(events: SessionEvent[], startedAt?: string, endedAt?: string): JsonObject[] {
  const [startTime, endTime] = [Date.parse(startedAt ?? '') || 0, Date.parse(endedAt ?? '') || Infinity];
  const messages = extractMessages(events).filter(({ time }) => time <= endTime);
  const requestIndex = messages.findLastIndex(({ role, time }) => role === 'user' && time < startTime);
  return messages
    .filter(
      ({ text, time }, index) => text && (time >= startTime || (requestIndex >= 0 && index >= requestIndex)),
    )
    .map(({ id, role, time, timing, text }) => {
      const row = { schemaVersion: 1, entryType: 'conversation_message', role, messageId: id, ...timing };
      return { ...row, message: text, context: time < startTime ? 'plan_request' : undefined };
    });
}

/**
 * Writes the plan's conversation to the `reportPath` of a `knowledge.materials` reply, and adds the writer's next call
 * to the reply as `planCreate`.
 */
export async function attachConversation({ ctx, agent, launcher }: AgentScope, reply: Reply): Promise<Reply> {
  const { reportPath, templatePath, sourcePlan, sourceSessionKey, startedAt, endedAt } =
    reply.output as Materials;
  const planCreate = {
    operation: 'plan.create',
    args: { title: `Knowledge: ${sourcePlan.title}`, template_file: templatePath, knowledge_capture: false },
  };
  const extendReply = (fields: JsonObject): Reply => ({
    ...reply,
    output: { ...reply.output, planCreate, ...fields },
  });
  try {
    // The model supplies `sourceSessionKey`, and must not be able to read an unrelated session.
    if (![agent.id, agent.session.header.parentSession].includes(sourceSessionKey))
      throw new Error('source_session_key must identify this session or its parent session.');
    const rows = buildConversationRows(await readEvents(ctx, sourceSessionKey), startedAt, endedAt);
    const text = rows.map((row) => `${JSON.stringify(row)}\n`).join('');
    const file = { path: reportPath, text };
    await launcher.runFileJob((fs, { path, text }) => fs.writeFileSync(path, text), file);
    return extendReply({ conversationStatus: 'available', messageCount: rows.length });
  } catch (error) {
    // The writer can still work from the plan.
    return extendReply({
      conversationStatus: 'unavailable',
      diagnostic: getErrorMessage(launcher.translateDenial(error)),
    });
  }
}
