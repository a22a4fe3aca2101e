import { constants } from 'node:fs';
import { tryOrUndefined } from '../../os/try.js';
import type { OutputSource } from '../dsh.js';
import { readBytes } from '../files/file-preview.js';

const REPLACEMENT_CHARACTER = '\uFFFD';
const MAX_INCOMPLETE_BYTES = 3;

/** dsh keeps only the tail of a stream in memory, and the whole stream in the spill file at `path`. */
function readSpillFile(path: string, start: number, end: number): string | undefined {
  // A command may have replaced the file with a symbolic link.
  const bytes = readBytes(path, start, end - start, constants.O_NOFOLLOW);
  return bytes.length === end - start ? bytes.toString() : undefined;
}

/** Reads a command's stdout or stderr in whole characters, without consuming the output that the model receives. */
export class OutputReader {
  #cursor = 0;

  constructor(private readonly source: OutputSource) {}

  /** Reads the new output, or its last `limit` bytes if there is more. `skippedBytes` counts the omitted bytes. */
  read(limit: number, isLast: boolean): { text: string; skippedBytes: number } {
    let chunk = this.source.read(this.#cursor);
    let end = chunk.nextOffset;
    let start = Math.max(this.#cursor, end - limit);
    if (start > this.#cursor) chunk = this.source.read(start);
    const { lossy, spillPath } = chunk;
    const spilledText =
      lossy && spillPath ? tryOrUndefined(() => readSpillFile(spillPath, start, end)) : undefined;
    let text = spilledText ?? chunk.text;
    if (lossy && spilledText === undefined) start = Math.max(start + 1, end - Buffer.byteLength(text));
    if (!isLast && text.endsWith(REPLACEMENT_CHARACTER)) {
      // dsh decodes each read separately. An incomplete character decodes to one U+FFFD, and its bytes are read again.
      const maxByteCount = Math.min(MAX_INCOMPLETE_BYTES, end - start);
      const isIncompleteCharacter = (byteCount: number): boolean =>
        byteCount <= maxByteCount && this.source.read(end - byteCount).text === REPLACEMENT_CHARACTER;
      end -= [3, 2, 1].find(isIncompleteCharacter) ?? 0;
      text = text.slice(0, -1);
    }
    const skippedBytes = start - this.#cursor;
    this.#cursor = end;
    return { text: skippedBytes > 0 ? text.replace(/^\uFFFD{1,3}/, '') : text, skippedBytes };
  }
}
