import type { SessionEvent } from './events.js';
import { getOutputTail } from './output-tail.js';

const ENTRY_OVERHEAD_CHARS = 100;
const MAX_OUTPUT_CHARS = 32_000;
// Appending each delta would leave a rope with more nodes than characters.
const DELTAS_PER_JOIN = 256;

interface Entry {
  event: SessionEvent;
  /** Deltas that are not yet part of `event`. */
  pendingDeltas: string[];
  size: number;
}

/** Returns the innermost event, and the path of subagent session ids that contain it. */
function unwrapSubagentEvent(event: SessionEvent, path = ''): [SessionEvent, string] {
  return event.type === 'subagent'
    ? unwrapSubagentEvent(event.event, `${path}${event.sessionId}/`)
    : [event, path];
}

function mapText(event: SessionEvent, transform: (text: string) => string): SessionEvent {
  if (event.type === 'subagent') return { ...event, event: mapText(event.event, transform) };
  return 'text' in event ? { ...event, text: transform(event.text) } : event;
}

function flushDeltas(entry: Entry): SessionEvent {
  if (entry.pendingDeltas.length > 0)
    entry.event = mapText(entry.event, (text) => text + entry.pendingDeltas.splice(0).join(''));
  return entry.event;
}

/** A later event with the same key replaces or continues `event`. */
function getEventKey(event: SessionEvent): string | undefined {
  if (event.type === 'text' || event.type === 'thought') return `block ${event.id}`;
  if (event.type === 'tool_call' || event.type === 'tool_result') return `call ${event.call.id}`;
  if (event.type === 'tool_output') return `output ${event.callId}`;
  if (event.type === 'compaction') return `compaction ${event.id}`;
  return undefined;
}

/** Only the latest event of each of these types is retained, even if the transcript is truncated. */
const SUMMARY_EVENT_TYPES = ['plan', 'title', 'context'];

/**
 * Reduces events to a conversation, with one event per block or tool call and no retracted blocks. Above `limit`
 * characters, it drops the oldest entries.
 */
export class Transcript {
  /** True if the start of the conversation is missing. */
  cut = false;
  readonly #entries = new Map<string | number, Entry>();
  readonly #summaries = new Map<string, SessionEvent>();
  #size = 0;
  #eventCount = 0;

  constructor(private readonly limit: number = Infinity) {}

  get events(): SessionEvent[] {
    return [...this.#entries.values().map(flushDeltas), ...this.#summaries.values()];
  }

  /** Records that the conversation has earlier events that will not be added. */
  markTruncated(): void {
    this.cut = true;
  }

  add(event: SessionEvent): void {
    if (SUMMARY_EVENT_TYPES.includes(event.type)) return void this.#summaries.set(event.type, event);
    const [innerEvent, path] = unwrapSubagentEvent(event);
    this.#eventCount++;
    if (innerEvent.type === 'retract')
      for (const id of innerEvent.ids) this.#removeEntry(`${path}block ${id}`);
    if (innerEvent.type === 'retract' || innerEvent.type === 'retry' || innerEvent.type === 'replay') return;
    // A result includes the earlier output.
    if (innerEvent.type === 'tool_result') this.#removeEntry(`${path}output ${innerEvent.call.id}`);
    const eventKey = getEventKey(innerEvent);
    const key = eventKey ? path + eventKey : this.#eventCount;
    const entry = this.#entries.get(key);
    if (entry && 'text' in innerEvent) {
      if (entry.pendingDeltas.push(innerEvent.text) >= DELTAS_PER_JOIN) flushDeltas(entry);
      entry.size += innerEvent.text.length;
      this.#size += innerEvent.text.length;
    } else {
      const size =
        ENTRY_OVERHEAD_CHARS +
        ('text' in innerEvent && !('content' in innerEvent) ? innerEvent.text : JSON.stringify(innerEvent))
          .length;
      this.#entries.set(key, { event, pendingDeltas: [], size });
      this.#size += size - (entry?.size ?? 0);
    }
    if (innerEvent.type === 'tool_output') this.#truncateOutput(this.#entries.get(key) as Entry);
    if (this.#size > this.limit) this.#dropOldestEntries();
  }

  /** Limits a command's output, so that it cannot evict the conversation. */
  #truncateOutput(entry: Entry): void {
    if (entry.size <= 2 * MAX_OUTPUT_CHARS) return;
    entry.event = mapText(flushDeltas(entry), (text) => getOutputTail(text, MAX_OUTPUT_CHARS));
    this.#size -= entry.size - MAX_OUTPUT_CHARS;
    entry.size = MAX_OUTPUT_CHARS;
  }

  #removeEntry(key: string | number): void {
    this.#size -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }

  /**
   * Frees a quarter of `limit` per call. A Map iterator steps over deleted entries, so single evictions take quadratic
   * time.
   */
  #dropOldestEntries(): void {
    this.cut = true;
    for (const key of this.#entries.keys()) {
      if (this.#size <= this.limit * 0.75) return;
      this.#removeEntry(key);
    }
  }
}

/** Collects the text or the thoughts of an event stream, without retracted blocks. */
export class KeptText {
  readonly #transcript = new Transcript();

  constructor(private readonly kind: 'text' | 'thought' = 'text') {}

  add(event: SessionEvent): void {
    if (event.type === 'retract' || event.type === this.kind) this.#transcript.add(event);
  }

  get blocks(): string[] {
    return this.#transcript.events.flatMap((event) => ('text' in event ? event.text : []));
  }

  /** The joined blocks, with a blank line after each inner block that does not end in a newline. */
  get paragraphs(): string {
    return this.blocks
      .map((text, index, blocks) =>
        index < blocks.length - 1 && !text.endsWith('\n') ? `${text}\n\n` : text,
      )
      .join('');
  }

  toString(): string {
    return this.blocks.join('');
  }
}
