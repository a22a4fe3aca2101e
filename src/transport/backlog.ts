import { encodeFrame, FrameError } from './codec.js';
import type { TapRecord } from './records.js';

export interface BacklogLimits {
  /** Above this many unsent characters, new deltas are dropped and replaced by a `shed` record. */
  shedAbove: number;
  /** Above this many unsent characters, the dialer stops. */
  failAbove: number;
}

const DEFAULT_LIMITS: BacklogLimits = { shedAbove: 16 * 1024 * 1024, failAbove: 64 * 1024 * 1024 };

/** Merges `next` into `last` in place if one record can represent both. Returns true if it did. */
function mergeRecords(last: TapRecord, next: TapRecord): boolean {
  if (last[0] !== next[0] || last[1] !== next[1]) return false;
  if (last[0] === 'text' || last[0] === 'thought') {
    const [, , block, text, seq, count = 0] = next as typeof last;
    if (last[2] !== block) return false;
    if (seq !== undefined) {
      if (seq !== (last[4] as number) + (last[5] as number)) return false;
      (last[5] as number) += count;
    }
    last[3] += text;
    return true;
  }
  if (last[0] === 'skip' && last[2] + last[3] === next[2]) {
    last[3] += next[3] as number;
    return true;
  }
  return last[0] === 'shed';
}

/** The records that the listener has not acknowledged. Sent records are kept as encoded frames. */
export class Backlog {
  #unsentRecords: TapRecord[] = [];
  #unsentSize = 0;
  #measuredCount = 0;
  #nextNumber = 1;
  #sentFrames: { lastNumber: number; frame: Buffer }[] = [];
  sentBytes = 0;

  constructor(private readonly limits: BacklogLimits = DEFAULT_LIMITS) {}

  add(record: TapRecord): void {
    let queuedRecord = record;
    if (record[0] === 'text' || record[0] === 'thought') {
      if (this.#unsentSize > this.limits.shedAbove) queuedRecord = ['shed', record[1]];
      else this.#unsentSize += record[3].length;
    }
    const last = this.#unsentRecords[this.#unsentRecords.length - 1];
    if (!last || !mergeRecords(last, queuedRecord)) this.#unsentRecords.push(queuedRecord);
  }

  /** Adds the size of the unmeasured records, and throws above `failAbove`. Call it only if they cannot be sent now. */
  checkCapacity(): void {
    for (const record of this.#unsentRecords.slice(this.#measuredCount)) {
      this.#unsentSize +=
        record[0] === 'text' || record[0] === 'thought' ? 64 : JSON.stringify(record).length;
    }
    this.#measuredCount = this.#unsentRecords.length;
    const { failAbove } = this.limits;
    if (this.#unsentSize > failAbove) throw new Error(`the backlog exceeds ${failAbove} characters`);
  }

  /** Assigns numbers to the unsent records and encodes them, in several frames if one would be too large. */
  takeFrames(): Buffer[] {
    const records = this.#unsentRecords;
    this.#unsentRecords = [];
    this.#unsentSize = 0;
    this.#measuredCount = 0;
    return records.length > 0 ? this.#encodeRecords(records) : [];
  }

  getUnacknowledgedFrames(): Buffer[] {
    return this.#sentFrames.map(({ frame }) => frame);
  }

  acknowledge(recordNumber: number): void {
    const firstUnacknowledgedIndex = this.#sentFrames.findIndex(
      ({ lastNumber }) => lastNumber > recordNumber,
    );
    for (const { frame } of this.#sentFrames.splice(
      0,
      firstUnacknowledgedIndex < 0 ? Infinity : firstUnacknowledgedIndex,
    ))
      this.sentBytes -= frame.length;
  }

  #encodeRecords(records: TapRecord[]): Buffer[] {
    try {
      const frame = encodeFrame([this.#nextNumber, records]);
      this.#nextNumber += records.length;
      this.#sentFrames.push({ lastNumber: this.#nextNumber - 1, frame });
      this.sentBytes += frame.length;
      return [frame];
    } catch (error) {
      if (!(error instanceof FrameError) || records.length === 1) throw error;
      const middleIndex = records.length >> 1;
      return [
        ...this.#encodeRecords(records.slice(0, middleIndex)),
        ...this.#encodeRecords(records.slice(middleIndex)),
      ];
    }
  }
}
