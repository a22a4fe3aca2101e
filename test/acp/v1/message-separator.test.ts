import * as fc from 'fast-check';
import { Lexer } from 'marked';
import { expect, it } from 'vitest';
import { MessageSeparator } from '../../../src/acp/v1/message-separator.js';
import { AcpRenderer } from '../../../src/mapper/acp-renderer.js';

/** Returns the texts that an editor displays: consecutive chunks of one kind are concatenated. */
function renderTexts(events) {
  const separator = new MessageSeparator();
  const sequences = [];
  const renderer = new AcpRenderer('s', {}, (_, update) => {
    for (const { sessionUpdate: kind, content } of [...separator.getSeparators(update), update]) {
      if (sequences.at(-1)?.kind === kind) sequences.at(-1).text += content.text;
      else sequences.push({ kind, text: content.text });
    }
  });
  for (const event of events) {
    separator.handleEvent(event);
    renderer.render(event);
  }
  return sequences.map(({ text }) => text);
}

const createTextEvent = (id: string, text: string) => ({ type: 'text', id, text });

it.each([
  'plain',
  '```js\nlet a',
  '````md\n```\ninner\n```\n',
  '~~~\n```\n',
  '```\ndone\n```',
  '```\nhalf\n``',
  '```a``` is inline',
  '    ```\nindented',
  '1. Step\n   ```sh\n   ls',
  '- a\n  ```\n  b\nleft the list',
  '> ~~~~\n> quoted',
  '```\r\nwindows\r\n```\r\n',
  '<pre>\nraw\n',
  '<!-- a comment',
])(
  'renders the retraction notice and the next message outside of %j, for any chunk boundary',
  async (discardedText) => {
    await fc.assert(
      fc.property(fc.nat(discardedText.length), (splitIndex) => {
        const [text] = renderTexts([
          createTextEvent('a', discardedText.slice(0, splitIndex)),
          createTextEvent('a', discardedText.slice(splitIndex)),
          { type: 'retract', ids: ['a'], reason: '', lost: 'text' },
          createTextEvent('b', 'New'),
        ]);
        const blocks = new Lexer().lex(text).filter(({ type }) => type !== 'space');
        expect(blocks.slice(-2)).toMatchObject([
          { type: 'paragraph', text: '[The reply above was discarded.]' },
          { type: 'paragraph', text: 'New' },
        ]);
      }),
    );
  },
);

it('reopens a code block that a notice has interrupted', () => {
  const [text] = renderTexts([
    createTextEvent('a', '~~~py\none\n'),
    { type: 'notice', text: 'Hi' },
    createTextEvent('a', 'two\n~~~\nend'),
  ]);
  expect(text).toBe('~~~py\none\n~~~\n\n\n[Hi]\n\n~~~py\ntwo\n~~~\nend');
});

it('separates consecutive messages of the same role', () => {
  const createUserEvent = (id: string) => ({ type: 'user', id, text: id });
  const events = [
    createUserEvent('1'),
    { type: 'turn_end', reason: 'cancelled' },
    createUserEvent('2'),
    createUserEvent('3'),
  ];
  expect(renderTexts([...events, createTextEvent('a', 'A'), createTextEvent('b', 'B')])).toEqual([
    '1',
    '[The turn was cancelled.]',
    '2\n\n3',
    'A\n\nB',
  ]);
});
