import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { getToolCalls } from '../../support/acp.js';
import { isRc8, openDshSession } from '../../support/dsh-session.js';
import { createTestEnvironment } from '../../support/environment.js';
import { findProcesses } from '../../support/leaks.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const serverPath = fileURLToPath(new URL('../../support/plugins/mcp-server.mjs', import.meta.url));
const workingServer = {
  name: 'good',
  command: 'node',
  args: [serverPath],
  env: [{ name: 'GREETING', value: 'hello' }],
};
const mcpServers = [
  { name: 'missing', command: 'hnx-no-such-program', args: [], env: [] },
  { name: 'dies 早', command: 'node', args: ['-e', 'process.exit(1)'], env: [] },
  workingServer,
  { ...workingServer },
  { name: 'remote', type: 'http', url: 'not a URL', headers: [] },
];

describeDsh('the client’s MCP servers', () => {
  it.skipIf(isRc8).each(['session/new', 'session/resume', 'session/load'])(
    'are found on PATH, and %s opens with the working servers and reports the others',
    async (method) => {
      const { client, id, sendPrompt, model, testEnv } = await openDshSession({ shared: true });
      await sendPrompt(['Stored.']);
      await client.request('session/close', { sessionId: id });
      const { sessionId = id } = await client.request(method, {
        sessionId: id,
        cwd: testEnv.project,
        mcpServers,
      });
      await client.prompt(sessionId, model.script([{ tool: 'mcp__good__greet', args: {} }]));
      expect(getToolCalls(client, sessionId)).toMatchObject([
        { status: 'completed', content: [{ content: { text: '```\nhello\n```' } }] },
      ]);
      expect(client.getText(sessionId).match(/(?<=The MCP server ).*/g)).toEqual([
        expect.stringMatching(/^"missing" was skipped: "hnx-no-such-program" is not on PATH/),
        expect.stringMatching(/^"good" was skipped: .*duplicate/),
        expect.stringMatching(/^"remote" was skipped: .*HTTP\(S\) URL/),
        expect.stringMatching(/^"dies 早" was skipped: .*node exited/),
      ]);
    },
  );

  it.skipIf(isRc8)('are skipped and reported if they do not respond within the timeout', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const { client, id } = await testEnv.openSession({ env: { HNX_TEST_MCP_TIMEOUT_MS: '3000' } });
    await client.prompt(id, testEnv.model.script(['Stored.']));
    await client.request('session/close', { sessionId: id });
    const silentServer = { name: 'silent', command: 'sleep', args: ['604'], env: [] };
    for (const method of ['session/new', 'session/resume']) {
      const startTime = performance.now();
      const params = { sessionId: id, cwd: testEnv.project, mcpServers: [workingServer, silentServer] };
      const { sessionId = id } = await client.request(method, params);
      expect(performance.now() - startTime).toBeLessThan(30_000);
      await client.prompt(sessionId, testEnv.model.script([{ tool: 'mcp__good__greet', args: {} }]));
      expect(getToolCalls(client, sessionId)).toMatchObject([{ status: 'completed' }]);
      expect(client.getText(sessionId).match(/(?<=The MCP server ).*/g)).toEqual([
        expect.stringMatching(/^"silent" was skipped: it did not respond within 3 s/),
      ]);
    }
    await expect
      .poll(() => findProcesses(testEnv).filter(({ command }) => command.endsWith('sleep 604')))
      .toEqual([]);
  });

  it.runIf(isRc8)('are skipped if dsh does not support MCP', async () => {
    const { client, testEnv } = await openDshSession();
    const { sessionId } = await client.request('session/new', {
      cwd: testEnv.project,
      mcpServers: [workingServer],
    });
    await expect.poll(() => client.getText(sessionId)).toContain('"good" was skipped: dsh rejected it');
  });
});
