import { describe, expect, it } from 'vitest';
import { AcpRenderer } from '../../src/mapper/index.js';
import { createCliFixture, parseJsonLines } from '../support/cli-fixture.js';

async function runPrompt(prompt) {
  const { stdout, stderr } = await (await createCliFixture()).runPiped(['run', '--json', prompt]);
  const events = parseJsonLines(stdout);
  return { result: events.at(-1), events, stderr };
}

describe('text that arrives only over ACP', () => {
  it('is emitted, and does not affect the surrounding text', async () => {
    const { result, events } = await runPrompt('aside');
    expect(result.text.replaceAll('\n', '')).toBe(`${'la '.repeat(20)}Only on the wire.aside`);
    expect(events.filter(({ type }) => type === 'retract')).toEqual([]);
  });
});

describe('an event of an unknown shape', () => {
  it('is skipped and reported once, and the tap stays connected', async () => {
    const { result, stderr } = await runPrompt('odd');
    expect(result).toMatchObject({ text: 'odd', source: 'tap' });
    expect(stderr.match(/(?<=has ").*(?=" rows of an unknown shape)/g)).toEqual([
      'todo/write',
      'assistant/chunk',
      'big/number',
      'agent/assistant-stream',
    ]);
  });
});

describe('a notice for an editor without the notices capability', () => {
  it('is escaped as Markdown text', () => {
    const sentTexts = [];
    const renderer = new AcpRenderer('s', {}, (_, update) => sentTexts.push(update.content.text));
    renderer.render({ type: 'notice', text: 'a](b) ![c](d)\n\n# <e> *f*' });
    expect(sentTexts).toEqual(['\n\n[a\\](b) !\\[c\\](d) # \\<e> \\*f\\*]\n\n']);
  });
});
