/** Derives an editor's view of a session from the updates that it received. */

/** Returns the session's text without the retracted messages and the retraction notices. */
export function getRetainedText(client, sessionId, kind = 'agent_message_chunk') {
  const updates = client.getUpdates(sessionId);
  const retracted = new Set(updates.flatMap((update) => update._meta?.hnx?.retract ?? []));
  return updates
    .filter(
      (update) =>
        update.sessionUpdate === kind && !update._meta?.hnx?.retract && !retracted.has(update.messageId),
    )
    .map((update) => update.content.text)
    .join('');
}

/** Returns each tool call with its updates applied. A tool call that is announced twice is listed twice. */
export function getToolCalls(client, sessionId) {
  const toolCalls = [];
  for (const { sessionUpdate, ...fields } of client.getUpdates(sessionId)) {
    if (sessionUpdate === 'tool_call') toolCalls.push(fields);
    if (sessionUpdate === 'tool_call_update')
      Object.assign(
        toolCalls.findLast((toolCall) => toolCall.toolCallId === fields.toolCallId),
        fields,
      );
  }
  return toolCalls;
}

/** Returns the update kinds in arrival order, with consecutive duplicates removed. */
export function getUpdateOrder(client, sessionId, kinds) {
  const allKinds = client.getUpdates(sessionId).map((update) => update.sessionUpdate);
  return allKinds
    .filter((kind) => kinds.includes(kind))
    .filter((kind, index, selectedKinds) => kind !== selectedKinds[index - 1]);
}

export const selectOption = (optionId) => ({ outcome: { outcome: 'selected', optionId } });

export const cancelPrompt = (client, sessionId) =>
  client.send({ method: 'session/cancel', params: { sessionId } });

export const createBashStep = (command, extraArgs = {}) => ({
  tool: 'bash',
  args: { command, description: 'A test command', ...extraArgs },
});

/** Returns a `bash` call for which dsh requests permission. */
export const createEscalatedBashStep = (command) =>
  createBashStep(command, { sandbox_permissions: 'danger-full-access', justification: 'the test needs it' });
