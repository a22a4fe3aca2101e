/** The events of a turn, in the shapes that dsh rc.8 gives them (see fixtures/recordings/rc8). */
import { randomUUID } from 'node:crypto';
import type { Json } from '../fixtures/raw-client.js';
import type { LogEvent } from '../src/transport/records.js';

export type BusEvent = LogEvent & { data: Json; sourceEventSeqs?: number[] };

const MODEL = { kind: 'model', provider: 'deepseek-official', model: 'deepseek-v4-flash' };

/** Creates the events of one session, with consecutive sequence and turn numbers. */
export class EventFactory {
  #seq = 0;
  #turn = 0;

  createEvent(type: string, data: object, extraFields?: object): BusEvent {
    return { type, seq: this.#seq++, time: Date.now(), data, ...extraFields };
  }

  /** Creates a turn for `prompt`. `body` creates the events of its only step. */
  createTurn(prompt: string, body: () => BusEvent[]): BusEvent[] {
    const turn = ++this.#turn;
    const content = [{ type: 'text', text: prompt }];
    const message = { content, source: { kind: 'user' }, role: 'user', id: randomUUID() };
    return [
      this.createEvent('agent/inbox/spliced', { target: 'next-turn', start: 0, inserted: [message] }),
      this.createEvent('turn/start', { turn }),
      this.#createStepEvent('step/start', {}),
      this.createEvent('user/message', message, { surfaceOp: 'append' }),
      ...body(),
      this.#createStepEvent('step/end', {}),
      this.createEvent('turn/end', { turn, reason: { kind: 'completed' } }),
    ];
  }

  createReply(tokens: string[]): BusEvent[] {
    const block = { type: 'text', text: tokens.join('') };
    const usage = { inputTokens: 100, outputTokens: tokens.length };
    const chunks = [
      { type: 'block-start', index: 0, blockType: 'text' },
      ...tokens.map((text) => ({ type: 'text-delta', index: 0, text })),
      { type: 'block-end', index: 0, block },
      { type: 'usage', usage },
      { type: 'finish', reason: { kind: 'stop' } },
    ].map((chunk) => this.#createStepEvent('assistant/chunk', { chunk }));
    const message = { role: 'assistant', content: [block], source: MODEL, id: randomUUID() };
    const extraFields = { sourceEventSeqs: chunks.map(({ seq }) => seq), surfaceOp: 'append' };
    return [...chunks, this.#createStepEvent('assistant/message', { message, usage }, extraFields)];
  }

  createToolCall(text: string): BusEvent[] {
    const callId = `call_${this.#seq}`;
    const result = { type: 'tool-result', toolCallId: callId, content: [{ type: 'text', text }] };
    const message = { source: { kind: 'tool', callId }, content: [result], role: 'user', id: randomUUID() };
    return [
      this.#createStepEvent('tool/call', { callId, name: 'read', arguments: '{"file_path":"notes.txt"}' }),
      this.#createStepEvent('tool/result', { message }, { surfaceOp: 'append' }),
    ];
  }

  #createStepEvent(type: string, data: object, extraFields?: object): BusEvent {
    return this.createEvent(type, { turn: this.#turn, step: 1, ...data }, extraFields);
  }
}

/** The output in a `tool/result` event. */
export const getToolOutput = ({ type, data }: { type: string; data?: Json }): string | undefined =>
  type === 'tool/result' ? data.message.content[0].content[0].text : undefined;
