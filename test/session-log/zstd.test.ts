import { zstdCompressSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { decompressFrames } from '../../src/session-log/zstd.js';

it('node:zlib decodes all concatenated zstd frames, not only the first', () => {
  const rows = Array.from({ length: 500 }, (_, index) => `row ${index}\n`);
  const frames = Buffer.concat(rows.map((row) => zstdCompressSync(row)));
  expect(String(decompressFrames(frames, 1 << 20))).toBe(rows.join(''));
});
