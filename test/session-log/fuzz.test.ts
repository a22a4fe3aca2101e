import { appendFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { MAGIC } from '../../src/session-log/frames.js';
import { listSessionLogs } from '../../src/session-log/index.js';
import { findLogInDirectory } from '../../src/session-log/locate.js';
import { LogReader } from '../../src/session-log/reader.js';
import {
  createEvent,
  createLogStore,
  encodeFrame,
  encodeLines,
  getSeqs,
  loadRecordedLog,
} from './log-store.js';

const fuzzOptions = { seed: 20_260_102, numRuns: Number(process.env.HNX_FUZZ_RUNS ?? 500) };

// Bounds memory use for logs of a few KB. The test's timeout detects a hang.
const MAX_GROWTH_BYTES = 300 * 1024 * 1024;

const insertion = fc.oneof(fc.uint8Array({ maxLength: 40 }), fc.constant(MAGIC));
const edit = fc.record({ offset: fc.nat(), deleteCount: fc.oneof(fc.nat(2), fc.nat(600)), insertion });
const edits = fc.array(edit, { minLength: 1, maxLength: 4 });

function applyEdits(original, changes) {
  return changes.reduce((bytes, { offset, deleteCount, insertion }) => {
    const start = offset % (bytes.length + 1);
    return Buffer.concat([bytes.subarray(0, start), insertion, bytes.subarray(start + deleteCount)]);
  }, original);
}

/** Reads `log`, asserts the invariants that apply to any input, and returns the result. */
async function readAndCheckInvariants(log) {
  const initialRss = process.memoryUsage.rss();
  const sessionLog = await log.read();
  await listSessionLogs({ dshHome: log.address.dshHome });
  expect(process.memoryUsage.rss() - initialRss).toBeLessThan(MAX_GROWTH_BYTES);
  const seqNumbers = getSeqs(sessionLog?.events ?? []);
  expect(seqNumbers).toEqual([...new Set(seqNumbers)].sort((a, b) => a - b));
  for (const gap of sessionLog?.gaps ?? []) expect(gap.startsWith(`${log.path} has `)).toBe(true);
  if (seqNumbers.some((seq, index) => seq !== index)) expect(sessionLog.gaps).not.toEqual([]);
  return sessionLog;
}

describe('the reader under fuzzing', () => {
  it.each(['rc8', '0.2'])(
    'yields every unmodified frame of a %s log and no spurious events',
    async (version) => {
      const { frames, events } = await loadRecordedLog(version);
      const log = createLogStore().createLog();
      const cumulativeEventCounts = [];
      for (const index of frames.keys()) {
        log.write(...frames.slice(0, index + 1));
        cumulativeEventCounts.push((await log.read()).events.length);
      }
      const getFrameEvents = (index) =>
        events.slice(cumulativeEventCounts[index - 1] ?? 0, cumulativeEventCounts[index]);
      const checkIntactFrames = async (changes) => {
        const bytes = applyEdits(Buffer.concat(frames), changes);
        log.write(bytes);
        const sessionLog = await readAndCheckInvariants(log);
        expect(sessionLog.events).toEqual(getSeqs(sessionLog.events).map((seq) => events[seq]));
        const intactEvents = frames.flatMap((frameBytes, index) =>
          bytes.includes(frameBytes) ? getFrameEvents(index) : [],
        );
        expect(getSeqs(sessionLog.events)).toEqual(expect.arrayContaining(getSeqs(intactEvents)));
      };
      await fc.assert(fc.asyncProperty(edits, checkIntactFrames), fuzzOptions);
    },
  );

  it('reports every missing event of an uncompressed log', async () => {
    const { events } = await loadRecordedLog('0.1.5');
    const log = createLogStore().createLog({ name: 'session.jsonl' });
    const original = Buffer.from(encodeLines(log.header, ...events));
    const checkLog = async (changes) => {
      log.write(applyEdits(original, changes));
      await readAndCheckInvariants(log);
    };
    await fc.assert(fc.asyncProperty(edits, checkLog), fuzzOptions);
  });

  it('accepts rows of any shape', async () => {
    const log = createLogStore().createLog();
    const anyValue = fc.oneof(
      fc.nat(5),
      fc.array(fc.oneof(fc.nat(), fc.string()), { maxLength: 2 }),
      fc.jsonValue(),
    );
    const type = fc.constantFrom(
      'session',
      'text-chunks',
      'tool-call-chunks',
      'user/message',
      'session/title',
    );
    const source = fc.oneof(fc.constant({ kind: 'user' }), anyValue);
    const data = fc.oneof(
      anyValue,
      fc.record({
        dt: anyValue,
        texts: anyValue,
        args: anyValue,
        title: anyValue,
        content: anyValue,
        source,
      }),
    );
    const row = fc.oneof(
      anyValue,
      fc.record({ type, seq: anyValue, seq0: anyValue, time: anyValue, time0: anyValue, data }),
    );
    const checkLog = async (rows) => {
      log.write(encodeFrame(log.header, createEvent(0)), encodeFrame(...rows));
      expect((await readAndCheckInvariants(log)).events[0]).toEqual(createEvent(0));
    };
    await fc.assert(fc.asyncProperty(fc.array(row, { minLength: 1 }), checkLog), fuzzOptions);
  });

  it('reads the same events from a growing log, for any write boundaries', async () => {
    const { frames, events } = await loadRecordedLog('rc8');
    const bytes = Buffer.concat(frames);
    const log = createLogStore().createLog();
    const checkIncrementalRead = async (splitOffsets) => {
      log.write();
      const received = [];
      const sink = {
        onHeader() {},
        onEvents: (batch) => received.push(...batch),
        onGap: (gap) => received.push(gap),
      };
      const reader = new LogReader('s', findLogInDirectory(log.directory), sink);
      let start = 0;
      for (const end of [...splitOffsets.sort((a, b) => a - b), bytes.length]) {
        appendFileSync(log.path, bytes.subarray(start, end));
        start = end;
        await reader.readNewEvents();
      }
      expect(received).toEqual(events);
    };
    await fc.assert(fc.asyncProperty(fc.array(fc.nat(bytes.length)), checkIncrementalRead), fuzzOptions);
  });
});
