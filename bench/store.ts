/** Writes session logs as dsh rc.8 does: a zstd frame for each batch, with runs of deltas packed into one row. */
import { randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { constants, zstdCompressSync } from 'node:zlib';
import type { Home } from '../fixtures/home.js';
import { getProjectDirectoryName } from '../src/session-log/locate.js';
import { type BusEvent, EventFactory } from './events.js';

// dsh flushes every 200 ms, in which a model produces about this many events.
const EVENTS_PER_FRAME = 12;
export const FRAMES_PER_TURN = 20;
const TOKENS_PER_TURN = EVENTS_PER_FRAME * FRAMES_PER_TURN - 11;
// The system prompt and the tool schemas, which each log holds once, are 31 KB.
const HEADER_TOKENS = 8000;
const MIN_PACKED_DELTAS = 3;

export interface StoredSession {
  sessionId: string;
  title: string;
  replies: string[];
}

export function encodeFrame(rows: object[]): Buffer {
  const text = rows.map((row) => `${JSON.stringify(row)}\n`).join('');
  return zstdCompressSync(text, { params: { [constants.ZSTD_c_checksumFlag]: 1 } });
}

function packDeltas(events: BusEvent[]): object[] {
  const deltaEvents = events.filter(({ data }) => data.chunk?.type === 'text-delta');
  const [first] = deltaEvents;
  if (!first || deltaEvents.length < MIN_PACKED_DELTAS) return events;
  const texts = deltaEvents.map(({ data }) => data.chunk.text);
  const dt = texts.slice(1).map((text) => 12 + text.length);
  const data = { turn: first.data.turn, step: 1, index: 0, dt, texts };
  const row = { type: 'text-chunks', seq0: first.seq, time0: first.time, data };
  return (events as object[]).toSpliced(events.indexOf(first), deltaEvents.length, row);
}

/** Returns the checkpoint that dsh 0.2 stores with a log. The rows that listing ignores have a realistic size. */
function createCheckpoint(title: string, seq: number, createdAt: number): string {
  const createRow = (val: unknown): object => ({ ver: 1, seq, val });
  const fillerRows = Array.from({ length: 17 }, (_, index) => [
    `row${index}`,
    createRow({ turn: 1, step: 1, tokens: 830, mode: 'workspace-write' }),
  ]);
  const rows = {
    title: createRow(title),
    titleInput: createRow({ first: { seq: 1, text: title } }),
    ...Object.fromEntries(fillerRows),
  };
  return JSON.stringify({ version: 7, record: { identity: { formatVersion: 0, createdAt }, rows } }, null, 2);
}

/** Returns a function that stores one more session of `turns` turns. */
export function createSessionWriter(
  { dshHome, project: cwd }: Home,
  tokens: string[],
  hasCheckpoints = false,
): (turns: number) => StoredSession {
  let tokenIndex = 0;
  const takeTokens = (count: number): string[] =>
    Array.from({ length: count }, () => tokens[tokenIndex++ % tokens.length] as string);
  const header = { config: { model: 'deepseek-v4-flash' }, system: takeTokens(HEADER_TOKENS).join('') };

  return (turns) => {
    const id = randomUUID();
    const createdAt = Date.now();
    let seq = 0;
    const script = new EventFactory();
    const stored: StoredSession = { sessionId: id, title: `Session ${id}`, replies: [] };
    const frames = [encodeFrame([{ type: 'session', version: 0, id, createdAt, cwd, delegationDepth: 0 }])];
    const createInitialEvents = (): BusEvent[] => [
      script.createEvent('session/title', { title: stored.title, source: { kind: 'fallback' } }),
      script.createEvent('request/header', { header }),
    ];
    for (let turn = 0; turn < turns; turn++) {
      const reply = takeTokens(TOKENS_PER_TURN);
      const events = script.createTurn(takeTokens(20).join(''), () => [
        ...(turn ? [] : createInitialEvents()),
        ...script.createReply(reply),
      ]);
      seq = events.at(-1)?.seq ?? seq;
      stored.replies.push(reply.join(''));
      if (turn === 0) frames.push(encodeFrame(events.splice(0, 6)));
      while (events.length > 0) frames.push(encodeFrame(packDeltas(events.splice(0, EVENTS_PER_FRAME))));
    }
    const directory = join(dshHome, 'sessions', getProjectDirectoryName(cwd), id);
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, 'session.jsonl.zstd'), Buffer.concat(frames));
    if (hasCheckpoints) {
      const checkpointDirectory = join(dshHome, 'storages', 'session_projcache', 'sessions');
      mkdirSync(checkpointDirectory, { recursive: true });
      writeFileSync(join(checkpointDirectory, `${id}.json`), createCheckpoint(stored.title, seq, createdAt));
    }
    return stored;
  };
}
