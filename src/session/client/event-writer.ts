import type { Writable } from 'node:stream';
import { MAX_UNREAD_OUTPUT, mergeEvents, type SessionEvent } from '../../mapper/events.js';
import { type RpcErrorBody, type RpcMessage, toErrorBody } from '../../transport/json-rpc.js';

export const MAX_PENDING_CHARS = 64 * 1024 * 1024;

/** Converts an event of one session to messages for the client. */
export type RenderEvent = (event: SessionEvent) => RpcMessage[];

type PendingItem = { render: RenderEvent; event: SessionEvent } | { render?: undefined; message: RpcMessage };

function getEventSize(event: SessionEvent): number {
  if (event.type === 'subagent') return getEventSize(event.event);
  return 'text' in event && !('content' in event) ? event.text.length : JSON.stringify(event).length;
}

const OUTPUT_GAP_MARKER = '\n[… output not shown, since the client was not reading]\n';

/** For a command's output event, returns the key of its tool call and the event that marks omitted output. */
function createOutputGap(event: SessionEvent): { callKey: string; marker: SessionEvent } | undefined {
  if (event.type === 'tool_output')
    return { callKey: event.callId, marker: { ...event, text: OUTPUT_GAP_MARKER } };
  if (event.type !== 'subagent') return undefined;
  const inner = createOutputGap(event.event);
  return (
    inner && { callKey: `${event.sessionId}/${inner.callKey}`, marker: { ...event, event: inner.marker } }
  );
}

/**
 * Writes events and other JSON-RPC messages to one client, in order. It never applies backpressure to dsh: while the
 * client does not read, deltas are merged here, and above `maxPendingChars` the client is disconnected.
 */
export class EventWriter {
  #pendingItems: PendingItem[] = [];
  #pendingSize = 0;
  /** The tool calls whose output is omitted until the client reads again. */
  readonly #truncatedCalls = new Map<RenderEvent, Set<string>>();
  #state: 'idle' | 'queued' | 'blocked' | 'ended' = 'idle';

  /** A message that `onOverflow` writes is the last one that the client receives. */
  constructor(
    private readonly stream: Writable,
    private readonly onOverflow: (error: RpcErrorBody) => void,
    private readonly maxPendingChars: number = MAX_PENDING_CHARS,
  ) {
    stream.on('drain', this.#flush);
  }

  writeMessage(message: RpcMessage): void {
    this.#enqueue({ message }, () => JSON.stringify(message).length);
  }

  writeEvent(render: RenderEvent, event: SessionEvent): void {
    // A command with unbounded output must not overflow the buffer and disconnect the client.
    const gap =
      this.#pendingSize > Math.min(MAX_UNREAD_OUTPUT, this.maxPendingChars / 2) && createOutputGap(event);
    if (!gap) return void this.#enqueueEvent(render, event);
    const markedCalls = this.#truncatedCalls.getOrInsert(render, new Set());
    if (!markedCalls.has(gap.callKey)) this.#enqueueEvent(render, gap.marker);
    markedCalls.add(gap.callKey);
  }

  #enqueueEvent(render: RenderEvent, event: SessionEvent): void {
    const last = this.#pendingItems.at(-1);
    const merged = last?.render === render ? mergeEvents(last.event, event) : undefined;
    if (merged) this.#pendingItems.pop();
    this.#enqueue({ render, event: merged ?? event }, () => getEventSize(event) + (merged ? 0 : 100));
  }

  /** Writes all pending items regardless of backpressure, and resolves once the stream has flushed them. */
  end(): Promise<void> {
    this.#flush();
    this.#state = 'ended';
    return new Promise((resolve) => this.stream.write('', () => resolve()));
  }

  #enqueue(item: PendingItem, getSize: () => number): void {
    if (this.#state === 'ended') return;
    this.#pendingItems.push(item);
    if (this.#state === 'idle') {
      this.#state = 'queued';
      // All items of this tick are batched into one write.
      queueMicrotask(this.#flush);
    } else if (this.#state === 'blocked') {
      this.#pendingSize += getSize();
      if (this.#pendingSize > this.maxPendingChars) this.#handleOverflow();
    }
  }

  readonly #flush = (): void => {
    if (this.#state === 'ended') return;
    let text = '';
    for (const item of this.#pendingItems) {
      for (const message of item.render ? item.render(item.event) : [item.message])
        text += `${JSON.stringify(message)}\n`;
    }
    this.#pendingItems = [];
    this.#pendingSize = 0;
    this.#truncatedCalls.clear();
    this.#state = !text || this.stream.write(text) ? 'idle' : 'blocked';
  };

  #handleOverflow(): void {
    const reason = `the client stopped reading, and its output buffer exceeded ${this.maxPendingChars} characters. The conversation is in dsh's log: load the session again.`;
    const error = toErrorBody(new Error(reason));
    // A pending response becomes an error, because the events of its turn are dropped.
    this.#pendingItems = this.#pendingItems.flatMap((item) =>
      item.render || item.message.method
        ? []
        : { message: { jsonrpc: '2.0' as const, id: item.message.id, error } },
    );
    this.#state = 'queued';
    this.onOverflow(error);
    void this.end();
  }
}
