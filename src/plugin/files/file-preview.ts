/** Reads the files that one tool call is about to change, within limits on time and on the size of its view. */

import { constants, lstatSync, readSync, statSync } from 'node:fs';
import { withFile } from '../../os/files.js';
import { tryOrUndefined } from '../../os/try.js';
import type { ViewDiff } from '../../transport/records.js';

const MAX_SHOWN_BYTES_PER_FILE = 256 * 1024;
const MAX_SHOWN_BYTES_PER_CALL = 4 * 1024 * 1024;
// The reads block dsh's event loop.
const MAX_PATCHED_BYTES_PER_CALL = 32 * 1024 * 1024;

/** Reads up to `length` bytes at `offset`. The file may have become a FIFO, so a blocking open could hang dsh. */
export function readBytes(path: string, offset: number, length: number, flags = 0): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  const readFromDescriptor = (fd: number): number => readSync(fd, bytes, 0, length, offset);
  return bytes.subarray(
    0,
    withFile(path, constants.O_RDONLY | constants.O_NONBLOCK | flags, readFromDescriptor),
  );
}

export const isSymbolicLink = (path: string): boolean =>
  tryOrUndefined(() => lstatSync(path).isSymbolicLink()) ?? false;

/** Undefined if `path` does not exist. Throws if that cannot be determined, for example in an unreadable directory. */
export function getFileInfo(path: string): { size: number; isFile: boolean } | undefined {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats && { size: stats.size, isFile: stats.isFile() };
}

/** The first `length` bytes of a file of `size` bytes. Undefined if they are unreadable, binary or not UTF-8. */
function readText(path: string, length: number, size: number): string | undefined {
  const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  const text = tryOrUndefined(() => decoder.decode(readBytes(path, 0, length), { stream: length < size }));
  return text?.includes('\0') ? undefined : text;
}

export class FilePreviewer {
  #remainingShownBytes = MAX_SHOWN_BYTES_PER_CALL;
  #remainingPatchedBytes = MAX_PATCHED_BYTES_PER_CALL;

  /** Reads a file to which hunks apply. Undefined if it is not text or exceeds `MAX_PATCHED_BYTES_PER_CALL`. */
  readWholeText(path: string): string | undefined {
    const info = getFileInfo(path);
    if (!info?.isFile || info.size > this.#remainingPatchedBytes) return undefined;
    this.#remainingPatchedBytes -= info.size;
    return readText(path, info.size, info.size);
  }

  /** Returns true if `text` fits in the view, and deducts its size from the remaining bytes. */
  reserveText(text: string): boolean {
    const byteCount = Buffer.byteLength(text);
    if (byteCount > Math.min(MAX_SHOWN_BYTES_PER_FILE, this.#remainingShownBytes)) return false;
    this.#remainingShownBytes -= byteCount;
    return true;
  }

  /**
   * The content lost by replacing or deleting the file at the real path `path`. `oldText` is null if it does not exist.
   */
  readLostContent(path: string, verb: 'replaces' | 'deletes'): Pick<ViewDiff, 'oldText' | 'note'> {
    const info = getFileInfo(path);
    if (!info)
      return isSymbolicLink(path)
        ? { oldText: '', note: `This ${verb} a symbolic link whose target does not exist.` }
        : { oldText: null };
    if (!info.isFile) return { oldText: '', note: 'This path exists and is not a regular file.' };
    const length = Math.min(info.size, MAX_SHOWN_BYTES_PER_FILE, this.#remainingShownBytes);
    const text = readText(path, length, info.size);
    const summary = `This ${verb} a file of ${info.size} bytes`;
    if (text === undefined) return { oldText: '', note: `${summary}; it cannot be shown as text.` };
    this.#remainingShownBytes -= length;
    if (length === info.size) return { oldText: text };
    const shown = length > 0 ? `only its first ${length} are shown` : 'the call is too large to show it';
    return { oldText: text, note: `${summary}; ${shown}.` };
  }
}
