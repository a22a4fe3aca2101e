import { Packr, RESERVE_START_SPACE, Unpackr } from 'msgpackr/index-no-eval';

export const MAX_FRAME_BYTES = 64 * 1024 * 1024;
const PREFIX_BYTES = 4;

const packer = new Packr({ useRecords: false, variableMapSize: true });
const unpacker = new Unpackr({ useRecords: false, structuredClone: false });

export class FrameError extends Error {
  override name = 'FrameError';
  constructor(
    readonly code: 'FRAME_TOO_LARGE' | 'FRAME_MALFORMED',
    message: string,
  ) {
    super(message);
  }
}

const createSizeError = (size: number, maxFrameBytes: number): FrameError =>
  new FrameError('FRAME_TOO_LARGE', `a frame of ${size} bytes is over the limit of ${maxFrameBytes} bytes`);

const isLosslessString = (text: string): boolean => text.charCodeAt(0) !== 0xfeff && text.isWellFormed();

/** msgpackr replaces lone surrogates, drops a leading BOM, renames `__proto__` and has types that JSON lacks. */
function isLosslessValue(value: unknown): boolean {
  if (typeof value === 'string') return isLosslessString(value);
  if (typeof value === 'number' || typeof value === 'boolean' || value === null) return true;
  if (Array.isArray(value)) return value.every(isLosslessValue);
  if (typeof value !== 'object' || value.constructor !== Object) return false;
  for (const key in value) {
    if (key === '__proto__' || !isLosslessString(key)) return false;
    if (!isLosslessValue((value as Record<string, unknown>)[key])) return false;
  }
  return true;
}

/**
 * A frame is a big-endian length and a msgpack array. If msgpack would alter `message`, the body is a msgpack string
 * with the JSON of `message` instead.
 */
export function encodeFrame(message: readonly unknown[]): Buffer {
  const body = isLosslessValue(message) ? message : JSON.stringify(message);
  const frame = packer.pack(body, RESERVE_START_SPACE | PREFIX_BYTES);
  const size = frame.length - PREFIX_BYTES;
  if (size > MAX_FRAME_BYTES) throw createSizeError(size, MAX_FRAME_BYTES);
  frame.writeUInt32BE(size, 0);
  return frame;
}

function decodeBody(body: Buffer): unknown[] {
  let message: unknown;
  try {
    message = unpacker.unpack(body);
    if (typeof message === 'string') message = JSON.parse(message);
  } catch (error) {
    // The decoder's own message can quote the frame, which is conversation text.
    throw new FrameError('FRAME_MALFORMED', `a frame is not valid msgpack (${(error as Error).name})`);
  }
  if (!Array.isArray(message)) throw new FrameError('FRAME_MALFORMED', 'a frame does not contain an array');
  return message;
}

/** Splits a byte stream into frames. A frame that spans chunks is copied once, when it is complete. */
export class FrameReader {
  #chunks: Buffer[] = [];
  #offset = 0;
  #size = 0;

  constructor(private readonly maxFrameBytes: number = MAX_FRAME_BYTES) {}

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
  }

  /** Returns the next complete frame, if any. The reader cannot be used after a `FrameError`. */
  next(): unknown[] | undefined {
    if (this.#size < PREFIX_BYTES) return undefined;
    const size = this.#getContiguousChunk(PREFIX_BYTES).readUInt32BE(this.#offset);
    if (size > this.maxFrameBytes) throw createSizeError(size, this.maxFrameBytes);
    const frameLength = PREFIX_BYTES + size;
    if (this.#size < frameLength) return undefined;
    const head = this.#getContiguousChunk(frameLength);
    const body = head.subarray(this.#offset + PREFIX_BYTES, this.#offset + frameLength);
    this.#size -= frameLength;
    this.#offset += frameLength;
    if (this.#offset === head.length) {
      this.#chunks.shift();
      this.#offset = 0;
    }
    return decodeBody(body);
  }

  /** The bytes that follow the last frame read. */
  rest(): Buffer {
    return Buffer.concat(this.#chunks).subarray(this.#offset);
  }

  /** Returns the first chunk, after concatenating all chunks if it has fewer than `byteCount` unread bytes. */
  #getContiguousChunk(byteCount: number): Buffer {
    if ((this.#chunks[0] as Buffer).length - this.#offset < byteCount) {
      this.#chunks = [this.rest()];
      this.#offset = 0;
    }
    return this.#chunks[0] as Buffer;
  }
}
