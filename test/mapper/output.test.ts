import { PassThrough } from 'node:stream';
import { setImmediate as nextTick } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { JobTracker } from '../../src/mapper/job-tracker.js';
import { Transcript } from '../../src/mapper/transcript.js';
import { EventWriter } from '../../src/session/client/event-writer.js';

const call = { id: 'c', name: 'bash', title: 'make', kind: 'execute', status: 'completed' };
const emitLargeOutput = (emit) => {
  for (let index = 0; index < 1000; index++)
    emit({ type: 'tool_output', callId: `c${index % 2}`, text: `${'😀'.repeat(50_000)}${index}` });
};

it('retains the conversation, and only the end of 100 MB of output', () => {
  const transcript = new Transcript(1_000_000);
  transcript.add({ type: 'text', id: 't', text: 'Building.' });
  emitLargeOutput((event) => transcript.add(event));
  const texts = transcript.events.map(({ text }) => text);
  expect(transcript.cut).toBe(false);
  expect(texts).toHaveLength(3);
  expect(texts[0]).toBe('Building.');
  expect(texts[2]).toMatch(/^\[… earlier output not shown\]\n(😀){15000,16000}999$/u);
});

it('truncates output with a marker for a client that does not read, and keeps the connection', async () => {
  const stream = new PassThrough({ highWaterMark: 1 });
  const writer = new EventWriter(stream, expect.unreachable);
  const render = (event) => [event];
  writer.writeMessage({ id: 1 });
  await nextTick();
  emitLargeOutput((event) => writer.writeEvent(render, event));
  writer.writeMessage({ id: 2 });
  void writer.end().then(() => stream.end());
  const text = Buffer.concat(await stream.toArray()).toString();
  expect(text.length).toBeLessThan(5e6);
  expect(text.match(/not shown/g)).toHaveLength(2);
  expect(text.endsWith('{"id":2}\n')).toBe(true);
});

it.each([
  ['one\ntwo\n', 'one\ntwo\n'],
  ['other', 'one\n[The live output was interrupted. The complete result follows.]\nother'],
])('completes the output from the result %j when the tap has ended', (output, expectedText) => {
  const texts = [];
  const jobs = new JobTracker(({ text }) => texts.push(text));
  jobs.register('job', call.id);
  jobs.output('job', 'one\n', false);
  jobs.settle({ jobId: 'job', status: 'completed', detail: 'exit code: 0' });
  jobs.result({ ...call, output });
  expect(texts.join('')).toBe(expectedText);
});
