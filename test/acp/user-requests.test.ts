import { expect, it } from 'vitest';
import { CUSTOM_ANSWER_OPTION_ID } from '../../src/acp/questions.js';
import { sendUserRequest } from '../../src/acp/user-requests.js';

it.each([
  [false, '2', { selected: [], custom: '2' }],
  [true, '1，2', { selected: ['3', '5'] }],
])('with multiSelect %s, parses the typed answer %j', async (multiSelect, text, expected) => {
  const question = { id: 'q', question: 'How many?', multiSelect, options: [{ label: '3' }, { label: '5' }] };
  const response = await sendUserRequest(
    { kind: 'questions', call: { id: 'call' }, questions: [question] },
    {
      peer: {
        request: async () => ({ outcome: { outcome: 'selected', optionId: CUSTOM_ANSWER_OPTION_ID } }),
      },
      capabilities: {},
      formatPermissionParams: (params) => params,
      readCustomAnswer: async () => text,
    },
  );
  expect(response.answers).toEqual([{ id: 'q', ...expected }]);
});
