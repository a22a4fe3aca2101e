import { createYielder } from '../os/async.js';
import type { LogEvent, LogHeader } from '../transport/records.js';
import { readFileFromOffset } from './file.js';
import { LimitError, ReadBudget } from './limits.js';
import type { LogFile } from './locate.js';
import {
  decodeUtf8,
  forEachLine,
  parseEventRow,
  parseHeaderRow,
  parsePackedRowPrefix,
  parseRow,
} from './rows.js';
import { readSegments } from './segments.js';

export interface SessionLogSink {
  /** Called before the first event, and again only if dsh converts the session to a newer format. */
  onHeader(logHeader: LogHeader): void;
  onEvents(batch: LogEvent[]): void;
  /** Called once for each corrupt range. */
  onGap(message: string): void;
  /** If false, `assistant/chunk` events are omitted. They are most of the events in a log that stores them. */
  chunks?: boolean;
}

interface ReadPosition {
  file: LogFile;
  offset: number;
  /** The bytes before `offset`. A mismatch shows that the file was truncated and has grown past `offset` again. */
  lastBytes: Buffer;
  nextSeq: number;
  state: 'valid' | 'in-gap' | 'limit-exceeded';
}

const OVERLAP_BYTES = 64;

const createStartPosition = (file: LogFile): ReadPosition => ({
  file,
  offset: 0,
  lastBytes: Buffer.alloc(0),
  nextSeq: 0,
  state: 'valid',
});

/** Creates a header from the file name, for a log whose header row is missing. */
export const createFallbackHeader = (id: string, { version }: LogFile): LogHeader => ({
  id,
  version,
  createdAt: 0,
});

/** Reads one session's log incrementally, and passes each `seq` to the sink once. */
export class LogReader {
  readonly #sessionId: string;
  readonly #sink: SessionLogSink;
  /** Deduplicates messages, because a truncated file is read again from offset 0. */
  readonly #reportedMessages = new Set<string>();
  #position: ReadPosition;
  #isHeaderSent = false;
  #latestEvent: LogEvent | undefined;
  #bufferedEvents: LogEvent[] = [];

  constructor(sessionId: string, file: LogFile, sink: SessionLogSink) {
    this.#sessionId = sessionId;
    this.#sink = sink;
    this.#position = createStartPosition(file);
  }

  switchFile(file: LogFile): void {
    if (file.path === this.#position.file.path) return;
    if (file.version !== this.#position.file.version) {
      this.#isHeaderSent = false;
      if (this.#latestEvent)
        this.#reportRewrite(`was converted to format ${file.version}`, this.#latestEvent);
    }
    this.#position = createStartPosition(file);
  }

  /** Throws only if the file cannot be opened or read. */
  async readNewEvents(): Promise<void> {
    if (this.#position.state === 'limit-exceeded') return;
    try {
      await this.#processBytes(this.#readNewBytes());
    } catch (error) {
      if (!(error instanceof LimitError)) throw error;
      this.#position.state = 'limit-exceeded';
      this.#reportGap(`${error.message}, so reading stopped at byte ${this.#position.offset}`);
    }
  }

  #readNewBytes(): Buffer {
    const { file, offset, lastBytes } = this.#position;
    const bytes = readFileFromOffset(file.path, offset - lastBytes.length);
    if (lastBytes.equals(bytes.subarray(0, lastBytes.length))) return bytes.subarray(lastBytes.length);
    // dsh truncates the file after a failed append and during crash recovery.
    this.#position = createStartPosition(file);
    return readFileFromOffset(file.path, 0);
  }

  async #processBytes(bytes: Buffer): Promise<void> {
    const position = this.#position;
    const budget = new ReadBudget();
    const yieldIfDue = createYielder();
    let start = 0;
    for (const segment of readSegments(bytes, position.file.compressed, budget)) {
      if (segment.kind === 'text')
        forEachLine(decodeUtf8(segment.text), (line) => this.#processLine(line, budget));
      else this.#reportCorruption(`${segment.cause} at byte ${position.offset}`);
      const segmentTail = bytes.subarray(Math.max(start, segment.end - OVERLAP_BYTES), segment.end);
      position.lastBytes = Buffer.concat([position.lastBytes, segmentTail]).subarray(-OVERLAP_BYTES);
      position.offset += segment.end - start;
      start = segment.end;
      this.#flushEvents();
      await yieldIfDue();
    }
  }

  #processLine(line: string, budget: ReadBudget): void {
    const packedRow = this.#sink.chunks === false ? parsePackedRowPrefix(line) : undefined;
    if (packedRow) return void this.#processEvent(packedRow.event, packedRow.count, budget);
    const row = parseRow(line);
    const header = this.#position.nextSeq === 0 && parseHeaderRow(row);
    if (header) return void this.#sendHeader(header);
    const events = row && parseEventRow(row, budget);
    if (!events) {
      this.#reportCorruption(
        `a row that is ${row ? 'not an event' : 'not a JSON object'} before event ${this.#position.nextSeq}`,
      );
      budget.recordParseError();
      return;
    }
    for (const event of events) this.#processEvent(event, 1, budget);
  }

  /** `seqCount` is the number of sequence numbers that `event` represents. */
  #processEvent(event: LogEvent, seqCount: number, budget: ReadBudget): void {
    const position = this.#position;
    if (!this.#isHeaderSent) {
      this.#reportCorruption('no header');
      this.#sendHeader(createFallbackHeader(this.#sessionId, position.file));
    }
    if (event.seq !== position.nextSeq && position.state === 'valid') {
      this.#reportCorruption(`event ${event.seq} where event ${position.nextSeq} was expected`);
      budget.recordParseError();
    }
    if (event.seq < position.nextSeq) return;
    position.nextSeq = event.seq + seqCount;
    position.state = 'valid';
    const latestEvent = this.#latestEvent;
    if (!latestEvent || event.seq > latestEvent.seq) {
      this.#latestEvent = event;
      if (this.#sink.chunks !== false || event.type !== 'assistant/chunk') this.#bufferedEvents.push(event);
    } else if (
      event.seq === latestEvent.seq &&
      (event.type !== latestEvent.type || event.time !== latestEvent.time)
    ) {
      this.#reportRewrite('was rewritten', latestEvent);
    }
  }

  #sendHeader(header: LogHeader): void {
    if (this.#isHeaderSent) return;
    this.#isHeaderSent = true;
    this.#sink.onHeader(header);
  }

  #reportCorruption(cause: string): void {
    if (this.#position.state === 'in-gap') return;
    this.#position.state = 'in-gap';
    this.#reportGap(`has ${cause}, so part of the session is missing`);
  }

  #reportRewrite(change: string, latestEvent: LogEvent): void {
    this.#reportGap(
      `${change} after event ${latestEvent.seq} was read, so new events up to that sequence number are skipped`,
    );
  }

  #reportGap(description: string): void {
    const message = `${this.#position.file.path} ${description}.`;
    this.#flushEvents();
    if (this.#reportedMessages.has(message)) return;
    this.#reportedMessages.add(message);
    this.#sink.onGap(message);
  }

  #flushEvents(): void {
    const events = this.#bufferedEvents;
    this.#bufferedEvents = [];
    if (events.length > 0) this.#sink.onEvents(events);
  }
}
