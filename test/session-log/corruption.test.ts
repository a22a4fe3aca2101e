import { truncateSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { MAGIC } from '../../src/session-log/frames.js';
import { MAX_LOG_BYTES, MAX_UNIT_BYTES } from '../../src/session-log/limits.js';
import {
  createEvent,
  createLogStore,
  createOversizedFrame,
  createUserMessage,
  encodeFrame,
  encodeLines,
  encodeRawFrame,
  getSeqs,
  loadRecordedLog,
} from './log-store.js';

/** Reads a log that consists of a header, event 0, `insertedBytes` and event 2. */
async function readWithInsertedBytes(insertedBytes, name = 'session.jsonl.zstd') {
  const log = createLogStore().createLog({ name });
  const encode = name.endsWith('zstd') ? encodeFrame : encodeLines;
  log.write(encode(log.header), encode(createEvent(0)), insertedBytes, encode(createEvent(2)));
  const { events, gaps } = await log.read();
  for (const gap of gaps) expect(gap).toContain(log.path);
  return { seqs: getSeqs(events), gaps };
}

const createSingleGapResult = (expectedSeqs, cause) => ({
  seqs: expectedSeqs,
  gaps: [expect.stringContaining(cause)],
});

describe('a corrupt log', () => {
  it('is not split at magic bytes inside a block', async () => {
    const [before, after] = encodeLines(createUserMessage(1, '@')).split('@');
    const insertedBytes = encodeRawFrame(Buffer.concat([Buffer.from(before), MAGIC, Buffer.from(after)]));
    expect(await readWithInsertedBytes(insertedBytes)).toEqual({ seqs: [0, 1, 2], gaps: [] });
  });

  it('has no gap if its last frame is truncated at any offset', async () => {
    const { frames, events } = await loadRecordedLog('rc8');
    const log = createLogStore().createLog();
    log.write(...frames.slice(0, -1));
    const expectedLog = await log.read();
    expect(expectedLog.events.length).toBeLessThan(events.length);
    for (let length = 1; length < frames.at(-1).length; length++) {
      log.write(...frames.slice(0, -1), frames.at(-1).subarray(0, length));
      expect(await log.read()).toEqual({ ...expectedLog, gaps: [] });
    }
  });

  it('loses only the frame whose checksum fails', async () => {
    const { frames, events } = await loadRecordedLog('0.2');
    const log = createLogStore().createLog();
    const countEventsInFrames = async (count) => {
      log.write(...frames.slice(0, count));
      return (await log.read()).events.length;
    };
    const expectedEvents = [
      ...events.slice(0, await countEventsInFrames(3)),
      ...events.slice(await countEventsInFrames(4)),
    ];
    frames[3][frames[3].length - 1] ^= 1;
    log.write(...frames);
    const offset = Buffer.concat(frames.slice(0, 3)).length;
    const gap = `${log.path} has a corrupt zstd frame at byte ${offset}, so part of the session is missing.`;
    expect(await log.read()).toMatchObject({ events: expectedEvents, gaps: [gap] });
  });

  const malformedPackedRow = { type: 'text-chunks', seq0: 1, time0: 0, data: { dt: [], texts: ['a', 'b'] } };

  it.each([
    ['zeros', Buffer.alloc(100), 'bytes that are not a zstd frame'],
    [
      'a frame whose declared size exceeds the file',
      encodeFrame(createUserMessage(1, 'x'.repeat(999))).subarray(0, 20),
      'truncated',
    ],
    ['a spurious frame that overlaps the next', encodeRawFrame('x'.repeat(20)).subarray(0, 12), 'corrupt'],
    ['rows that are not JSON', encodeRawFrame('{"a\nnull\n'), 'not a JSON object before event 1'],
    ['a row without a seq', encodeFrame({ type: 'x' }), 'not an event'],
    ['a malformed packed row', encodeFrame(malformedPackedRow), 'not an event'],
    ['a missing row', '', 'event 2 where event 1 was expected'],
  ])('is read past %s, with one gap', async (_, insertedBytes, cause) => {
    expect(await readWithInsertedBytes(insertedBytes)).toEqual(createSingleGapResult([0, 2], cause));
  });

  it('yields a duplicate seq once, and reports it', async () => {
    expect(await readWithInsertedBytes(encodeFrame(createEvent(1), createEvent(1)))).toEqual(
      createSingleGapResult([0, 1, 2], 'event 1 where event 2'),
    );
  });

  it('has one gap for each corrupt range', async () => {
    const { gaps } = await readWithInsertedBytes(
      Buffer.concat([Buffer.alloc(9), encodeFrame(createEvent(1)), Buffer.alloc(9)]),
    );
    expect(gaps).toHaveLength(2);
  });

  it('yields its events if the header is missing', async () => {
    const log = createLogStore().createLog({ name: 'session.v3.jsonl.zstd' });
    log.write(encodeFrame(createEvent(0)));
    const gaps = [expect.stringContaining('no header')];
    expect(await log.read()).toEqual({
      header: { id: 's', version: 3, createdAt: 0 },
      events: [createEvent(0)],
      gaps,
    });
  });
});

describe('the limits', () => {
  it('skip a frame of 4 GiB', async () => {
    expect(await readWithInsertedBytes(createOversizedFrame(4096, 'x'))).toEqual(
      createSingleGapResult([0, 2], 'exceeds the size limit of 128 MiB'),
    );
  });

  it('skip a line that exceeds MAX_UNIT_BYTES', async () => {
    const line = Buffer.alloc(MAX_UNIT_BYTES + 2, 'x').fill('\n', MAX_UNIT_BYTES + 1);
    expect(await readWithInsertedBytes(line, 'session.jsonl')).toEqual(
      createSingleGapResult([0, 2], 'a line that exceeds the size limit'),
    );
  });

  it('stop the read when the total size of valid frames exceeds MAX_LOG_BYTES', async () => {
    const oversizedFrames = Buffer.concat(Array(1000).fill(createOversizedFrame(16, '\n')));
    expect(await readWithInsertedBytes(oversizedFrames)).toEqual(
      createSingleGapResult([0], 'exceeds the decompressed size limit of 512 MiB'),
    );
  });

  it('reject a packed row whose deltas would not fit in memory', async () => {
    const data = { dt: Array(4_999_999).fill(0), texts: Array(5_000_000).fill('') };
    const packedFrame = encodeFrame({ type: 'text-chunks', seq0: 1, time0: 0, data });
    expect(await readWithInsertedBytes(packedFrame)).toEqual(
      createSingleGapResult([0], 'exceeds the decompressed size limit of 512 MiB'),
    );
  });

  it.each([
    ['rows', encodeRawFrame('x\n'.repeat(1_000_000))],
    ['frames', Buffer.alloc(4_000_000, MAGIC)],
  ])('stop the read of a million invalid %s', async (_, insertedBytes) => {
    const { gaps } = await readWithInsertedBytes(insertedBytes);
    expect(gaps.at(-1)).toContain('more than 1000 invalid frames or rows');
  });

  it('reject a file that exceeds MAX_LOG_BYTES without reading it', async () => {
    const log = createLogStore().createLog();
    log.write(encodeFrame(log.header));
    truncateSync(log.path, MAX_LOG_BYTES + 1);
    expect((await log.read()).gaps).toEqual([expect.stringContaining('exceeds the size limit of 512 MiB')]);
  });
});
