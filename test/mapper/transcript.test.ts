import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { KeptText, Transcript } from '../../src/mapper/transcript.js';

function createTranscript(events, limit?: number) {
  const transcript = new Transcript(limit);
  for (const event of events) transcript.add(event);
  return transcript;
}

const createTextEvent = (id, text) => ({ type: 'text', id, text });
const wrapInSubagent = (event) => ({ type: 'subagent', sessionId: 'child', title: 'Child', event });

it('keeps the same text as the stream, whenever it is read', async () => {
  const id = fc.constantFrom('a', 'b', 'c');
  const step = fc.oneof(
    { weight: 20, arbitrary: fc.tuple(id, fc.string()).map(([id, delta]) => createTextEvent(id, delta)) },
    { weight: 1, arbitrary: id.map((id) => ({ type: 'retract', ids: [id], reason: '' })) },
  );
  await fc.assert(
    fc.property(fc.array(fc.tuple(step, fc.boolean()), { maxLength: 300 }), (steps) => {
      const [transcript, keptText, blocks] = [new Transcript(), new KeptText(), new Map()];
      for (const [event, shouldRead] of steps) {
        transcript.add(event);
        keptText.add(event);
        if (event.type === 'retract') blocks.delete(event.ids[0]);
        else blocks.set(event.id, (blocks.get(event.id) ?? '') + event.text);
        if (!shouldRead) continue;
        expect(transcript.events.map((block) => block.text)).toEqual([...blocks.values()]);
        expect(keptText.blocks).toEqual([...blocks.values()]);
      }
    }),
  );
});

it("updates a tool call at its original index, and separates a subagent's blocks from its parent's", () => {
  const createCallEvent = (type, status) => ({ type, call: { id: 'c', status } });
  const { events } = createTranscript([
    createCallEvent('tool_call', 'pending'),
    createTextEvent('a', 'parent'),
    wrapInSubagent(createTextEvent('a', 'gone')),
    wrapInSubagent({ type: 'retract', ids: ['a'], reason: '' }),
    wrapInSubagent(createTextEvent('b', 'chi')),
    wrapInSubagent(createTextEvent('b', 'ld')),
    createCallEvent('tool_result', 'completed'),
  ]);
  expect(events).toEqual([
    createCallEvent('tool_result', 'completed'),
    createTextEvent('a', 'parent'),
    wrapInSubagent(createTextEvent('b', 'child')),
  ]);
});

it('drops the oldest entries at the limit, and sets `cut`', () => {
  const blocks = Array.from({ length: 100 }, (_, index) => createTextEvent(`${index}`, 'x'.repeat(900)));
  expect(createTranscript(blocks.slice(0, 10), 10_000).cut).toBe(false);
  const { cut, events } = createTranscript(blocks, 10_000);
  expect(cut).toBe(true);
  expect(events.length).toBeLessThanOrEqual(10);
  expect(events).toEqual(blocks.slice(-events.length));
});
