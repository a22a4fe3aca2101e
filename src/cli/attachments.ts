/** Converts the files of `--file` and `@path` to prompt blocks. */
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { PromptBlock } from '../session/api.js';
import { createFileError, decodeText, MIB, readBytes } from './files.js';

// Larger text exceeds every model's context window.
const MAX_TEXT_BYTES = 4 * MIB;
// dsh's image size limit.
const MAX_IMAGE_BYTES = 20 * MIB;
// The base64 encoding of this size still fits in one message to dsh.
const MAX_TOTAL_BYTES = 40 * MIB;

const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];

/** Detects the file type from `bytes`, not from the extension. */
async function createPromptBlock(path: string, bytes: Buffer): Promise<PromptBlock> {
  const uri = pathToFileURL(path).href;
  const text = decodeText(bytes);
  if (text !== undefined) {
    if (bytes.length <= MAX_TEXT_BYTES) return { type: 'resource', resource: { uri, text } };
    throw createFileError(
      path,
      `file size exceeds the limit of ${MAX_TEXT_BYTES / MIB} MiB for text. Put its path in the prompt instead, so that the agent reads it`,
    );
  }
  const { fileTypeFromBuffer } = await import('file-type');
  const { mime = '' } = (await fileTypeFromBuffer(bytes)) ?? {};
  if (IMAGE_TYPES.includes(mime))
    return { type: 'image', mimeType: mime, data: bytes.toString('base64'), uri };
  throw createFileError(path, 'the file is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image');
}

/** Returns one block per text file or image. Throws a `UsageError` with the path and the cause. */
export async function attachFiles(paths: string[], cwd = '.'): Promise<PromptBlock[]> {
  const blocks: PromptBlock[] = [];
  let totalBytes = 0;
  for (const path of new Set(paths.map((path) => resolve(cwd, path)))) {
    const bytes = await readBytes(path, MAX_IMAGE_BYTES);
    totalBytes += bytes.length;
    if (totalBytes > MAX_TOTAL_BYTES)
      throw createFileError(path, `total attachment size exceeds the limit of ${MAX_TOTAL_BYTES / MIB} MiB`);
    blocks.push(await createPromptBlock(path, bytes));
  }
  return blocks;
}
