import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { loadRecording, splitFrames } from '../../fixtures/recordings.js';
import { readFileFromOffset } from '../../src/session-log/file.js';
import { MAGIC } from '../../src/session-log/frames.js';
import { readSessionLog, tailSessionLog } from '../../src/session-log/index.js';
import {
  findLog,
  getProjectDirectoryName,
  getSessionDirectories,
  getSessionDirectoryName,
} from '../../src/session-log/locate.js';

const BLOCK_BYTES = 128 * 1024;

function encodeBlockHeader(type, size, isLast) {
  const bytes = Buffer.alloc(3);
  bytes.writeUIntLE((size << 3) | (type << 1) | Number(isLast), 0, 3);
  return bytes;
}

// No checksum and a 2 MiB window. The recordings supply compressed blocks.
const encodeBlocks = (blocks) => Buffer.concat([MAGIC, Buffer.from([0, 0x58]), ...blocks]);

/** Encodes `content` as a zstd frame of uncompressed blocks. */
export function encodeRawFrame(content) {
  const bytes = Buffer.from(content);
  const blocks = [];
  for (let offset = 0; offset < bytes.length; offset += BLOCK_BYTES) {
    const part = bytes.subarray(offset, offset + BLOCK_BYTES);
    blocks.push(encodeBlockHeader(0, part.length, offset + BLOCK_BYTES >= bytes.length), part);
  }
  return encodeBlocks(blocks);
}

/** Creates a small zstd frame that decompresses to `mib` MiB of `character`. */
export function createOversizedFrame(mib, character) {
  const count = mib * 8;
  const encodeBlock = (_, i) => [encodeBlockHeader(1, BLOCK_BYTES, i === count - 1), Buffer.from(character)];
  return encodeBlocks(Array.from({ length: count }, encodeBlock).flat());
}

export const encodeLines = (...rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');
export const encodeFrame = (...rows) => encodeRawFrame(encodeLines(...rows));
export const createEvent = (seq, type = 'step/start', data = {}) => ({ type, seq, time: 1000 + seq, data });
export const getSeqs = (events) => events.map(({ seq }) => seq);

export const createUserMessage = (seq, text, kind = 'user') =>
  createEvent(seq, 'user/message', { source: { kind }, content: [{ type: 'text', text }] });

/** Creates a temporary dsh home. The file of a `createLog()` result does not exist until `write` is called. */
export function createLogStore() {
  const home = createHome();
  onTestFinished(home.remove);

  function createLog({ sessionId = 's', cwd = '/project', name = 'session.jsonl.zstd', ...fields } = {}) {
    const address = { dshHome: home.dshHome, sessionId, cwd };
    const directory = join(
      home.dshHome,
      'sessions',
      getProjectDirectoryName(cwd),
      getSessionDirectoryName(sessionId),
    );
    const path = join(directory, name);
    const header = { type: 'session', version: 0, id: sessionId, createdAt: 7, cwd, ...fields };
    const write = (...parts) => {
      mkdirSync(directory, { recursive: true });
      writeFileSync(path, Buffer.concat(parts.map((part) => Buffer.from(part))));
    };
    return { address, directory, path, header, write, read: () => readSessionLog(address) };
  }

  return { ...home, createLog };
}

/** Tails a session's log until the test ends, and records what the sink receives. */
export function tailLog(address) {
  const received = { headers: [], events: [], gaps: [] };
  const tail = tailSessionLog(address, {
    onHeader: (header) => received.headers.push(header),
    onEvents: (events) => received.events.push(...events),
    onGap: (message) => received.gaps.push(message),
  });
  onTestFinished(() => tail.close());
  return { ...received, close: () => tail.close() };
}

/** Returns the frames and the parsed content of a recorded log, which has compressed blocks and checksums. */
export async function loadRecordedLog(version) {
  const { dshHome, sessionIds } = loadRecording(version, 'tools');
  const address = { dshHome, sessionId: sessionIds[0] };
  const frames = splitFrames(readFileFromOffset(findLog(getSessionDirectories(address)).path, 0));
  return { frames, ...(await readSessionLog(address)) };
}

/** Formats 3 and later store `sourceEventSeqs` as ranges, which the reader does not expand. */
export const omitSourceEventSeqs = ({ sourceEventSeqs: _ranges, ...rest }) => rest;
