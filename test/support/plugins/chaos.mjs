// Runs inside dsh beside the tap, and injects faults into the tap's socket. `cutLog` and the texts STALL and DIE trigger them.
import { appendFileSync } from 'node:fs';
import { Socket } from 'node:net';

export function apply(_ctx, { cutLog }) {
  const { write } = Socket.prototype;
  let seed = 42;
  const getRandomInteger = (upperBound) => {
    seed = (seed * 48271) % 2147483647;
    return seed % upperBound;
  };
  Socket.prototype.write = function (chunk, ...rest) {
    const isFrame = Buffer.isBuffer(chunk) && chunk.length > 4 && chunk.readUInt32BE(0) === chunk.length - 4;
    if (!isFrame || chunk.includes('hello')) return write.call(this, chunk, ...rest);
    if (this.stalled) return true;
    if (cutLog && getRandomInteger(6) === 0 && !this.resending && !this.destroyed) {
      appendFileSync(cutLog, 'x');
      write.call(this, chunk.subarray(0, getRandomInteger(chunk.length)));
      this.destroy();
      return true;
    }
    // A reconnect resends the whole backlog in one tick. It would never complete if each of its frames could be truncated.
    this.resending = true;
    queueMicrotask(() => (this.resending = false));
    const written = write.call(this, chunk, ...rest);
    this.stalled = chunk.includes('STALL');
    if (chunk.includes('DIE')) write.call(this, Buffer.of(0, 0, 0, 1, 0xdd));
    return written;
  };
}
