import { expect, it } from 'vitest';
import { toElicitationParams } from '../../src/acp/questions.js';

const COLOR = { id: 'color', question: 'Which color?', options: [{ label: 'Red' }] };
const NAME = { id: 'name', header: 'Name', question: 'Which name?' };

it.each([[[COLOR]], [[NAME]], [[COLOR, NAME]]])(
  'includes the text of each question once (%#)',
  (questions) => {
    const json = JSON.stringify(toElicitationParams(questions));
    expect(json.match(/Which \w+\?/g)).toEqual(questions.map(({ question }) => question));
  },
);
