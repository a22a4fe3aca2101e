/** Extracts the searchable text and the token usage from a log. Only the rows that contain either are parsed. */
import type { Usage } from '../../mapper/events.js';
import { createUserEvent, stripMentionNotes } from '../../mapper/mentions.js';
import type { LogHeader } from '../../transport/records.js';
import { readFileFromOffset } from '../file.js';
import { LimitError, ReadBudget } from '../limits.js';
import type { LogFile } from '../locate.js';
import { decodeUtf8, isRow, NEWLINE, parseHeaderRow, parseRow, type Row } from '../rows.js';
import { readSegmentsAsync } from '../segments.js';

/** Separates messages, so that a match cannot span two of them. */
export const MESSAGE_SEPARATOR = '\0';

export interface RequestUsage extends Required<Usage> {
  /** Epoch ms. */
  time: number;
  model: string;
}

export interface LogUsage {
  sessionId: string;
  cwd?: string;
  /** Set only for a subagent. */
  parentSessionId?: string;
  /** Excludes the requests that a fork has copied from its source. */
  requests: RequestUsage[];
}

export interface LogContent {
  /** The messages, then the title, in NFC. Empty for a subagent. */
  text: string;
  /** Undefined if the log has no header. */
  usage?: LogUsage;
  isCorrupt: boolean;
}

const ROW_TYPES = new Set([
  'session',
  'session/title',
  'session/end-seed',
  'user/message',
  'command/run',
  'assistant/message',
  'assistant/attempt',
  'llm/retry-started',
  'request/context',
  'compaction/summary',
]);
const TYPE_PREFIX = /^\{"type":"([^"]*)"/;
const TYPE_PREFIX_BYTES = 64;
const STREAM_FIELD = Buffer.from(',"stream":[');

const toRow = (value: unknown): Row => (isRow(value) ? value : {});
const toRows = (value: unknown): Row[] => (Array.isArray(value) ? value.filter(isRow) : []);
const toCount = (value: unknown): number => (typeof value === 'number' && value > 0 ? value : 0);

/** Returns the last chunk of `type` in a response's stream. */
const findChunk = (stream: unknown, type: string): Row | undefined =>
  toRows(stream)
    .map(({ chunk }) => toRow(chunk))
    .findLast((chunk) => chunk.type === type);

/** Omits `data.stream` if the usage precedes it. The stream repeats the message, and is most of the row. */
function parseAssistantRow(line: Buffer): Row | undefined {
  const streamOffset = line.indexOf(STREAM_FIELD);
  const row = streamOffset === -1 ? undefined : parseRow(`${line.toString('utf8', 0, streamOffset)}}}`);
  const { message, usage } = toRow(row?.data);
  return message && usage ? row : parseRow(decodeUtf8(line));
}

class ContentCollector {
  #header: (LogHeader & { seedLength?: number }) | undefined;
  readonly #messages: string[] = [];
  #title = '';
  #model = 'unknown';
  #requests: RequestUsage[] = [];
  /** The step of the last request. As in dsh's own totals, a later sample of the same attempt replaces it. */
  #openStep: string | undefined;

  addRow(row: Row): void {
    const data = toRow(row.data);
    switch (row.type) {
      case 'session':
        this.#header ??= parseHeaderRow(row);
        break;
      case 'session/title':
        if (typeof data.title === 'string') this.#title = stripMentionNotes(data.title);
        break;
      case 'session/end-seed':
        if (data.inherited === true) this.#requests = [];
        this.#openStep = undefined;
        break;
      case 'user/message':
        if (toRow(data.source).kind === 'user') this.#messages.push(createUserEvent('', data.content).text);
        break;
      case 'command/run':
        if (typeof data.args === 'string') this.#messages.push(`/${data.name} ${data.args.trim()}`);
        break;
      case 'request/context':
        if (typeof data.model === 'string') this.#model = data.model;
        break;
      case 'llm/retry-started':
        this.#openStep = undefined;
        break;
      case 'compaction/summary':
        this.#addRequest(row, data.usage, data.model);
        break;
      case 'assistant/attempt':
      case 'assistant/message':
        this.#addResponse(row, data);
    }
  }

  getContent(isCorrupt: boolean): LogContent {
    if (!this.#header) return { text: '', isCorrupt: true };
    const { id: sessionId, cwd, origin, parentSession } = this.#header;
    const isSubagent = origin === 'subagent';
    const parentSessionId = isSubagent ? parentSession : undefined;
    return {
      // A subagent's log outlives its deleted parent, so its text is not stored.
      text: isSubagent ? '' : [...this.#messages, this.#title].join(MESSAGE_SEPARATOR).normalize(),
      usage: { sessionId, cwd, parentSessionId, requests: this.#requests },
      isCorrupt,
    };
  }

  #addResponse(row: Row, { message, usage, stream, turn, step }: Row): void {
    const { content, source } = toRow(message);
    const texts = toRows(content).flatMap(({ type, text }) => (type === 'text' ? text : []));
    if (texts.length > 0) this.#messages.push(texts.join(''));
    const stepKey = step === undefined ? undefined : `${turn} ${step}`;
    this.#addRequest(row, usage ?? findChunk(stream, 'usage')?.usage, toRow(source).model, stepKey);
    if (row.type === 'assistant/attempt' && findChunk(stream, 'finish')) this.#openStep = undefined;
  }

  #addRequest({ seq, time }: Row, usage: unknown, model: unknown, stepKey?: string): void {
    // Formats 0 and 1 store the number of copied events in the header.
    if (!isRow(usage) || typeof time !== 'number' || toCount(seq) < toCount(this.#header?.seedLength)) return;
    if (stepKey !== undefined && stepKey === this.#openStep) this.#requests.pop();
    this.#openStep = stepKey;
    this.#requests.push({
      time,
      model: typeof model === 'string' ? model : this.#model,
      inputTokens: toCount(usage.inputTokens),
      outputTokens: toCount(usage.outputTokens),
      cacheReadTokens: toCount(usage.cacheReadTokens),
      cacheWriteTokens: toCount(usage.cacheWriteTokens),
      reasoningTokens: toCount(usage.reasoningTokens),
    });
  }
}

/** Yields each row that can have one of `ROW_TYPES`, or undefined for such a row that is invalid. */
function* parseRelevantRows(text: Buffer): Generator<Row | undefined> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = text.indexOf(NEWLINE, start) + 1 || text.length;
    const type = TYPE_PREFIX.exec(
      text.toString('latin1', start, Math.min(end, start + TYPE_PREFIX_BYTES)),
    )?.[1];
    if (type === 'assistant/message') yield parseAssistantRow(text.subarray(start, end));
    else if (type === undefined || ROW_TYPES.has(type)) {
      const line = decodeUtf8(text.subarray(start, end));
      if (/\S/.test(line)) yield parseRow(line);
    }
  }
}

/** Returns the readable part of a corrupt log. Rejects only on an I/O error. */
export async function extractContent(file: LogFile, yieldIfDue: () => unknown): Promise<LogContent> {
  const budget = new ReadBudget();
  const collector = new ContentCollector();
  let isCorrupt = false;
  try {
    const segments = await readSegmentsAsync(readFileFromOffset(file.path, 0), file.compressed, budget);
    for (const segment of segments) {
      isCorrupt ||= segment.kind === 'corrupt';
      if (segment.kind !== 'text') continue;
      for (const row of parseRelevantRows(segment.text)) {
        isCorrupt ||= !row;
        if (row) collector.addRow(row);
        else budget.recordParseError();
      }
      await yieldIfDue();
    }
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    isCorrupt = true;
  }
  return collector.getContent(isCorrupt);
}
