import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { getCompileCacheDirectory } from '../../../src/os/run-dir.js';
import { createBashStep, getToolCalls } from '../../support/acp.js';
import { createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

/** Returns the value of NODE_COMPILE_CACHE in a command of the model, after dsh has exited. */
async function readVariableInCommand(testEnv, env) {
  const { client, id } = await testEnv.openSession({ env });
  await client.prompt(id, testEnv.model.script([createBashStep('echo "[$NODE_COMPILE_CACHE]"')], ['Done.']));
  await client.stop();
  return getToolCalls(client, id)[0].rawOutput.output.trim();
}

describeDsh('the compile cache', () => {
  it('is populated by dsh, and hidden from the model’s commands', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    expect(await readVariableInCommand(testEnv, { NODE_COMPILE_CACHE: undefined })).toBe('[]');
    // The Python wheels are single executables, which may embed their compiled code.
    if (dsh.version === 'rc8')
      expect(
        readdirSync(getCompileCacheDirectory(testEnv.runDir), { recursive: true }).length,
      ).toBeGreaterThan(100);
  });

  it('is not used if the user has set NODE_COMPILE_CACHE', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const customCache = join(testEnv.home, 'own-cache');
    expect(await readVariableInCommand(testEnv, { NODE_COMPILE_CACHE: customCache })).toBe(
      `[${customCache}]`,
    );
    expect(existsSync(getCompileCacheDirectory(testEnv.runDir))).toBe(false);
  });
});
