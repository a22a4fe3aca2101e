/** dsh logs the tool calls of a `run_code` program with separate event types. This converts them to ordinary calls. */
import type { LogEvent } from './records.js';

/** The `code` names are those of log formats 0 to 2. */
const START_TYPES = new Set(['tool/ptc-dispatch-start', 'tool/code-dispatch-start']);
const RESULT_TYPES = new Set(['tool/ptc-dispatch', 'tool/code-dispatch']);

interface DispatchData {
  subCallId: string;
  name: string;
  arguments: unknown;
  isError?: boolean;
  content?: unknown[];
  meta?: unknown;
}

/** Returns the equivalent `tool/call` or `tool/result` for a row of a nested call, and any other row unchanged. */
export function normalizeNestedCall(event: LogEvent): LogEvent {
  const isStart = START_TYPES.has(event.type);
  if (!event.data || !(isStart || RESULT_TYPES.has(event.type))) return event;
  const { subCallId: callId, name, arguments: input, isError, content, meta } = event.data as DispatchData;
  if (typeof callId !== 'string') throw new TypeError(`${event.type} has no subCallId`);
  if (isStart)
    return { ...event, type: 'tool/call', data: { callId, name, arguments: JSON.stringify(input) } };
  const message = { source: { callId }, content, isError };
  return { ...event, type: 'tool/result', data: meta === undefined ? { message } : { message, meta } };
}

/** The id of the `run_code` call that made the nested call `callId`, or `undefined` for any other call. */
export const getParentCallId = (callId: string): string | undefined => /^(.+):ptc:\d+$/s.exec(callId)?.[1];
