/**
 * Runs harness-nexus's chat code with ACP on stdio in place of socket.io. Its server and browser, through which text
 * normally also passes, are omitted.
 */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Json } from '../../fixtures/raw-client.js';
import { readMessages } from '../../src/transport/json-lines.js';

const sessionId = 'channel';
const handlers = new Map<string, (payload: unknown, ack?: (answer: Json) => void) => void>();
let requestId: unknown;

const sendMessage = (message: object): unknown =>
  process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const sendError = (message: string): unknown =>
  sendMessage({ id: requestId, error: { code: -32603, message } });
const dispatchEvent = (name: string, payload: object): void =>
  handlers.get(name)?.({ sessionId, ...payload }, ({ error }) => error && sendError(error));

function handleEmittedEvent(name: string, { event, error }: Json): void {
  if (error) sendError(error);
  else if (name === 'chat:session.ready') sendMessage({ id: requestId, result: { sessionId } });
  else if (event?.kind === 'turn_result')
    sendMessage({ id: requestId, result: { stopReason: event.stopReason } });
  else if (event?.kind === 'message_delta') {
    const update = { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: event.delta } };
    sendMessage({ method: 'session/update', params: { sessionId, update } });
  }
}

const importPeerModule = (file: string): Promise<Json> =>
  import(pathToFileURL(join(process.argv[2] as string, file)).href);
const { attachChatHandlers } = await importPeerModule('chat.js');

// harness-nexus silently falls back to the log tail if dsh takes over 3 s to boot, so extend that deadline.
const { prototype } = (await importPeerModule('dsh-tap-listener.js')).TapListener;
const { waitHello } = prototype;
prototype.waitHello = function (deadline: number): Promise<boolean> {
  return waitHello.call(this, deadline + 600_000);
};

attachChatHandlers({
  on: (name: string, handler: Json) => handlers.set(name, handler),
  emit: handleEmittedEvent,
});

readMessages(process.stdin, {
  onMessage({ id, method, params }) {
    requestId = id;
    if (method === 'session/new')
      dispatchEvent('chat:session.start', {
        agentInstanceId: 'bench',
        target: 'deepseek',
        cwd: (params as Json).cwd,
      });
    else if (method === 'session/prompt')
      dispatchEvent('chat:message.send', { prompt: (params as Json).prompt });
    else sendMessage({ id, result: { protocolVersion: 1 } });
  },
  onInvalid: (error) => sendError(error.message),
});

// The disconnect handler terminates dsh, and this process runs until dsh has exited.
function shutDown(): void {
  handlers.get('disconnect')?.('io client disconnect');
  process.stdin.destroy();
}
process.once('SIGTERM', shutDown).stdin.on('end', shutDown);
