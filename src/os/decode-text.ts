import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { tryOrUndefined } from './try.js';

/** Decodes UTF-8, or UTF-16 with a BOM, and normalizes line endings. Returns `undefined` for other input. */
export function decodeText(bytes: Buffer): string | undefined {
  const text = tryOrUndefined(() =>
    new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes),
  );
  return text?.includes('\0') ? undefined : text?.replace(/\r\n?/g, '\n');
}
