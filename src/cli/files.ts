/** Reads input files and stdin. Every failure is a `UsageError` with the path and the cause. */

import { createReadStream } from 'node:fs';
import { getSystemErrorMessage } from 'node:util';
import { decodeText } from '../os/decode-text.js';
import { parseJson } from '../transport/json-depth.js';
import { getErrorMessage, UsageError } from './exit.js';

export { decodeText };

export const MIB: number = 2 ** 20;

export const createFileError = (path: string, cause: string): UsageError =>
  new UsageError(`cannot use ${path}: ${cause.replace(/\.$/, '')}.`);

/** Reads `stream` to its end. Returns `undefined` if it exceeds `maxBytes`. */
export async function readStream(
  stream: AsyncIterable<Buffer>,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Reads `path` as a stream, because a pipe such as `<(git diff)` has no size to check in advance. */
export async function readBytes(path: string, maxBytes: number): Promise<Buffer> {
  const bytes = await readStream(createReadStream(path), maxBytes).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'EISDIR') throw createFileError(path, 'the path is a directory');
    throw createFileError(path, error.errno ? getSystemErrorMessage(error.errno) : error.message);
  });
  if (!bytes) throw createFileError(path, `file size exceeds the limit of ${maxBytes / MIB} MiB`);
  return bytes;
}

/** Reads a JSON file of up to 1 MiB. An exception from `parseValue` is reported as an error in the file. */
export async function readJson<T>(path: string, parseValue: (value: unknown) => T | Promise<T>): Promise<T> {
  const text = decodeText(await readBytes(path, MIB));
  if (text === undefined) throw createFileError(path, 'the file is not UTF-8 text. Convert it to UTF-8');
  try {
    return await parseValue(parseJson(text));
  } catch (error) {
    // The parser's message can quote the file, which may contain a secret.
    const syntaxMessage = getErrorMessage(error).replace(/, (\.\.\.)?".*/s, '');
    throw createFileError(
      path,
      error instanceof SyntaxError ? `invalid JSON (${syntaxMessage})` : getErrorMessage(error),
    );
  }
}
