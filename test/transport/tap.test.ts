import { Socket } from 'node:net';
import { setImmediate as nextTick } from 'node:timers/promises';
import * as fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { openDialer, openListener } from '../support/tap.js';

const createEventRecord = (seq, data = {}) => ['event', 0, { type: 'test', seq, time: 0, data }];

/** Returns a live list of the sockets that this process connects. */
function spyOnSockets() {
  const spy = vi.spyOn(Socket.prototype, 'connect');
  onTestFinished(() => spy.mockRestore());
  return spy.mock.contexts;
}

describe('a tap', () => {
  it('buffers records until it connects, and merges the deltas of a tick', async () => {
    const tap = await openListener();
    const dialer = openDialer(tap);
    for (const record of [
      ['text', 0, 0, 'a'],
      ['text', 0, 0, 'b'],
      ['thought', 0, 1, 'c'],
      ['text', 0, 2, 'd', 7, 1],
      ['text', 0, 2, 'e', 8, 1],
    ])
      dialer.send(record);
    await tap.listener.request('sync');
    expect(tap.received.records.map(({ record }) => record)).toEqual([
      ['text', 0, 0, 'ab'],
      ['thought', 0, 1, 'c'],
      ['text', 0, 2, 'de', 7, 2],
    ]);
  });

  it('sends one frame per tick up to 16 per millisecond, and then batches until a tick adds no record', async () => {
    const sockets = spyOnSockets();
    const tap = await openListener();
    const dialer = openDialer(tap);
    let now = 1e6;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
    onTestFinished(() => clock.mockRestore());
    await tap.listener.request('sync');
    const write = vi.spyOn(sockets[0], 'write');
    /** Sends one letter per tick, and returns the total number of frames written. */
    async function sendLetters(letters) {
      for (const letter of letters) {
        dialer.send(['text', 0, 0, letter]);
        await nextTick();
      }
      return write.mock.calls.length;
    }
    now += 1;
    for (let frameCount = 1; frameCount <= 16; frameCount++) expect(await sendLetters('.')).toBe(frameCount);
    expect(await sendLetters('abc')).toBe(16);
    await nextTick();
    expect(await sendLetters('de')).toBe(17);
    now += 1;
    expect(await sendLetters('f')).toBe(18);
    await tap.listener.request('sync');
    expect(tap.received.records.map(({ record }) => record[3])).toEqual([...'.'.repeat(16), 'abc', 'def']);
  });

  it('delivers each record once and runs each request once across 50 disconnections', async () => {
    const sockets = spyOnSockets();
    const tap = await openListener();
    let callCount = 0;
    const dialer = openDialer(tap, { handlers: { ready: () => ++callCount } });
    const replies = [];
    let seq = 0;
    for (const tickCount of await fc.sample(fc.nat(12), { seed: 3, numRuns: 50 })) {
      await tap.listener.request('sync');
      replies.push(tap.listener.request('ready'));
      for (let tick = 0; tick < tickCount; tick++) {
        dialer.send(createEventRecord(seq++, 'x'.repeat(3000)));
        await nextTick();
      }
      sockets.at(-1).destroy();
    }
    await tap.listener.request('sync');
    expect(tap.received.records.map(({ record }) => record[2].seq)).toEqual([...Array(seq).keys()]);
    expect(await Promise.all(replies)).toEqual(replies.map((_, index) => index + 1));
    expect(tap.received.ups).toBeGreaterThan(40);
  });

  it('stops after ten failed connection attempts', async () => {
    const tap = await openListener();
    tap.listener.close();
    const sockets = spyOnSockets();
    const dialer = openDialer(tap);
    await expect.poll(() => dialer.stopped).toBe(true);
    expect(sockets).toHaveLength(10);
  });

  it('delivers more than its unacknowledged limit, in 4 MB events of CJK text', async () => {
    const tap = await openListener();
    const dialer = openDialer(tap);
    const text = '汉'.repeat(1_400_000);
    for (let seq = 0; seq < 8; seq++) {
      dialer.send(createEventRecord(seq, text));
      await nextTick();
    }
    await tap.listener.request('sync');
    expect(tap.received.records.map(({ record }) => record[2].data === text)).toEqual(Array(8).fill(true));
  });

  it('replaces deltas with a `shed` record above shedAbove', async () => {
    const tap = await openListener();
    const dialer = openDialer(tap, { limits: { shedAbove: 10, failAbove: 10_000 } });
    for (let count = 0; count < 100; count++) dialer.send(['text', 0, 0, 'word']);
    dialer.send(createEventRecord(0));
    await tap.listener.request('sync');
    expect(tap.received.records.map(({ record }) => record)).toEqual([
      ['text', 0, 0, 'wordwordword'],
      ['shed', 0],
      createEventRecord(0),
    ]);
  });

  it('stops and reports the cause above failAbove', async () => {
    const tap = await openListener();
    const dialer = openDialer(tap, { limits: { shedAbove: 10, failAbove: 1000 } });
    await tap.listener.request('sync');
    dialer.send(createEventRecord(0, 'x'.repeat(9_000_000)));
    dialer.flush();
    dialer.send(createEventRecord(1, 'x'.repeat(2000)));
    await expect
      .poll(() => tap.received.downs)
      .toEqual([{ cause: 'the backlog exceeds 1000 characters', final: true }]);
    expect(tap.received.records).toHaveLength(1);
  });

  it('rejects an unknown request, and rejects pending requests when it closes', async () => {
    const tap = await openListener();
    const dialer = openDialer(tap, { handlers: { ready: () => new Promise(() => {}) } });
    const pendingRequest = tap.listener.request('ready');
    await expect(tap.listener.request('toString')).rejects.toThrow('no request named toString');
    dialer.close('closed by the test');
    await expect(pendingRequest).rejects.toThrow('closed by the test');
  });
});
