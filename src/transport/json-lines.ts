import type { Readable } from 'node:stream';
import { parseJson } from './json-depth.js';
import {
  INVALID_REQUEST,
  PARSE_ERROR,
  RpcError,
  type RpcId,
  type RpcMessage,
  toErrorBody,
} from './json-rpc.js';

// Twice what the ACP SDK accepts by default.
export const MAX_LINE_CHARS = 64 * 1024 * 1024;

export interface LineHandlers {
  onMessage(rpcMessage: RpcMessage): void;
  /** Receives text that is not a JSON-RPC message. For a message over a limit, `line` is empty and `id` is its id. */
  onInvalid(error: RpcError, line: string, id?: RpcId): void;
}

// Each attempt can parse the whole line.
const MAX_PARSE_ATTEMPTS = 32;

/** Extracts a message from a line that also has other output, such as an escape sequence without a newline. */
function extractEmbeddedMessage(line: string): { message: RpcMessage; extraText: string } | undefined {
  const end = line.lastIndexOf('}') + 1;
  const starts = [/\{\s*"jsonrpc"/g, /\{\s*"/g].flatMap((start) => [
    ...line.matchAll(start).take(MAX_PARSE_ATTEMPTS),
  ]);
  for (const { index } of starts) {
    try {
      const message = parseJson(line.slice(index, end)) as RpcMessage;
      if (message.jsonrpc === '2.0' && isMessage(message))
        return { message, extraText: line.slice(0, index) + line.slice(end) };
    } catch {
      // This brace does not start a message.
    }
  }
  return undefined;
}

const isMessage = (message: RpcMessage): boolean =>
  message?.method === undefined ? message?.id !== undefined : typeof message.method === 'string';

function parseLine(rawLine: string, handlers: LineHandlers): void {
  // `trim` also removes a BOM and a carriage return.
  const line = rawLine.trim();
  if (!line) return;
  let message: RpcMessage;
  try {
    message = parseJson(line) as RpcMessage;
  } catch (error) {
    const reason = new RpcError(
      PARSE_ERROR,
      `hnx-tap: cannot parse a line as JSON: ${(error as Error).message}`,
    );
    const isTooDeep = error instanceof RangeError;
    const embedded = isTooDeep ? undefined : extractEmbeddedMessage(line);
    if (isTooDeep) rejectLine(line.slice(0, EDGE_CHARS), line.slice(-EDGE_CHARS), reason, handlers);
    else handlers.onInvalid(reason, embedded?.extraText ?? line);
    if (embedded) handlers.onMessage(embedded.message);
    return;
  }
  if (isMessage(message)) handlers.onMessage(message);
  else
    handlers.onInvalid(
      new RpcError(INVALID_REQUEST, 'hnx-tap: a line is not a single JSON-RPC message.'),
      line,
    );
}

const createLineLimitError = (): RpcError =>
  new RpcError(INVALID_REQUEST, `hnx-tap: a message is over the limit of ${MAX_LINE_CHARS} characters.`);

/** Serializes `message`. Throws for a request over `MAX_LINE_CHARS`, which the receiver would reject. */
export function toLine(message: RpcMessage): string {
  const line = JSON.stringify(message);
  if (line.length > MAX_LINE_CHARS && message.method && message.id !== undefined)
    throw createLineLimitError();
  return `${line}\n`;
}

const ID = String.raw`"id"\s*:\s*(-?(?:0|[1-9]\d*)|"[^"\\\p{Cc}]*")`;
const SHORT_FIELD = String.raw`"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"`;
const ID_AT_START = String.raw`^\s*\{\s*(?:${SHORT_FIELD}\s*,\s*)*${ID}`;
const ID_AT_END = String.raw`,\s*${ID}(?:\s*,\s*${SHORT_FIELD})*\s*\}\s*$`;
const EDGE_CHARS = 512;

/**
 * Reports a message that is too long or too deeply nested, so that its request fails instead of hanging. The id
 * precedes or follows the large field, so it is in `start` or `end`.
 */
function rejectLine(start: string, end: string, reason: RpcError, handlers: LineHandlers): void {
  const id: RpcId = JSON.parse(
    (start.match(new RegExp(ID_AT_START, 'u')) ?? end.match(new RegExp(ID_AT_END, 'u')))?.[1] ?? 'null',
  );
  const isResponse = /"(method|params|result|error)"\s*:/.exec(start)?.[1]?.match(/result|error/);
  if (isResponse && id !== null) handlers.onMessage({ jsonrpc: '2.0', id, error: toErrorBody(reason) });
  else handlers.onInvalid(reason, '', id);
}

/** Reads one JSON-RPC message per line. Only `\n` ends a line, since JSON may contain a raw U+2028. */
export function readMessages(stream: Readable, handlers: LineHandlers): void {
  /** For a line over the limit, only the first and the last `EDGE_CHARS` characters are needed. */
  let line = { text: '', start: '', length: 0 };
  const appendPart = (part: string): void => {
    if (line.length < EDGE_CHARS) line.start += part.slice(0, EDGE_CHARS);
    const wasWithinLimit = line.length <= MAX_LINE_CHARS;
    line.length += part.length;
    line.text =
      line.length <= MAX_LINE_CHARS
        ? line.text + part
        : ((wasWithinLimit ? '' : line.text) + part).slice(-EDGE_CHARS);
  };
  const endLine = (): void => {
    const { text, start, length } = line;
    line = { text: '', start: '', length: 0 };
    if (length <= MAX_LINE_CHARS) parseLine(text, handlers);
    else rejectLine(start, text, createLineLimitError(), handlers);
  };
  stream.setEncoding('utf8').on('data', (text: string) => {
    let start = 0;
    for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', start)) {
      appendPart(text.slice(start, end));
      endLine();
      start = end + 1;
    }
    appendPart(text.slice(start));
  });
  stream.on('end', endLine).resume();
}
