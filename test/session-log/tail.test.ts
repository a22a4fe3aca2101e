import { appendFileSync, mkdirSync, rmSync, truncateSync } from 'node:fs';
import { execa } from 'execa';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { tailSessionLog } from '../../src/session-log/index.js';
import {
  createEvent,
  createLogStore,
  createUserMessage,
  encodeFrame,
  encodeLines,
  getSeqs,
  tailLog,
} from './log-store.js';

const waitForSeqs = (received, expected) => expect.poll(() => getSeqs(received.events)).toEqual(expected);

/** Writes a header, event 0 and `extraParts` to a log, and waits until a tail has read event 0. */
async function startTail(...extraParts) {
  const store = createLogStore();
  const log = store.createLog();
  const initialBytes = Buffer.concat([encodeFrame(log.header), encodeFrame(createEvent(0))]);
  log.write(initialBytes, ...extraParts);
  const received = tailLog(log.address);
  await expect.poll(() => received.events[0]).toEqual(createEvent(0));
  return { store, log, initialBytes, received, append: (bytes) => appendFileSync(log.path, bytes) };
}

describe('the tail', () => {
  it('detects directories and a file that are created later, without polling', async () => {
    const store = createLogStore();
    const log = store.createLog();
    rmSync(store.dshHome, { recursive: true });
    vi.useFakeTimers({ toFake: ['setInterval'] });
    const received = tailLog(log.address);
    vi.useRealTimers();
    await new Promise(setImmediate);
    log.write(encodeFrame(log.header), encodeFrame(createEvent(0)));
    await waitForSeqs(received, [0]);
    appendFileSync(log.path, encodeFrame(createEvent(1)));
    await waitForSeqs(received, [0, 1]);
    expect(received).toMatchObject({ headers: [{ id: 's' }], gaps: [] });
  });

  it.each([
    ['session.jsonl.zstd', encodeFrame],
    ['session.jsonl', encodeLines],
  ])('waits for the rest of a partial write to %s', async (name, encode) => {
    const log = createLogStore().createLog({ name });
    const lastRecord = Buffer.from(encode(createUserMessage(1, '你好')));
    const splitOffset = lastRecord.indexOf('好') + 1;
    log.write(encode(log.header), encode(createEvent(0)), lastRecord.subarray(0, splitOffset));
    const received = tailLog(log.address);
    await waitForSeqs(received, [0]);
    appendFileSync(log.path, lastRecord.subarray(splitOffset));
    await expect.poll(() => received.events).toEqual([createEvent(0), createUserMessage(1, '你好')]);
    expect(received.gaps).toEqual([]);
  });

  it('continues after a partial frame is truncated and replaced', async () => {
    const { log, initialBytes, received, append } = await startTail(
      encodeFrame(createUserMessage(1, 'lost')).subarray(0, 30),
    );
    truncateSync(log.path, initialBytes.length);
    append(encodeFrame(createEvent(1)));
    await waitForSeqs(received, [0, 1]);
    expect(received.gaps).toEqual([]);
  });

  it('emits no duplicates if a batch is rewritten with more events', async () => {
    const { log, initialBytes, received } = await startTail(encodeFrame(createEvent(1)));
    log.write(initialBytes, encodeFrame(createEvent(1), createEvent(2), createEvent(3)));
    await waitForSeqs(received, [0, 1, 2, 3]);
    expect(received).toMatchObject({ headers: [{ id: 's' }], gaps: [] });
  });

  it('reports a gap if emitted events are replaced', async () => {
    const { log, initialBytes, received } = await startTail(
      encodeFrame(createUserMessage(1, 'x'.repeat(500))),
    );
    log.write(initialBytes, encodeFrame(createEvent(1, 'turn/end'), createEvent(2)));
    await waitForSeqs(received, [0, 1, 2]);
    expect(received.gaps).toEqual([expect.stringContaining('was rewritten after event 1')]);
  });

  it('reports corruption once and continues, even after the file is rewritten', async () => {
    const { log, initialBytes, received, append } = await startTail();
    append(Buffer.alloc(20));
    await expect.poll(() => received.gaps).toHaveLength(1);
    append(encodeFrame(createEvent(2)));
    await waitForSeqs(received, [0, 2]);
    log.write(initialBytes, Buffer.alloc(20), encodeFrame(createEvent(2), createEvent(3)));
    await waitForSeqs(received, [0, 2, 3]);
    expect(received.gaps).toHaveLength(1);
  });

  it('continues after the session directory is deleted and recreated', async () => {
    const { log, initialBytes, received } = await startTail();
    rmSync(log.directory, { recursive: true });
    log.write(initialBytes, encodeFrame(createEvent(1)));
    await waitForSeqs(received, [0, 1]);
  });

  it('switches to the file of a newer format, and emits its header', async () => {
    const { store, received } = await startTail();
    const newerLog = store.createLog({ name: 'session.v4.jsonl.zstd', version: 4 });
    newerLog.write(encodeFrame(newerLog.header), encodeFrame(createEvent(0), createEvent(1)));
    await waitForSeqs(received, [0, 1]);
    expect(received.headers.map(({ version }) => version)).toEqual([0, 4]);
    expect(received.gaps).toEqual([expect.stringContaining('was converted to format 4')]);
  });

  it('reports a log that cannot be read, and recovers', async () => {
    const log = createLogStore().createLog();
    mkdirSync(log.path, { recursive: true });
    const received = tailLog(log.address);
    await expect
      .poll(() => received.gaps)
      .toEqual([expect.stringContaining(`${log.path} is not a regular file`)]);
    rmSync(log.path, { recursive: true });
    log.write(encodeFrame(log.header, createEvent(0)));
    await waitForSeqs(received, [0]);
  });

  it('continues after the sink throws, and emits no event twice', async () => {
    const { log, append } = await startTail();
    const receivedEvents = [];
    const throwError = () => {
      throw new Error('sink');
    };
    const events = (batch) => receivedEvents.push(...batch) && throwError();
    const tail = tailSessionLog(log.address, { onHeader: throwError, onEvents: events, onGap: throwError });
    onTestFinished(() => tail.close());
    await expect.poll(() => getSeqs(receivedEvents)).toEqual([0]);
    append(encodeFrame(createEvent(1)));
    await expect.poll(() => getSeqs(receivedEvents)).toEqual([0, 1]);
  });

  it('emits nothing after close', async () => {
    const { log, received, append } = await startTail();
    const [closedTail, openTail] = [tailLog(log.address), tailLog(log.address)];
    closedTail.close();
    received.close();
    append(encodeFrame(createEvent(1)));
    await waitForSeqs(openTail, [0, 1]);
    expect(getSeqs(received.events)).toEqual([0]);
    expect(closedTail.events).toEqual([]);
  });

  it('does not keep the event loop alive', async () => {
    const { log } = await startTail();
    const script = `
      import { tailSessionLog } from '${new URL('../../src/session-log/index.ts', import.meta.url)}';
      const keepAliveTimer = setInterval(() => {}, 1000);
      const events = ({ length }) => { console.log(length); clearInterval(keepAliveTimer); };
      tailSessionLog(${JSON.stringify(log.address)}, { onHeader() {}, onEvents: events, onGap() {} });`;
    const { stdout } = await execa(process.execPath, ['--import=tsx', '--input-type=module', '-e', script]);
    expect(stdout).toBe('1');
  });
});
