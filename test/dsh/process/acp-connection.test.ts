import { describe, expect, it } from 'vitest';
import { createCliFixture } from '../../support/cli-fixture.js';
import { createWrapperEnv } from './wrapper.js';

describe.skipIf(process.platform === 'win32')('the ACP connection', () => {
  it.each([String.raw`\033]0;title\007\033[?25l`, '{"progress":{"done":1}} {"'])(
    'parses a response that follows the non-protocol output %s',
    async (strayOutput) => {
      const cliFixture = await createCliFixture();
      const env = createWrapperEnv(cliFixture, `printf '${strayOutput}'`);
      const { client, id } = await cliFixture.openSession({ env });
      expect(id).toBeTypeOf('string');
      await expect.poll(() => client.stderr).toMatch(/title|progress/);
    },
  );
});
