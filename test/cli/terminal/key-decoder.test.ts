import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { KeyDecoder } from '../../../src/cli/terminal/key-decoder.js';
import { formatKeyName } from '../../../src/cli/terminal/key-names.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Returns the decoded input, with a key as `<name>` and a paste as `{text}`. */
function decodeChunks(chunks: string[], delayMs = 1): string {
  let output = '';
  const decoder = new KeyDecoder((events) => {
    for (const event of events)
      if (event.kind === 'key') output += `<${formatKeyName(event.key)}>`;
      else output += event.isPasted ? `{${event.text}}` : event.text;
  });
  for (const chunk of chunks) {
    decoder.write(chunk);
    vi.advanceTimersByTime(delayMs);
  }
  vi.runAllTimers();
  return output;
}

it.each([
  ['\x1b[27;2;13~', '<shift-return>'],
  ['\x1b[13;2u', '<shift-return>'],
  ['\x1b[13;2:3u', ''],
  ['\x1b[13u', '<return>'],
  ['\x1b[Z', '<shift-tab>'],
  ['\x1b[9;2u', '<shift-tab>'],
  ['\x1b[99;5u', '<ctrl-c>'],
  ['\x1b[32;2u', ' '],
  ['\x07', '<ctrl-g>'],
  ['\x1b\r', '<meta-return>'],
  ['\x1b\x7f', '<meta-backspace>'],
  ['\x1bb', '<meta-b>'],
  ['\x1bOA', '<up>'],
  ['\x1b[1;5C', '<ctrl-right>'],
  ['\x1b\x1b[D', '<meta-left>'],
  ['\x1b[3~', '<delete>'],
  ['\x1b[24;8~', ''],
  ['\x1b[57399;129u', ''],
  ['\x1b[[A', ''],
  ['\x1b[2$', ''],
  ['\x1b[I', ''],
  ['\x1b[<0;12;34M', ''],
  ['\x1b[M #!', ''],
  ['\x1b[?2026;2$y', ''],
  ['\x1b]11;rgb:00/00/00\x07', ''],
  ['\x1bP>|tmux 3.5\x1b\\', ''],
  ['\x1b[200~一\r\n\x1b[Atwo\r\x1b[201~', '{一\n\x1b[Atwo\n}'],
])('decodes %j at every split', (sequence, expectedOutput) => {
  const input = `a${sequence}z`;
  const splits = [...input].map((_, index) => [input.slice(0, index), input.slice(index)]);
  for (const chunks of [[...input], ...splits]) expect(decodeChunks(chunks)).toBe(`a${expectedOutput}z`);
});

it('types no text for a sequence whose parts arrive late', () => {
  expect(decodeChunks(['\x1b[27;2;', '13~'], 5000)).toBe('<shift-return>');
  expect(decodeChunks([...'\x1b[13;2u'], 200)).toBe('<escape><shift-return>');
});

it('types the text that follows Escape or Alt-[', () => {
  expect(decodeChunks(['\x1b', 'O', 'K'], 100)).toBe('<escape>OK');
  expect(decodeChunks(['\x1b', '[', '\x1b[', 'a'], 1000)).toBe('<escape>[a');
});

it('treats several lines in one read as a paste', () => {
  expect(decodeChunks(['!one\r\ntwo\r', '\n'])).toBe('{!one\ntwo}<return>');
  expect(decodeChunks(['!\tone\r'])).toBe('{!\tone}<return>');
});

it('stays in a stalled paste until its end marker or Ctrl-C', () => {
  expect(decodeChunks(['\x1b[200~a', '\r', '\x03', 'b'], 1000)).toBe('{a}{\n}<ctrl-c>b');
});
