import { StubContext } from '../../fixtures/agent/context.js';
import { forwardBuses } from '../../src/plugin/stream/forward.js';
import { Backlog } from '../../src/transport/backlog.js';
import { FrameReader } from '../../src/transport/codec.js';

/** Returns the tap records that the plugin produces for `rows`. A tick ends after each row for which `endsTick` is true. */
export function toTapRecords(rows, { endsTick = () => true, limits = undefined } = {}) {
  const backlog = new Backlog(limits);
  const reader = new FrameReader();
  const ctx = new StubContext();
  const session = { id: 's', header: {} };
  const records = [];
  // The caller decides where a frame ends.
  forwardBuses(ctx, () => ({ send: (record) => backlog.add(record), hurry() {}, flush() {} }));
  for (const [index, { event, frame }] of rows.entries()) {
    if (event) ctx.emit('session/event', session, event);
    if (frame) ctx.emit('agent/assistant-stream', { agent: { session }, frame });
    if (index < rows.length - 1 && !endsTick()) continue;
    for (const bytes of backlog.takeFrames()) {
      reader.push(bytes);
      records.push(...reader.next()[1]);
    }
  }
  return records.filter(([kind]) => kind !== 'session');
}

export const getBusRows = ({ bus }, sessionId) =>
  bus.filter((row) => row.sessionId === sessionId && !row.header);

/** Returns the updates and prompt responses that dsh's ACP server sent for `sessionId`, in order. */
export function getAcpMessages({ wire }, sessionId) {
  const promptIds = new Set();
  return wire.filter(({ dir, msg }) => {
    const isOfSession = msg.params?.sessionId === sessionId;
    if (dir === 'from-agent')
      return msg.method ? isOfSession && msg.method === 'session/update' : promptIds.delete(msg.id);
    if (isOfSession && msg.method === 'session/prompt') promptIds.add(msg.id);
    return false;
  });
}

export const getCommittedTexts = (rows, ...types) =>
  rows
    .flatMap(({ event }) => (event?.type === 'assistant/message' ? event.data.message.content : []))
    .flatMap((block) => (types.includes(block.type) && block.text ? block.text : []));
