import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { listDaemons } from '../../src/daemon/connect.js';
import { createEscalatedBashStep } from '../support/acp.js';
import { isRc8 } from '../support/dsh-session.js';
import { describeDsh, dsh } from '../support/real-dsh.js';
import { createInstall } from './install.js';
import { createDaemonEnvironment } from './support.js';

describeDsh('a daemon whose install has been replaced', () => {
  it.skipIf(isRc8)('still serves approvals, rules and undo', async () => {
    const testEnv = await createDaemonEnvironment({ dsh });
    const { runCli, upgrade } = createInstall(testEnv);
    const writeStep = { tool: 'write', args: { file_path: 'new.txt', content: 'text' } };
    const prompt = testEnv.model.script([writeStep], [createEscalatedBashStep('true')], ['Done.']);
    const id = (await runCli('run', '--detach', prompt)).stdout;
    await expect.poll(() => listDaemons(testEnv.env)).toMatchObject([{ sessions: [{ state: 'waiting' }] }]);
    upgrade();
    expect(await runCli('attach', '--approve-all', id)).toMatchObject({ exitCode: 0, stdout: 'Done.' });
    expect((await runCli('run', '-c', '/rules add bash(touch *)')).exitCode).toBe(0);
    expect(existsSync(join(testEnv.project, 'new.txt'))).toBe(true);
    expect((await runCli('run', '-r', id, '/undo')).exitCode).toBe(0);
    expect(existsSync(join(testEnv.project, 'new.txt'))).toBe(false);
    const allowedPrompt = testEnv.model.script([createEscalatedBashStep('touch ../outside')], ['Allowed.']);
    expect(await runCli('run', '-r', id, allowedPrompt)).toMatchObject({ exitCode: 0, stdout: 'Allowed.' });
    expect(existsSync(join(testEnv.home, 'outside'))).toBe(true);
  });
});
