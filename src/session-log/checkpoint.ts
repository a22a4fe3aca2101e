/**
 * Summarizes a log from its first and last frames. The title can be in any frame, but dsh 0.2 and later also store it
 * in a checkpoint, with the `seq` of the last event that the checkpoint covers. A log without a current checkpoint must
 * be read in full.
 */

import { fstatSync, readSync } from 'node:fs';
import { sep } from 'node:path';
import { withFile } from '../os/files.js';
import { tryOrUndefined } from '../os/try.js';
import { READ_FLAGS } from './file.js';
import { MAGIC, parseFrame } from './frames.js';
import { MAX_UNIT_BYTES, ReadBudget } from './limits.js';
import type { LogFile } from './locate.js';
import { decodeUtf8, NEWLINE, parseRow } from './rows.js';
import { hasLastTurnFailed, type LogSummary, parseHeader } from './summary.js';
import { decompressFrames } from './zstd.js';

export interface SizedLog {
  file: LogFile;
  size: number;
  mtimeMs: number;
}

interface Checkpoint {
  log: SizedLog;
  version: number;
  createdAt: number;
  seq: number;
  title: string;
}

// `JSON.parse` of each checkpoint would take a fifth of the listing time. The row order depends on dsh's plugins.
const IDENTITY = /"formatVersion":\s*(\d+),\s*"createdAt":\s*(\d+)/;
const TITLE_ROW = /"title":\s*\{\s*"ver":\s*1,\s*"seq":\s*(\d+),\s*"val":\s*("(?:[^"\\]|\\.)*")/;
/** Matches if the user has sent a message. */
const FIRST_INPUT = /"titleInput":[^}]*?"first":\s*\{/;
/** From dsh 0.4 on the system prompt precedes the title. The first size covers the default prompt. */
const CHECKPOINT_READ_SIZES = [8 * 1024, 256 * 1024];
const HEADER_FRAME_BYTES = 2048;
const NEXT_HEADER = Buffer.from('\n{"type":"session",');
/** The first size almost always includes the last `turn/end` event. */
const TAIL_READ_SIZES = [
  { byteCount: 4096, frameCount: 1 },
  { byteCount: 256 * 1024, frameCount: 16 },
];

function readRange(fd: number, start: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, readSync(fd, buffer, 0, length, start));
}

const tryReadFile = <T>(path: string, read: (fd: number) => T): T | undefined =>
  tryOrUndefined(() => withFile(path, READ_FLAGS, read));

function parseCheckpoint(text: string): Omit<Checkpoint, 'log'> | undefined {
  const [, version, createdAt] = IDENTITY.exec(text) ?? [];
  const [, seq, title] = TITLE_ROW.exec(text) ?? [];
  if (!version || !title || !FIRST_INPUT.test(text)) return undefined;
  return {
    version: Number(version),
    createdAt: Number(createdAt),
    seq: Number(seq),
    title: JSON.parse(title),
  };
}

function readCheckpoint(directory: string, log: SizedLog): Checkpoint | undefined {
  return tryReadFile(`${directory}${sep}${log.file.path.split(sep).at(-2)}.json`, (fd) => {
    // dsh writes the log before the checkpoint. A later modification of the log may have corrupted it.
    if (log.mtimeMs > fstatSync(fd).mtimeMs) return undefined;
    for (const size of CHECKPOINT_READ_SIZES) {
      const bytes = readRange(fd, 0, size);
      const fields = parseCheckpoint(bytes.toString());
      if (fields) return { log, ...fields };
      if (bytes.length < size) break;
    }
    return undefined;
  });
}

/** Returns the last `maxFrameCount` frames of `bytes`. Magic bytes inside a block fail the check of `frame.end`. */
function sliceLastFrames(bytes: Buffer, maxFrameCount: number): Buffer {
  let start = bytes.length;
  for (let offset = start, frameCount = 0; frameCount < maxFrameCount && offset > 0;) {
    offset = bytes.lastIndexOf(MAGIC, offset - 1);
    const frame = offset === -1 ? undefined : parseFrame(bytes, offset);
    if (frame?.kind !== 'whole' || frame.end !== start) continue;
    start = offset;
    frameCount++;
  }
  return bytes.subarray(start);
}

/** Reads the log's header frame and its last frames. */
function readHeaderAndTail(
  { file, size }: SizedLog,
  { byteCount, frameCount }: (typeof TAIL_READ_SIZES)[number],
): Buffer | undefined {
  return tryReadFile(file.path, (fd) => {
    const firstBytes = readRange(fd, 0, HEADER_FRAME_BYTES);
    const headerFrame = parseFrame(firstBytes, 0);
    if (headerFrame.kind !== 'whole') return undefined;
    const headerBytes = firstBytes.subarray(0, headerFrame.end);
    const start = Math.max(headerFrame.end, size - byteCount);
    return Buffer.concat([headerBytes, sliceLastFrames(readRange(fd, start, size - start), frameCount)]);
  });
}

/**
 * Decompresses all `excerpts` in one call, because the decoder's per-call overhead exceeds the cost of a few frames.
 */
function decompressBatch(excerpts: Buffer[]): (Buffer | undefined)[] {
  const text = decompressFrames(Buffer.concat(excerpts), MAX_UNIT_BYTES) ?? Buffer.alloc(0);
  const texts: Buffer[] = [];
  for (let start = 0; start < text.length;) {
    const end = text.indexOf(NEXT_HEADER, start) + 1 || text.length;
    texts.push(text.subarray(start, end));
    start = end;
  }
  return texts.length === excerpts.length
    ? texts
    : excerpts.map((excerpt) => decompressFrames(excerpt, MAX_UNIT_BYTES));
}

/** Returns undefined unless the checkpoint covers this entire log and `text` has the last turn's start or end. */
function createSummary({ title, seq, ...identity }: Checkpoint, text: Buffer): LogSummary | undefined {
  const header = parseHeader(text);
  if (!header?.cwd || header.origin === 'subagent') return undefined;
  const { id: sessionId, cwd, createdAt, version } = header;
  if (createdAt !== identity.createdAt || version !== identity.version) return undefined;
  const lastRow = parseRow(decodeUtf8(text.subarray(text.lastIndexOf(NEWLINE, -2) + 1)));
  if (lastRow?.seq !== seq) return undefined;
  const failed = hasLastTurnFailed(text, new ReadBudget());
  return failed === undefined ? undefined : { kind: 'listed', sessionId, cwd, createdAt, title, failed };
}

export function summarizeFromCheckpoints(
  dshHome: string,
  logs: SizedLog[],
): Map<SizedLog, LogSummary | undefined> {
  const directory = [dshHome, 'storages', 'session_projcache', 'sessions'].join(sep);
  const summaries = new Map<SizedLog, LogSummary | undefined>(logs.map((log) => [log, undefined]));
  const checkpoints = logs.flatMap((log) => readCheckpoint(directory, log) ?? []);
  for (const tailSize of TAIL_READ_SIZES) {
    const candidates = checkpoints.flatMap((checkpoint) => {
      const excerpt = !summaries.get(checkpoint.log) && readHeaderAndTail(checkpoint.log, tailSize);
      return excerpt ? { checkpoint, excerpt } : [];
    });
    if (candidates.length === 0) break;
    const texts = decompressBatch(candidates.map(({ excerpt }) => excerpt));
    for (const [index, { checkpoint }] of candidates.entries()) {
      const text = texts[index];
      summaries.set(checkpoint.log, text && tryOrUndefined(() => createSummary(checkpoint, text)));
    }
  }
  return summaries;
}
