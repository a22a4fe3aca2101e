import { constants, fstatSync, readSync } from 'node:fs';
import { withFile } from '../os/files.js';
import { formatMib, LimitError, MAX_LOG_BYTES } from './limits.js';

// Without `O_NONBLOCK`, opening a FIFO blocks until it has a writer. Windows has neither the flag nor FIFOs.
export const READ_FLAGS: number = constants.O_RDONLY | (constants.O_NONBLOCK ?? 0);

/** Reads from byte `start` to the end. It is synchronous because the thread pool's overhead exceeds the read time. */
export function readFileFromOffset(path: string, start: number): Buffer {
  return withFile(path, READ_FLAGS, (fd) => {
    const stats = fstatSync(fd);
    const { size } = stats;
    if (!stats.isFile()) throw new Error(`${path} is not a regular file`);
    if (size - start > MAX_LOG_BYTES)
      throw new LimitError(`exceeds the size limit of ${formatMib(MAX_LOG_BYTES)}`);
    const bytes = Buffer.allocUnsafe(Math.max(0, size - start));
    const length = readSync(fd, bytes, 0, bytes.length, start);
    return bytes.subarray(0, length);
  });
}
