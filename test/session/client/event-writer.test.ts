import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setImmediate as nextTick } from 'node:timers/promises';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parseRows } from '../../../fixtures/recordings.js';
import { EventWriter } from '../../../src/session/client/event-writer.js';
import { dial, listen } from '../../../src/transport/index.js';
import { createTemporaryRunDirectory } from '../../support/tap.js';

const renderEvent = (event) => [{ jsonrpc: '2.0', method: 'event', params: event }];

/** Creates a writer on a real socket whose peer does not read until `readMessages` is called. */
async function createStalledWriter(maxPendingChars) {
  const { runDir } = createTemporaryRunDirectory();
  const peers = new EventTarget();
  const listener = await listen(runDir, (socket) =>
    peers.dispatchEvent(Object.assign(new Event('peer'), { socket })),
  );
  onTestFinished(() => listener.close());
  const [[{ socket }], reader] = await Promise.all([
    once(peers, 'peer'),
    dial({ address: listener.address, runDir }),
  ]);
  const overflows = [];
  const writer = new EventWriter(socket, (error) => overflows.push(error), maxPendingChars);
  writer.writeEvent(renderEvent, { type: 'text', id: 'fills', text: 'x'.repeat(4_000_000) });
  await nextTick();
  const readMessages = async () =>
    parseRows((await Promise.all([text(reader), writer.end().then(() => socket.end())]))[0]).slice(1);
  return { writer, overflows, readMessages };
}

describe('the writer of a client that has stopped reading', () => {
  it('merges its deltas, and keeps their order with other messages', async () => {
    const { writer, readMessages } = await createStalledWriter(1000);
    for (let count = 0; count < 500; count++) {
      writer.writeEvent(renderEvent, { type: 'text', id: 'm', text: 'a' });
      await nextTick();
    }
    writer.writeMessage({ jsonrpc: '2.0', id: 7, result: {} });
    expect(await readMessages()).toMatchObject([{ params: { text: 'a'.repeat(500) } }, { id: 7 }]);
  });

  it('disconnects the client above the buffer limit, with an error for each pending response', async () => {
    const { writer, overflows, readMessages } = await createStalledWriter(1000);
    writer.writeMessage({ jsonrpc: '2.0', id: 7, result: {} });
    for (let count = 0; count < 5; count++)
      writer.writeEvent(renderEvent, { type: 'text', id: 'm', text: 'a'.repeat(400) });
    expect(overflows).toHaveLength(1);
    expect(await readMessages()).toMatchObject([
      { id: 7, error: { message: expect.stringMatching(/stopped reading.*in dsh's log/) } },
    ]);
  });
});
