/**
 * The stored format of an index shard: a CRC-32 of the rest, one line of JSON that lists the entries, and then each
 * entry's text and usage. Search and usage each decode only their own part.
 */
import { crc32 } from 'node:zlib';
import { NEWLINE } from '../rows.js';
import type { LogContent, LogUsage } from './extract.js';

/** Increment this whenever the layout changes, or the same log would produce a different entry. */
export const FORMAT_VERSION = 1;
const CHECKSUM_BYTES = 4;

export interface IndexEntry {
  /** Changes whenever the log changes. */
  fingerprint: string;
  isCorrupt: boolean;
  /** `LogContent.text` in UTF-8. */
  textBytes: Buffer;
  /** The input of `decodeUsage`. */
  usageBytes: Buffer;
}

type StoredEntry = [
  path: string,
  fingerprint: string,
  isCorrupt: boolean,
  textSize: number,
  usageSize: number,
];
type StoredRequest = [number, string, number, number, number, number, number];
type StoredUsage = [
  sessionId: string,
  cwd: string | null,
  parentId: string | null,
  requests: StoredRequest[],
];

function encodeUsage({ sessionId, cwd, parentSessionId, requests }: LogUsage): string {
  const storedRequests = requests.map(
    (request): StoredRequest => [
      request.time,
      request.model,
      request.inputTokens,
      request.outputTokens,
      request.cacheReadTokens,
      request.cacheWriteTokens,
      request.reasoningTokens,
    ],
  );
  return JSON.stringify([
    sessionId,
    cwd ?? null,
    parentSessionId ?? null,
    storedRequests,
  ] satisfies StoredUsage);
}

export function decodeUsage(usageBytes: Buffer): LogUsage | undefined {
  if (usageBytes.length === 0) return undefined;
  const [sessionId, cwd, parentId, storedRequests]: StoredUsage = JSON.parse(usageBytes.toString());
  const requests = storedRequests.map(
    ([time, model, inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, reasoningTokens]) => ({
      time,
      model,
      inputTokens,
      outputTokens,
      cacheReadTokens,
      cacheWriteTokens,
      reasoningTokens,
    }),
  );
  return { sessionId, cwd: cwd ?? undefined, parentSessionId: parentId ?? undefined, requests };
}

export const createEntry = (fingerprint: string, { text, usage, isCorrupt }: LogContent): IndexEntry => ({
  fingerprint,
  isCorrupt,
  textBytes: Buffer.from(text),
  usageBytes: Buffer.from(usage ? encodeUsage(usage) : ''),
});

export function encodeShard(entriesByPath: [string, IndexEntry][]): Buffer {
  const entries = entriesByPath.map(
    ([path, { fingerprint, isCorrupt, textBytes, usageBytes }]): StoredEntry => [
      path,
      fingerprint,
      isCorrupt,
      textBytes.length,
      usageBytes.length,
    ],
  );
  const bytes = Buffer.concat([
    Buffer.alloc(CHECKSUM_BYTES),
    Buffer.from(`${JSON.stringify({ format: FORMAT_VERSION, entries })}\n`),
    ...entriesByPath.flatMap(([, { textBytes, usageBytes }]) => [textBytes, usageBytes]),
  ]);
  bytes.writeUInt32LE(crc32(bytes.subarray(CHECKSUM_BYTES)));
  return bytes;
}

/** Returns the entries by log path. Throws if `bytes` is corrupt or has another format version. */
export function decodeShard(bytes: Buffer): Map<string, IndexEntry> {
  if (bytes.readUInt32LE() !== crc32(bytes.subarray(CHECKSUM_BYTES)))
    throw new Error('the checksum of the index shard does not match its content');
  let offset = bytes.indexOf(NEWLINE, CHECKSUM_BYTES) + 1;
  const { format, entries } = JSON.parse(bytes.toString('utf8', CHECKSUM_BYTES, offset));
  if (format !== FORMAT_VERSION) throw new Error(`expected index format ${FORMAT_VERSION}, found ${format}`);
  const entriesByPath = new Map<string, IndexEntry>();
  for (const [path, fingerprint, isCorrupt, textSize, usageSize] of entries as StoredEntry[]) {
    const textBytes = bytes.subarray(offset, offset + textSize);
    const usageBytes = bytes.subarray(offset + textSize, offset + textSize + usageSize);
    entriesByPath.set(path, { fingerprint, isCorrupt, textBytes, usageBytes });
    offset += textSize + usageSize;
  }
  return entriesByPath;
}
