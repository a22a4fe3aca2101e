/** Converts the model's stream chunks to records. The mapper also uses these pure functions for stored logs. */
import type { LogEvent, SessionRecord } from './records.js';

export interface Chunk {
  type: string;
  index: number;
  text: string;
  id: string;
  name?: string;
  reason?: { kind: string };
}

/** `seq` is the chunk's sequence number in the log, on dsh versions that log chunks. */
export function toChunkRecord(slot: number, chunk: Chunk, seq?: number): SessionRecord | undefined {
  const kind =
    chunk.type === 'text-delta' ? 'text' : chunk.type === 'reasoning-delta' ? 'thought' : undefined;
  if (kind) {
    return seq === undefined
      ? [kind, slot, chunk.index, chunk.text]
      : [kind, slot, chunk.index, chunk.text, seq, 1];
  }
  if (chunk.type === 'tool-call-delta' && chunk.name) {
    return seq === undefined
      ? ['call', slot, chunk.id, chunk.name]
      : ['call', slot, chunk.id, chunk.name, seq];
  }
  return seq === undefined ? undefined : ['skip', slot, seq, 1];
}

/** Undefined for an event that is sent unconverted, including a `finish` chunk, which has the attempt's outcome. */
export function toChunkRowRecord(slot: number, { type, seq, data }: LogEvent): SessionRecord | undefined {
  if (type !== 'assistant/chunk') return undefined;
  const { chunk } = data as { chunk: Chunk };
  return chunk.type === 'finish' ? undefined : toChunkRecord(slot, chunk, seq);
}
