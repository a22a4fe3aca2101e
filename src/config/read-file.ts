import { constants, fstatSync, readSync } from 'node:fs';
import { getSystemErrorMessage } from 'node:util';
import { decodeText } from '../os/decode-text.js';
import { withFile } from '../os/files.js';
import { ConfigError } from './error.js';

/** Reads a regular file through one descriptor. Returns `undefined` if it does not exist. */
export function readTextFile(path: string, maxBytes: number): { bytes: Buffer; text: string } | undefined {
  try {
    // Without O_NONBLOCK, opening a FIFO blocks until it has a writer.
    return withFile(path, constants.O_RDONLY | constants.O_NONBLOCK, (fd) => {
      const stats = fstatSync(fd);
      if (!stats.isFile()) throw new Error('the path is not a regular file');
      if (stats.size > maxBytes) throw new Error(`file size exceeds the limit of ${maxBytes / 1024} KiB`);
      const buffer = Buffer.alloc(stats.size);
      const bytes = buffer.subarray(0, readSync(fd, buffer));
      const text = decodeText(bytes);
      if (text === undefined) throw new Error('the file is not UTF-8 text. Convert it to UTF-8');
      return { bytes, text };
    });
  } catch (error) {
    const { code, errno, message } = error as NodeJS.ErrnoException;
    if (code === 'ENOENT') return undefined;
    throw new ConfigError(`cannot use ${path}: ${errno ? getSystemErrorMessage(errno) : message}.`);
  }
}
