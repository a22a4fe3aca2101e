import { stripVTControlCharacters } from 'node:util';
import * as fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { createDisplay } from '../../../src/cli/terminal/display.js';
import { MarkdownRenderer } from '../../../src/cli/terminal/markdown/renderer.js';

vi.stubEnv('FORCE_COLOR', '1').stubEnv('NO_COLOR', undefined);

function createRenderer(columns = 40) {
  const printed = [];
  const renderer = new MarkdownRenderer(
    createDisplay(process.stderr),
    (lines) => printed.push(...lines),
    () => columns,
  );
  return {
    renderer,
    printed,
    getVisibleText: () => stripVTControlCharacters([...printed, ...renderer.liveRows].join('\n')),
  };
}

function renderChunks(chunks, columns?) {
  const { renderer, getVisibleText } = createRenderer(columns);
  for (const chunk of chunks) renderer.add(chunk);
  renderer.finalize();
  return getVisibleText();
}

it('renders headings, lists, quotes, tables and code', () => {
  const source = [
    ...[
      '# Title',
      '',
      '1. **Bold** and `code`, long enough to wrap around',
      '   - [a](https://b.c) ~5 or ~6',
    ],
    ...['     ```py', '     # not *a* heading', '', '       x = 1', '     ```', '> *one', '> two*', ''],
    ...['Fruit:', '| 名 | n |', '|---|--:|', '| 苹果 | 3 |', '| a | b | too many |', '', '    2*3*4'],
  ];
  expect(renderChunks([source.join('\n')]).split('\n')).toEqual([
    ...['Title', '', '1. Bold and code, long enough to wrap', '   around', '   • a (https://b.c) ~5 or ~6'],
    ...['     ```py', '     # not *a* heading', '     ', '       x = 1', '     ```', '▎ one', '▎ two', ''],
    ...['Fruit:', '名   │ n', '─────┼──', '苹果 │ 3', '| a | b | too many |', '', '    2*3*4'],
  ]);
});

it('wraps Chinese text, and starts no row with punctuation', () => {
  expect(renderChunks(['- 用 `npm test` 运行全部的测试吧，然后 commit 它。'], 16).split('\n')).toEqual([
    '• 用 npm test 运',
    '  行全部的测试',
    '  吧，然后',
    '  commit 它。',
  ]);
});

it.each([
  ['**注意：**这是测试。', '\x1b[1m注意：\x1b[22m这是测试。'],
  ['这是**“重点”**内容', '这是\x1b[1m“重点”\x1b[22m内容'],
  ['运行**(可选)**步骤', '运行\x1b[1m(可选)\x1b[22m步骤'],
  ['**注意：**run it', '\x1b[1m注意：\x1b[22mrun it'],
  ['**甲：**一，**乙：**二', '\x1b[1m甲：\x1b[22m一，\x1b[1m乙：\x1b[22m二'],
  ['これは*「強調」*です', 'これは\x1b[3m「強調」\x1b[23mです'],
  ['**스크립트(script)**는', '\x1b[1m스크립트(script)\x1b[22m는'],
  ['~~删除。~~保留', '\x1b[9m删除。\x1b[29m保留'],
  ['用**`npm`**安装', '用\x1b[1m\x1b[36mnpm\x1b[39m\x1b[22m安装'],
  ['- **注意：**测试', '• \x1b[1m注意：\x1b[22m测试'],
  ['变量_名称_不变 2 * 3 * 4', '变量_名称_不变 2 * 3 * 4'],
])('renders the emphasis in %s', (source, expectedRow) => {
  const { renderer, printed } = createRenderer();
  for (const character of source) renderer.add(character);
  renderer.finalize();
  expect(printed).toEqual([expectedRow]);
});

it('renders CJK emphasis in a heading, a quote and a table', () => {
  expect(renderChunks(['# **甲：**一\n> **乙：**二\n\n| **丙：**三 |\n|-|\n| **丁：**四 |'])).not.toContain(
    '*',
  );
});

it('shows each word immediately and exactly once, for any chunk boundaries', async () => {
  const marks = [
    '\n',
    '\n\n',
    '\n- ',
    '\n> ',
    '\n# ',
    '\n1. ',
    '\n    ',
    '\n```\n',
    '\n| ',
    ' | ',
    '\n|-|-|\n',
    '\n---\n',
  ];
  const mark = fc.constantFrom(' ', ' ', ' **', '** ', ' `', ' <b>', ' [', '](u) ', ']: ', '\n[', ...marks);
  await fc.assert(
    fc.property(
      fc.array(mark, { maxLength: 40 }),
      fc.integer({ min: 20, max: 90 }),
      (separators, columns) => {
        const chunks = separators.map((text, index) => text + String.fromCodePoint(0x4e00 + index));
        const findIdeographs = (text) => [...new Set(text.match(/\p{sc=Han}/gu))].sort();
        const { renderer, getVisibleText } = createRenderer(columns);
        for (const [index, chunk] of chunks.entries()) {
          renderer.add(chunk);
          expect(findIdeographs(getVisibleText())).toEqual(
            findIdeographs(chunks.slice(0, index + 1).join('')),
          );
        }
        expect(renderChunks([...chunks.join('')], columns)).toBe(renderChunks([chunks.join('')], columns));
      },
    ),
    { numRuns: 300 },
  );
});

it.each([
  ['line', '', 'word '],
  ['table', '| a | b |\n|-|-|\n', '| word | 1 |\n'],
  ['comment', '```js\n/*\n', 'word\n'],
])('bounds the live rows of a long %s, and loses no text', (_name, start, chunk) => {
  const { renderer, getVisibleText } = createRenderer();
  renderer.add(start + chunk.repeat(3000));
  expect(renderer.liveRows.length).toBeLessThan(400);
  expect(getVisibleText().match(/word/g)).toHaveLength(3000);
});
