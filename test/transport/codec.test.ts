import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { encodeFrame, FrameError, FrameReader, MAX_FRAME_BYTES } from '../../src/transport/index.js';

function decodeFrames(...chunks) {
  const reader = new FrameReader();
  const frames = [];
  for (const chunk of chunks) {
    reader.push(chunk);
    for (let frame = reader.next(); frame; frame = reader.next()) frames.push(frame);
  }
  return frames;
}

const addLengthPrefix = (body) => {
  const prefix = Buffer.alloc(4);
  prefix.writeUInt32BE(body.length);
  return Buffer.concat([prefix, body]);
};

describe('frames', () => {
  it('preserve lone surrogates, a leading BOM and keys such as __proto__', () => {
    const json = JSON.stringify([['\ud83d', 'a\ude00', `\ufeff${'x'.repeat(500)}`]]);
    const keys = '[{"__proto__":{"a":1}},{"constructor":1,"toJSON":2},{"\\ufeffk":1},{"\\ud83d":1}]';
    for (const message of [...JSON.parse(json)[0], ...JSON.parse(keys)]) {
      expect(JSON.stringify(decodeFrames(encodeFrame([message])))).toBe(JSON.stringify([[message]]));
    }
  });

  it('round-trip any JSON value', async () => {
    const unit = fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code));
    const message = fc.array(fc.oneof(fc.jsonValue({ stringUnit: 'binary' }), fc.string({ unit })));
    const property = fc.property(message, (value) => {
      const jsonValue = JSON.parse(JSON.stringify(value));
      expect(JSON.stringify(decodeFrames(encodeFrame(jsonValue)))).toBe(JSON.stringify([jsonValue]));
    });
    await fc.assert(property, { seed: 1, numRuns: 2000 });
  });

  it('round-trip an object with 70,000 keys', () => {
    const largeObject = Object.fromEntries(
      Array.from({ length: 70_000 }, (_, index) => [`k${index}`, index]),
    );
    expect(decodeFrames(encodeFrame([largeObject]))).toEqual([[largeObject]]);
  });

  it('decode identically for every split of the stream', () => {
    const messages = [[1, [['text', 0, 0, '汉😀']]], [], ['ack', 70_000], ['\ud83d']];
    const bytes = Buffer.concat(messages.map(encodeFrame));
    for (let index = 0; index <= bytes.length; index++)
      expect(decodeFrames(bytes.subarray(0, index), bytes.subarray(index))).toEqual(messages);
    expect(decodeFrames(...[...bytes].map((byte) => Buffer.of(byte)))).toEqual(messages);
  });

  it('are rejected above the size limit, based on the length prefix alone', () => {
    expect(() => decodeFrames(Buffer.of(0xff, 0xff, 0xff, 0xff))).toThrow(/over the limit/);
    expect(() => encodeFrame(['x'.repeat(MAX_FRAME_BYTES)])).toThrow(/over the limit/);
  });

  it('decode to an array or throw a FrameError for arbitrary bytes', async () => {
    const validBody = encodeFrame([1, [['event', 0, { type: 'x', data: { a: [1, 'two', null] } }]]]).subarray(
      4,
    );
    const mutatedBodies = fc
      .array(fc.tuple(fc.nat(validBody.length - 1), fc.nat(255)), { maxLength: 4 })
      .map((edits) => {
        const body = Buffer.from(validBody);
        for (const [index, byte] of edits) body[index] = byte;
        return body;
      });
    const malformedBodies = [
      Buffer.alloc(100_000, 0x91),
      Buffer.of(0xdd, 255, 255, 255, 255),
      Buffer.of(0xdf, 255, 255, 255, 255),
      Buffer.of(0xdb, 255, 255, 255, 255),
    ];
    const bodies = fc.oneof(mutatedBodies, fc.uint8Array({ maxLength: 64 }).map(Buffer.from));
    for (const body of [...malformedBodies, ...(await fc.sample(bodies, { seed: 2, numRuns: 20_000 }))]) {
      let outcome = null;
      try {
        [outcome] = decodeFrames(addLengthPrefix(body));
      } catch (error) {
        outcome = error;
      }
      expect(Array.isArray(outcome) || outcome instanceof FrameError).toBe(true);
    }
    for (const body of malformedBodies) expect(() => decodeFrames(addLengthPrefix(body))).toThrow(FrameError);
  });
});
