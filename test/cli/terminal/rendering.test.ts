import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { formatApproval, formatToolResult } from '../../../src/cli/terminal/cards.js';
import { createDisplay } from '../../../src/cli/terminal/display.js';
import { escapeControl, toJsonLine, toSingleLine } from '../../../src/cli/terminal/text.js';
import { ThroughputTimer } from '../../../src/cli/terminal/throughput-timer.js';
import { escapeInvisible } from '../../../src/mapper/escape.js';

const display = createDisplay(process.stderr);

const createEditCall = (oldText, newText) => ({
  id: 'c',
  name: 'write',
  title: 'Write a.txt',
  kind: 'edit',
  status: 'completed',
  input: { file_path: 'a.txt', content: newText },
  diffs: [{ path: '/p/a.txt', oldText, newText }],
});
const createNumberedLines = (word) =>
  Array.from({ length: 20_000 }, (_, index) => `${word} ${index}\n`).join('');

describe('terminal text escaping', () => {
  it('emits no control character except tabs and line endings, and JSON round-trips all of them', () => {
    const unit = fc.oneof(
      fc.integer({ min: 0, max: 0xa0 }).map(String.fromCharCode),
      fc.constantFrom('汉', '😀', '\u202e'),
    );
    return fc.assert(
      fc.property(fc.string({ unit }), (text) => {
        for (const escapeText of [escapeControl, escapeInvisible, toSingleLine, toJsonLine])
          expect(escapeText(text).replace(/\r?\n|\t/g, '')).not.toMatch(/\p{Cc}/u);
        expect(JSON.parse(toJsonLine(text))).toBe(text);
      }),
    );
  });
});

describe('cards', () => {
  it('truncates a large diff in a result, and shows every line of it for approval', () => {
    const call = createEditCall(createNumberedLines('old'), createNumberedLines('new'));
    expect(formatToolResult(display, call, '/p').at(-1)).toContain('… 39960 more lines');
    const lines = formatApproval(display, call, undefined, '/p');
    expect(lines.filter((line) => /[-+] (old|new) \d+/.test(line))).toHaveLength(40_000);
  });

  it('shows an argument for approval if the diff does not contain it', () => {
    const call = {
      ...createEditCall('a', 'b'),
      input: { old_string: 'a', new_string: 'other', replace_all: true },
    };
    expect(formatApproval(display, call, undefined, '/p').join('\n')).toMatch(
      /new_string:.* other\n.*replace_all:.* true/,
    );
  });
});

describe('ThroughputTimer', () => {
  const text = { type: 'text', id: 'a', text: 'x' };
  const usage = { type: 'usage', inputTokens: 9, outputTokens: 50 };
  function measureThroughput(source, timedEvents) {
    const timer = new ThroughputTimer(0);
    for (const [now, event] of timedEvents) timer.add(event, source, now);
    return timer.throughput;
  }

  it('excludes tool time, latency and discarded attempts from the rate', () => {
    const timedEvents = [
      [300, text],
      [900, { type: 'retry' }],
      [2000, text],
      [2500, usage],
      [9000, { type: 'tool_result' }],
      [9400, text],
      [9900, usage],
    ];
    expect(measureThroughput('tap', timedEvents)).toEqual({ firstTokenMs: 300, tokensPerSecond: 100 });
  });

  it('times the whole request for committed blocks, and reports no rate for a burst', () => {
    const timedEvents = [
      [1999, text],
      [2000, usage],
    ];
    expect(measureThroughput('committed', timedEvents).tokensPerSecond).toBe(25);
    expect(measureThroughput('tap', timedEvents).tokensPerSecond).toBeUndefined();
  });
});
