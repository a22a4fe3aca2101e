import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, getToolCalls } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';
import { getTexts, openSharedSession, reopenSession } from './helpers.js';

/** Before 0.2, dsh emits no job events. */
const isBefore02 = !isAtLeast('0.2');

describeDsh('A background command', () => {
  const blockingCommand = 'until [ -e go ]; do sleep 0.05; done; exit 7';

  it.skipIf(isBefore02)(
    'stays in progress after its tool call returns, and then gets its exit code',
    async () => {
      const { client, id, sendPrompt, testEnv } = await openSharedSession();
      await sendPrompt([createBashStep(blockingCommand, { timeoutMs: 300 })]);
      const getToolCall = () => getToolCalls(client, id)[0];
      expect(getToolCall().status).toBe('in_progress');
      expect(getToolCall().rawOutput).toBeUndefined();
      expect(getTexts(getToolCall()).join('\n')).toContain('continues in the background');
      writeFileSync(join(testEnv.project, 'go'), '');
      await expect.poll(getToolCall).toMatchObject({ status: 'failed', rawOutput: { exitCode: 7 } });
      expect(getTexts(getToolCall()).join('\n')).not.toContain('background');
    },
  );

  it.skipIf(isBefore02)('fails when its session is closed', async () => {
    const { client, id, sendPrompt } = await openSharedSession();
    await sendPrompt([createBashStep(blockingCommand, { run_in_background: true })]);
    await client.request('session/close', { sessionId: id });
    expect(getToolCalls(client, id)).toMatchObject([{ status: 'failed' }]);
  });

  it.skipIf(isBefore02)('is reported and terminated by `run`, and is replayed as failed', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { stderr } = await cliFixture.runPiped([
      'run',
      cliFixture.model.script([createBashStep(blockingCommand, { timeoutMs: 300 })], ['Left.']),
    ]);
    expect(stderr).toContain(`… $ ${blockingCommand} (running in the background)`);
    expect(stderr).toContain(`Ending the background job: $ ${blockingCommand}`);
    const [, id] = /session (\S+)/.exec(stderr);
    const { client } = await reopenSession(cliFixture, id);
    expect(getToolCalls(client, id)).toMatchObject([{ status: 'failed' }]);
  });

  it.skipIf(isBefore02)('fails when dsh is killed', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const { client, id } = await cliFixture.openSession();
    await client.prompt(id, cliFixture.model.script([createBashStep(blockingCommand, { timeoutMs: 300 })]));
    process.kill(await cliFixture.getDshPid(), 'SIGKILL');
    await expect.poll(() => getToolCalls(client, id)).toMatchObject([{ status: 'failed' }]);
  });
});
