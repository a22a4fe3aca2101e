import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { convertMentionsToText } from '../../src/dsh/session/prompt-mentions.js';
import { createUserEvent } from '../../src/mapper/mentions.js';

it('round-trips a mention with any name and content', async () => {
  const unit = fc.constantFrom('a', ' ', '\n', '"', '\\', '%', '#', '汉', '```', '\n\n⟦@a is "b"⟧');
  await fc.assert(
    fc.property(fc.string({ unit }), fc.string({ unit }), (name, text) => {
      const uri = `file:///x${encodeURIComponent(name)}#L2:3`;
      const mention = { type: 'resource', resource: { uri, text } };
      const { content } = createUserEvent(
        'u',
        convertMentionsToText([{ type: 'text', text: 'See ' }, mention]),
      );
      expect(content.map((block) => block.text ?? decodeURIComponent(block.uri))).toEqual([
        'See ',
        decodeURIComponent(uri),
      ]);
    }),
  );
});

it.each([
  [['a.py', 'file'], 'a.py\n\nfile'],
  [['第一', '', '第二'], '第一\n\n第二'],
  [['one ', 'two', '\nthree'], 'one two\nthree'],
])('separates the adjacent text blocks %j', (texts, expected) => {
  const blocks = convertMentionsToText(texts.map((text) => ({ type: 'text', text })));
  expect(createUserEvent('u', blocks).text).toBe(expected);
});
