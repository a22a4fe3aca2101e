import type { DeltaRecord, SessionRecord } from '../transport/records.js';

/** Returns the range of log rows that `record` represents, if any. */
function getRowRange(record: SessionRecord): { first: number; count: number } | undefined {
  switch (record[0]) {
    case 'event':
      return { first: record[2].seq, count: 1 };
    case 'skip':
      return { first: record[2], count: record[3] };
    case 'call':
    case 'text':
    case 'thought':
      return record[4] === undefined ? undefined : { first: record[4], count: record[5] ?? 1 };
    default:
      return undefined;
  }
}

/** Merges the tap and the log tail, which deliver the same rows, into one stream without duplicates. */
export class RecordSequencer {
  #nextSeq = 0;
  /** The tap records after a gap that the tail may still fill. Undefined while no tail runs. */
  #bufferedRecords: SessionRecord[] | undefined;
  /** The sequence number and length of each delta that the tail has delivered in this attempt. */
  #tailDeltas: { seq: number; length: number }[] = [];

  /** `isAfterGap` is true if rows before `record` are missing. */
  constructor(private readonly deliver: (record: SessionRecord, isAfterGap: boolean) => void) {}

  /** While `isTailing` is true, tap records that skip rows are buffered. */
  setTailing(isTailing: boolean): void {
    const bufferedRecords = this.#bufferedRecords ?? [];
    this.#bufferedRecords = isTailing ? bufferedRecords : undefined;
    if (!isTailing) for (const record of bufferedRecords) this.#acceptRecord(record);
  }

  addTapRecord(record: SessionRecord): void {
    if (this.#bufferedRecords && (this.#bufferedRecords.length > 0 || this.#startsAfterGap(record)))
      this.#bufferedRecords.push(record);
    else this.#acceptRecord(record);
  }

  addTailRecord(record: SessionRecord): void {
    const seq = getRowRange(record)?.first ?? 0;
    if (seq < this.#nextSeq) return;
    if (record[0] === 'text' || record[0] === 'thought')
      this.#tailDeltas.push({ seq, length: record[3].length });
    else if (record[0] === 'event') this.#tailDeltas = [];
    this.#acceptRecord(record);
    const bufferedRecords = this.#bufferedRecords ?? [];
    const blockedIndex = bufferedRecords.findIndex((bufferedRecord) => {
      if (this.#startsAfterGap(bufferedRecord)) return true;
      this.#acceptRecord(bufferedRecord);
      return false;
    });
    bufferedRecords.splice(0, blockedIndex < 0 ? bufferedRecords.length : blockedIndex);
  }

  #startsAfterGap(record: SessionRecord): boolean {
    return (getRowRange(record)?.first ?? 0) > this.#nextSeq;
  }

  #acceptRecord(record: SessionRecord): void {
    const rows = getRowRange(record);
    const expectedSeq = this.#nextSeq;
    if (rows && rows.first + rows.count <= expectedSeq) return;
    if (rows) this.#nextSeq = rows.first + rows.count;
    const first = rows?.first ?? expectedSeq;
    this.deliver(
      first < expectedSeq && record[0] !== 'skip' ? this.#trimDeliveredPrefix(record as DeltaRecord) : record,
      first > expectedSeq,
    );
  }

  /** The tap concatenates deltas, so the tail may already have delivered a prefix of the text. */
  #trimDeliveredPrefix([kind, slot, block, text, seq = 0]: DeltaRecord): DeltaRecord {
    const start = this.#tailDeltas.findLastIndex((delta) => delta.seq < seq) + 1;
    const deliveredLength = this.#tailDeltas.slice(start).reduce((sum, { length }) => sum + length, 0);
    return [kind, slot, block, text.slice(deliveredLength)];
  }
}
