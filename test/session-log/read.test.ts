import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { loadRecordings } from '../../fixtures/recordings.js';
import { mapHistory } from '../../src/mapper/index.js';
import { readSessionLog } from '../../src/session-log/index.js';
import {
  createEvent,
  createLogStore,
  createUserMessage,
  encodeFrame,
  encodeLines,
  getSeqs,
  omitSourceEventSeqs,
} from './log-store.js';

describe('the recorded logs', () => {
  it.each(loadRecordings())('match the events on dsh’s bus in $version $scenario', async (recording) => {
    for (const sessionId of recording.sessionIds) {
      const rows = recording.bus.filter((row) => row.sessionId === sessionId);
      const busEvents = rows.flatMap((row) => row.event ?? []);
      const { header, events, gaps } = await readSessionLog({ dshHome: recording.dshHome, sessionId });
      expect(gaps).toEqual([]);
      expect(header).toMatchObject(rows[0].header);
      expect(busEvents.map(({ seq }) => omitSourceEventSeqs(events[seq]))).toEqual(
        busEvents.map(omitSourceEventSeqs),
      );
    }
  });

  it.each(loadRecordings())(
    'produce the same history with `chunks: false` in $version $scenario',
    async ({ dshHome, sessionIds }) => {
      async function readHistory(chunks) {
        const { events, gaps } = await readSessionLog({ dshHome, sessionId: sessionIds[0] }, { chunks });
        const options = { cwd: '/project', idPrefix: 'h', onUnreadable: () => expect.unreachable() };
        return {
          gaps,
          history: mapHistory(
            events.map((row) => [row]),
            options,
          ),
        };
      }
      expect(await readHistory(false)).toEqual(await readHistory(true));
    },
  );
});

describe('formats', () => {
  const names = ['session', 'session.v1', 'session.v2', 'session.v3', 'session.v4'];
  const cases = names.flatMap((stem, version) => [
    { version, name: `${stem}.jsonl`, encode: encodeLines },
    { version, name: `${stem}.jsonl.zstd`, encode: encodeFrame },
  ]);

  it.each(cases)('reads $name', async ({ version, name, encode }) => {
    const log = createLogStore().createLog({ name, version });
    const events = [createUserMessage(0, 'a\u2028b 你好 \ud83d'), createEvent(1)];
    log.write(encode(log.header), encode(...events));
    const header = { id: 's', version, createdAt: 7, cwd: '/project' };
    expect(await log.read()).toEqual({ header, events, gaps: [] });
  });

  it('selects the highest format version in a directory', async () => {
    const store = createLogStore();
    for (const version of [2, 10, 4]) {
      const log = store.createLog({ name: `session.v${version}.jsonl.zstd`, version });
      log.write(encodeFrame(log.header));
    }
    store.createLog({ name: 'session.v11.jsonl.zstd.tmp' }).write('x');
    expect((await store.createLog().read()).header.version).toBe(10);
  });

  it('unpacks a packed row into one event per delta', async () => {
    const log = createLogStore().createLog();
    const stepFields = { turn: 1, step: 2 };
    const createPackedRow = (type, seq0, data) => ({
      type,
      seq0,
      time0: 50,
      data: { ...stepFields, index: 3, ...data },
    });
    log.write(
      encodeFrame(log.header),
      encodeFrame(
        createPackedRow('text-chunks', 0, { dt: [5, -1], texts: ['a', 'b', 'c'] }),
        createPackedRow('reasoning-chunks', 3, { dt: [], texts: ['r'] }),
        createPackedRow('tool-call-chunks', 4, { dt: [], id: 'c', name: 'bash', args: ['{'] }),
        createPackedRow('tool-call-chunks', 5, { dt: [], id: 'c', args: ['}'] }),
      ),
    );
    const expected = [
      [50, { type: 'text-delta', text: 'a' }],
      [55, { type: 'text-delta', text: 'b' }],
      [54, { type: 'text-delta', text: 'c' }],
      [50, { type: 'reasoning-delta', text: 'r' }],
      [50, { type: 'tool-call-delta', id: 'c', name: 'bash', argumentsDelta: '{' }],
      [50, { type: 'tool-call-delta', id: 'c', argumentsDelta: '}' }],
    ];
    const { events, gaps } = await readSessionLog(log.address, { chunks: false });
    expect(events).toEqual([]);
    expect(gaps).toEqual([]);
    expect((await log.read()).events).toStrictEqual(
      expected.map(([time, chunk], seq) => ({
        type: 'assistant/chunk',
        seq,
        time,
        data: { ...stepFields, chunk: { ...chunk, index: 3 } },
      })),
    );
  });

  it.each([
    ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
    ['a BOM', (text) => `\ufeff${text}`],
    ['blank lines', (text) => `\n${text.replaceAll('\n', '\n \t\r\n\n')}`],
    ['no trailing newline', (text) => text.trimEnd()],
  ])('reads an uncompressed log with %s', async (_, transformText) => {
    const log = createLogStore().createLog({ name: 'session.jsonl' });
    const events = [createUserMessage(0, 'hi'), createEvent(1)];
    log.write(transformText(encodeLines(log.header, ...events)));
    expect(await log.read()).toMatchObject({ header: { createdAt: 7 }, events, gaps: [] });
  });

  it.each(cases.slice(0, 2))('reads 150,000 rows and one of 4 MB from $name', async ({ name, encode }) => {
    const log = createLogStore().createLog({ name });
    const largeMessage = createUserMessage(150_000, '字'.repeat(1_400_000));
    const rows = Array.from({ length: 150_000 }, (_, seq) => Buffer.from(encode(createEvent(seq))));
    log.write(encode(log.header), Buffer.concat(rows), encode(largeMessage));
    const { events, gaps } = await log.read();
    expect(events.length).toBe(150_001);
    expect(events.at(-1)).toEqual(largeMessage);
    expect(gaps).toEqual([]);
  });
});

describe('finding a log', () => {
  it('returns undefined for a session without a log', async () => {
    const log = createLogStore().createLog();
    expect(await log.read()).toBeUndefined();
    mkdirSync(log.directory, { recursive: true });
    expect(await log.read()).toBeUndefined();
    for (const sessionId of ['', 'x'.repeat(5000), '\0']) {
      expect(await readSessionLog({ ...log.address, sessionId })).toBeUndefined();
    }
  });

  it('searches all projects if cwd is undefined, and never returns the log of another cwd', async () => {
    const log = createLogStore().createLog({ sessionId: 'a/b 项', cwd: '/a/b' });
    log.write(encodeFrame(log.header, createEvent(0)));
    expect(getSeqs((await readSessionLog({ ...log.address, cwd: undefined })).events)).toEqual([0]);
    expect(await readSessionLog({ ...log.address, cwd: '/a-b' })).toBeUndefined();
  });

  it('finds a session that was opened through a symlink by the real path', async () => {
    const store = createLogStore();
    const log = store.createLog({ cwd: join(store.home, 'link') });
    symlinkSync(store.project, log.address.cwd, 'junction');
    log.write(encodeFrame(log.header, createEvent(0)));
    expect(getSeqs((await readSessionLog({ ...log.address, cwd: store.project })).events)).toEqual([0]);
  });
});
