import { expect, it } from 'vitest';
import { AcpClientProfile } from '../../src/acp/client-profile.js';

it('escapes a title only where it is rendered as Markdown', () => {
  const toolCall = { kind: 'search', title: 'Glob **/__a__/b_c -- "d"' };
  expect(new AcpClientProfile({ name: 'zed', version: '0.226.4' }).escapeTitle(toolCall).title).toBe(
    String.raw`Glob \*\*/\_\_a\_\_/b_c -\- \"d\"`,
  );
  expect(new AcpClientProfile({ name: 'acpx', version: '1' }).escapeTitle(toolCall)).toEqual(toolCall);
});
