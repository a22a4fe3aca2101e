/** Splits the bytes of a compressed or plain log into segments of complete lines and corrupt segments. */
import { type Frame, MAGIC, parseFrame } from './frames.js';
import { formatMib, MAX_UNIT_BYTES, type ReadBudget } from './limits.js';
import { decodeUtf8, NEWLINE, parseRow } from './rows.js';
import { decompressFrames, decompressFramesAsync } from './zstd.js';

/** Segments are contiguous. Bytes after the last segment belong to an incomplete write. */
export type LogSegment =
  { kind: 'text'; text: Buffer; end: number } | { kind: 'corrupt'; cause: string; end: number };

// Frames are decompressed in batches, because the decoder's per-call overhead exceeds the cost of a small frame.
const BATCH_BYTES = 128 * 1024;
// Bounds the output of one batch. A compressed block counts as 128 KiB, so this is about 128 small frames.
const BATCH_CAPACITY = 16 * 1024 * 1024;
// A larger log is decompressed batch by batch, to bound the memory.
const MAX_ASYNC_BYTES = 2 * 1024 * 1024;

type WholeFrame = Extract<Frame, { kind: 'whole' }>;

function extendFrameBatch(bytes: Buffer, start: number, firstFrame: WholeFrame): WholeFrame {
  let { end, capacity } = firstFrame;
  while (end - start < BATCH_BYTES) {
    const nextFrame = parseFrame(bytes, end);
    if (nextFrame.kind !== 'whole' || capacity + nextFrame.capacity > BATCH_CAPACITY) break;
    end = nextFrame.end;
    capacity += nextFrame.capacity;
  }
  return { kind: 'whole', end, capacity };
}

function describeInvalidFrame(frame: Frame): string {
  if (frame.kind === 'invalid') return 'bytes that are not a zstd frame';
  if (frame.kind === 'truncated') return 'a truncated zstd frame';
  return frame.capacity > MAX_UNIT_BYTES
    ? `a zstd frame that is corrupt or exceeds the size limit of ${formatMib(MAX_UNIT_BYTES)}`
    : 'a corrupt zstd frame';
}

function* readCompressedSegments(bytes: Buffer, budget: ReadBudget): Generator<LogSegment> {
  /** `truncatedFrameOffset` is the start of an incomplete last frame, unless a valid frame follows it. */
  let corruptRange: { start: number; cause: string; truncatedFrameOffset?: number } | undefined;
  let unbatchedEndOffset = 0;
  let offset = 0;
  while (offset !== -1 && offset < bytes.length) {
    const frame = parseFrame(bytes, offset);
    if (frame.kind === 'whole') {
      const batch = offset < unbatchedEndOffset ? frame : extendFrameBatch(bytes, offset, frame);
      const capacity = Math.min(batch.capacity, MAX_UNIT_BYTES);
      const text = decompressFrames(bytes.subarray(offset, batch.end), capacity);
      // Corrupt bytes can parse as a frame without a checksum that overlaps valid frames.
      // A valid frame ends with a newline, or at the start of the next frame.
      if (text && (text.at(-1) === NEWLINE || parseFrame(bytes, batch.end).kind !== 'invalid')) {
        if (corruptRange) yield { kind: 'corrupt', cause: corruptRange.cause, end: offset };
        corruptRange = undefined;
        budget.consumeBytes(text.length);
        yield { kind: 'text', text, end: batch.end };
        offset = batch.end;
        continue;
      }
      if (batch.end > frame.end) {
        unbatchedEndOffset = batch.end;
        continue;
      }
      budget.consumeBytes(Math.max(capacity, frame.end - offset));
    }
    budget.recordParseError();
    corruptRange ??= { start: offset, cause: describeInvalidFrame(frame) };
    if (frame.kind === 'truncated') corruptRange.truncatedFrameOffset ??= offset;
    // The length of an invalid frame is unreliable. Magic bytes inside a block fail to parse in a later iteration.
    offset = bytes.indexOf(MAGIC, offset + 1);
  }
  const end = corruptRange?.truncatedFrameOffset ?? bytes.length;
  if (corruptRange && end > corruptRange.start) yield { kind: 'corrupt', cause: corruptRange.cause, end };
}

function* readPlainSegments(bytes: Buffer, budget: ReadBudget): Generator<LogSegment> {
  for (let offset = 0; offset < bytes.length;) {
    const newline = bytes.indexOf(NEWLINE, offset);
    const lineEnd = newline === -1 ? bytes.length : newline + 1;
    const end = Math.max(
      lineEnd,
      offset + bytes.subarray(offset, offset + BATCH_BYTES).lastIndexOf(NEWLINE) + 1,
    );
    const text = bytes.subarray(offset, end);
    if (text.length > MAX_UNIT_BYTES) {
      yield {
        kind: 'corrupt',
        cause: `a line that exceeds the size limit of ${formatMib(MAX_UNIT_BYTES)}`,
        end,
      };
    } else {
      // No proper prefix of a JSON object is valid JSON, so a last line that parses lacks only its newline.
      if (newline === -1 && !parseRow(decodeUtf8(text))) return;
      budget.consumeBytes(text.length);
      yield { kind: 'text', text, end };
    }
    offset = end;
  }
}

/** `bytes` must start at a frame or line boundary. Throws a `LimitError` if `budget` is exceeded. */
export function readSegments(bytes: Buffer, compressed: boolean, budget: ReadBudget): Generator<LogSegment> {
  return compressed ? readCompressedSegments(bytes, budget) : readPlainSegments(bytes, budget);
}

function hasOnlyWholeFrames(bytes: Buffer): boolean {
  for (let offset = 0; offset < bytes.length;) {
    const frame = parseFrame(bytes, offset);
    if (frame.kind !== 'whole') return false;
    offset = frame.end;
  }
  return true;
}

/** Like `readSegments`, but decompresses a small, intact log in the thread pool, while the caller parses another. */
export async function readSegmentsAsync(
  bytes: Buffer,
  compressed: boolean,
  budget: ReadBudget,
): Promise<Iterable<LogSegment>> {
  const text =
    compressed && bytes.length <= MAX_ASYNC_BYTES && hasOnlyWholeFrames(bytes)
      ? await decompressFramesAsync(bytes, BATCH_CAPACITY)
      : undefined;
  return text ? [{ kind: 'text', text, end: bytes.length }] : readSegments(bytes, compressed, budget);
}
