import * as acp from '@agentclientprotocol/sdk/experimental/v2';
import { expect, onTestFinished } from 'vitest';
import { findSchemaErrors } from './schema.js';

export const toTextBlocks = (text) => [{ type: 'text', text }];

/** Connects the SDK's v2 client to `hnx-tap acp`. `raw` records each message; `answer` handles the agent's requests. */
export async function startV2Client(testEnv, { capabilities, protocolVersion = 2, env } = {}) {
  const raw = testEnv.startAgent(undefined, env);
  raw.onRequest = () => new Promise(() => {});
  const methods = new Map();
  const schemaErrors = [];
  onTestFinished(() => expect(schemaErrors).toEqual([]));
  const readable = new ReadableStream({
    start: (controller) =>
      void raw.on('message', (message, ownMethod) => {
        if (ownMethod) return;
        if (!message.method) schemaErrors.push(...findSchemaErrors(message, methods.get(message.id), 2));
        controller.enqueue(message);
      }),
  });
  const writable = new WritableStream({
    write(message) {
      if (message.method) methods.set(message.id, message.method);
      raw.send(message);
    },
  });
  const updates = [];
  const { agent } = acp
    .client({ name: 'test' })
    .onNotification('session/update', ({ params }) => void updates.push(params))
    .onRequest('session/request_permission', (context) => client.answer(context.params, context.signal))
    .onRequest('elicitation/create', (context) => client.answer(context.params, context.signal))
    .connect({ readable, writable });
  const getUpdates = (id, kind) =>
    updates.flatMap(({ sessionId, update }) =>
      sessionId === id && (!kind || update.sessionUpdate === kind) ? update : [],
    );
  const client = {
    raw,
    agent,
    answer: () => ({ outcome: { outcome: 'cancelled' } }),
    initialized: await agent.request('initialize', {
      protocolVersion,
      info: { name: 'test', version: '1' },
      capabilities,
    }),
    getUpdates,
    getStates: (id) => getUpdates(id, 'state_update').map(({ state, stopReason }) => stopReason ?? state),
    getView: (id) => applyUpdates(getUpdates(id)),
    open: (params) => agent.request('session/new', { cwd: testEnv.project, ...params }),
    resume: (sessionId, replayFrom) =>
      agent.request('session/resume', { sessionId, cwd: testEnv.project, replayFrom }),
    send: (sessionId, text, idempotencyKey) =>
      agent.request('session/prompt', { sessionId, prompt: toTextBlocks(text), idempotencyKey }),
    /** Resolves with the idle state that ends the prompt's work. */
    async sendPrompt(sessionId, text, key) {
      const before = getUpdates(sessionId).length;
      await client.send(sessionId, text, key);
      const findIdleUpdate = () =>
        getUpdates(sessionId).find(({ stopReason }, index) => index >= before && stopReason);
      await expect.poll(findIdleUpdate).toBeDefined();
      return findIdleUpdate();
    },
  };
  return client;
}

/** Returns the messages, tool calls and terminals that a client displays after `updates`. */
function applyUpdates(updates) {
  const [messages, cards, terminals] = [new Map(), new Map(), new Map()];
  const decodeBase64 = (data) => Buffer.from(data, 'base64').toString();
  for (const { sessionUpdate: kind, ...update } of updates) {
    const [, role, isChunk] = /^(?:agent_)?(user|message|thought)(?:_message)?(_chunk)?$/.exec(kind) ?? [];
    if (role) {
      const before = isChunk ? (messages.get(update.messageId)?.text ?? '') : '';
      const text = before + [update.content].flat().reduce((all, block) => all + (block.text ?? ''), '');
      messages.set(update.messageId, { role, text, id: update.messageId });
    } else if (kind === 'tool_call_update') {
      Object.assign(cards.getOrInsert(update.toolCallId, {}), update);
    } else if (kind === 'terminal_update') {
      const output = update.output && { output: decodeBase64(update.output.data) };
      Object.assign(terminals.getOrInsert(update.terminalId, {}), update, output);
    } else if (kind === 'terminal_output_chunk')
      terminals.get(update.terminalId).output += decodeBase64(update.data);
  }
  const nonEmptyMessages = [...messages.values()].filter(({ text }) => text);
  return {
    lines: nonEmptyMessages.map(({ role, text }) => `${role}: ${text}`),
    userIds: nonEmptyMessages.flatMap(({ role, id }) => (role === 'user' ? id : [])),
    cards: [...cards.values()],
    terminals: [...terminals.values()],
  };
}
