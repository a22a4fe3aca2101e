import { expect, it } from 'vitest';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

describeDsh('hnx-tap delete', () => {
  it.skipIf(!isAtLeast('0.2'))(
    'deletes several sessions, and reports each one that it cannot delete',
    async () => {
      const cliFixture = await createCliFixture({ dsh, shared: true });
      const listIds = async () =>
        parseJsonLines((await cliFixture.runPiped(['sessions', '--json', '--cwd', '.'])).stdout).map(
          ({ sessionId }) => sessionId,
        );
      for (const answer of ['One.', 'Two.', 'Three.'])
        await cliFixture.runPiped(['run', cliFixture.model.script([answer])]);
      await cliFixture.closeSessions();
      const [firstId, secondId, keptId] = await listIds();

      expect(await cliFixture.runPiped(['delete', firstId, ''])).toMatchObject({ exitCode: 2, stdout: '' });
      const result = await cliFixture.runPiped(['delete', firstId, 'unknown', firstId.slice(0, 8), secondId]);
      expect(result.exitCode).toBe(2);
      expect(result.stdout.match(/(?<=^Deleted )[\w-]+/gm)).toEqual([firstId, secondId]);
      expect(result.stderr.match(/no session "[\w-]+"/g)).toEqual(['no session "unknown"']);
      expect(await listIds()).toEqual([keptId]);
    },
  );
});
