/** Finds the bounds of zstd frames from their headers (RFC 8878, section 3.1), without decoding them. */

export type Frame =
  /** `capacity` is the maximum decompressed size in bytes. */
  | { kind: 'whole'; end: number; capacity: number }
  /** The input is a valid prefix of a frame. */
  | { kind: 'truncated' }
  | { kind: 'invalid' };

export const MAGIC: Buffer = Buffer.from([0x28, 0xb5, 0x2f, 0xfd]);

const MAX_BLOCK_BYTES = 128 * 1024;
// Bounds the scan of consecutive empty blocks. A frame within the size limit needs far fewer.
const MAX_BLOCKS = 65_536;
const BLOCK_TYPE = { raw: 0, repeated: 1, compressed: 2, reserved: 3 };

function getHeaderSize(descriptor: number): number {
  const singleSegment = (descriptor >> 5) & 1;
  const contentSize = descriptor >> 6 ? 1 << (descriptor >> 6) : singleSegment;
  const dictionaryId = (1 << (descriptor & 3)) >> 1;
  return MAGIC.length + 1 + (1 - singleSegment) + dictionaryId + contentSize;
}

export function parseFrame(bytes: Buffer, start: number): Frame {
  for (let i = 0; i < MAGIC.length && start + i < bytes.length; i++) {
    if (bytes[start + i] !== MAGIC[i]) return { kind: 'invalid' };
  }
  const descriptor = bytes[start + MAGIC.length];
  if (descriptor === undefined) return { kind: 'truncated' };
  const checksumBytes = descriptor & 4;
  let offset = start + getHeaderSize(descriptor);
  let capacity = 0;
  for (let blockCount = 0; blockCount < MAX_BLOCKS; blockCount++) {
    if (offset + 3 > bytes.length) return { kind: 'truncated' };
    const header = bytes.readUIntLE(offset, 3);
    const type = (header >> 1) & 3;
    const size = header >> 3;
    if (type === BLOCK_TYPE.reserved || size > MAX_BLOCK_BYTES) break;
    offset += 3 + (type === BLOCK_TYPE.repeated ? 1 : size);
    capacity += type === BLOCK_TYPE.compressed ? MAX_BLOCK_BYTES : size;
    if (header & 1) {
      const end = offset + checksumBytes;
      return end > bytes.length ? { kind: 'truncated' } : { kind: 'whole', end, capacity };
    }
  }
  return { kind: 'invalid' };
}
