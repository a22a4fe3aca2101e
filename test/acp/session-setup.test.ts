import { expect, it } from 'vitest';
import { parseSessionSetup } from '../../src/acp/session-setup.js';

it('treats null setup parameters as omitted', () => {
  expect(parseSessionSetup({ systemPrompt: null, configOptions: null })).toEqual({ initialOptions: [] });
});
