import { zstdDecompress, zstdDecompressSync } from 'node:zlib';
import { tryOrUndefined } from '../os/try.js';

/**
 * Decompresses `frames` and verifies their checksums. Returns undefined if they are corrupt or exceed `capacity` bytes.
 */
export const decompressFrames = (frames: Buffer, capacity: number): Buffer | undefined =>
  tryOrUndefined(() => zstdDecompressSync(frames, { maxOutputLength: Math.max(1, capacity) }));

// One output buffer of this many times the input holds most logs, and avoids a thread switch for each 16 KiB.
const OUTPUT_SIZE_FACTOR = 4;
const MIN_OUTPUT_BYTES = 16 * 1024;

/** Like `decompressFrames`, but runs in the thread pool. */
export function decompressFramesAsync(frames: Buffer, capacity: number): Promise<Buffer | undefined> {
  const chunkSize = Math.max(MIN_OUTPUT_BYTES, frames.length * OUTPUT_SIZE_FACTOR);
  return new Promise((resolve) =>
    zstdDecompress(frames, { maxOutputLength: capacity, chunkSize }, (error, text) =>
      resolve(error ? undefined : text),
    ),
  );
}
