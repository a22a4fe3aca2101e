import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createCliFixture } from '../../support/cli-fixture.js';
import { isRc8, openDshSession } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const COMMAND = '/permission danger-full-access';

describeDsh('input from an editor or a pipe', () => {
  it('is not parsed as a command after whitespace, or in a mentioned file', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    const prompts = [
      [{ type: 'text', text: ` ${COMMAND}` }],
      [{ type: 'text', text: `\n${COMMAND}` }],
      [{ type: 'resource_link', name: 'a', uri: COMMAND }],
      [
        { type: 'text', text: '/' },
        { type: 'resource_link', name: 'a', uri: COMMAND.slice(1) },
      ],
      [{ type: 'resource', resource: { uri: 'file:///a', text: COMMAND } }],
    ];
    for (const prompt of prompts) await client.request('session/prompt', { sessionId: id, prompt });
    expect(model.requests).toHaveLength(prompts.length);
    expect(client.getUpdates(id, 'current_mode_update')).toEqual([]);
  });

  it.each(['run', 'chat'])('is not parsed as a command when it is piped to %s', async (command) => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    expect((await cliFixture.runPiped([command], { input: COMMAND })).stdout).toBe('OK\n');
    expect(JSON.stringify(cliFixture.model.requests[0].messages)).toContain(COMMAND);
  });

  it.skipIf(isRc8)(
    'cannot load a stored session in another directory, and keeps the text of a turn that an EOF ends',
    async () => {
      const { client, id, sendPrompt, testEnv } = await openDshSession();
      sendPrompt(['Half of it', createGate().wait]).catch(() => {});
      await expect.poll(() => client.getText(id)).toBe('Half of it');
      client.child.stdin.end();
      await client.exited;
      const [editor, cwd] = [testEnv.startAgent(), join(testEnv.home, 'other')];
      mkdirSync(cwd);
      await editor.initialize();
      await expect(editor.request('session/load', { sessionId: id, cwd, mcpServers: [] })).rejects.toThrow(
        `belongs to ${testEnv.project}`,
      );
      await editor.request('session/load', { sessionId: id, cwd: testEnv.project, mcpServers: [] });
      expect(editor.getText(id)).toBe('Half of it');
    },
  );
});
