import { describe, expect, it } from 'vitest';
import { parseAnswer } from '../../../src/session/approvals/parse-answer.js';

const options = ['Tea', 'Milk', 'Soup'].map((label) => ({ label }));
const question = { id: 'q', question: 'Which?', options, multiSelect: true };

describe('parseAnswer', () => {
  it.each([
    ['1，2', ['Tea', 'Milk']],
    ['３', ['Soup']],
    ['３、１。', ['Soup', 'Tea']],
    ['1\u30002', ['Tea', 'Milk']],
    ['ｍｉｌｋ', ['Milk']],
  ])('selects options for %j', (input, selected) => {
    expect(parseAnswer(input, question)).toEqual({ selected });
  });

  it.each(['１杯茶，谢谢', '1.5'])('returns %j unchanged as a custom answer', (input) => {
    expect(parseAnswer(input, question)).toEqual({ custom: input });
  });

  it('rejects a number out of range, and several numbers for a single choice', () => {
    expect(parseAnswer('４', question)).toBeUndefined();
    expect(parseAnswer('1，2', { ...question, multiSelect: false })).toBeUndefined();
  });
});
