const MIB = 1024 * 1024;

/** The maximum decompressed size of one zstd frame, and the maximum size of one line of an uncompressed log. */
export const MAX_UNIT_BYTES: number = 128 * MIB;

/** The maximum size of one read, both on disk and decompressed. The parsed events must fit in Node's heap. */
export const MAX_LOG_BYTES: number = 512 * MIB;

/** Recovery from an invalid frame or row is expensive, so a read is aborted after this many. */
export const MAX_PARSE_ERRORS = 1000;

export const formatMib = (bytes: number): string => `${bytes / MIB} MiB`;

/** Aborts the read of a log. `message` is a predicate whose subject is the log's path. */
export class LimitError extends Error {
  override name = 'LimitError';
}

/** Enforces `MAX_LOG_BYTES` and `MAX_PARSE_ERRORS` for one read. */
export class ReadBudget {
  #byteCount = 0;
  #parseErrorCount = 0;

  consumeBytes(bytes: number): void {
    this.#byteCount += bytes;
    if (this.#byteCount > MAX_LOG_BYTES) {
      throw new LimitError(`exceeds the decompressed size limit of ${formatMib(MAX_LOG_BYTES)}`);
    }
  }

  recordParseError(): void {
    if (++this.#parseErrorCount > MAX_PARSE_ERRORS)
      throw new LimitError(`has more than ${MAX_PARSE_ERRORS} invalid frames or rows`);
  }
}
