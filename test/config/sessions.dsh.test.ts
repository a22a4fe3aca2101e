import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { createCliFixture } from '../support/cli-fixture.js';
import { describeDsh, dsh, isAtLeast } from '../support/real-dsh.js';
import { writeConfig } from './config-home.js';

const SERVER = {
  command: process.execPath,
  args: [fileURLToPath(new URL('../support/plugins/mcp-server.mjs', import.meta.url))],
};

describeDsh('config.yaml and .mcp.json', () => {
  // The home is private, because config.yaml would affect the other tests of a shared one.
  it.skipIf(!isAtLeast('0.2'))('apply to the new sessions of editors and of the terminal', async () => {
    const cliFixture = await createCliFixture({ dsh });
    const { home, project, model } = cliFixture;
    cliFixture.useDaemon();
    const getToolNames = () => JSON.stringify(model.requests.at(-1).tools);
    const mcpServers = { pelican: SERVER };
    writeConfig(home, JSON.stringify({ model: 'deepseek-v4-pro', mode: 'read-only', mcpServers }));
    writeFileSync(join(project, '.mcp.json'), JSON.stringify({ mcpServers: { heron: SERVER } }));

    const { client, created, id: skippedId } = await cliFixture.openSession();
    expect(created.modes.currentModeId).toBe('read-only');
    const selectOption =
      (kind) =>
      (_method, { options }) => ({
        outcome: { outcome: 'selected', optionId: options.find((option) => option.kind === kind).optionId },
      });
    client.onRequest = selectOption('allow_once');
    await client.prompt(skippedId, 'one');
    expect(getToolNames()).toContain('pelican');
    expect(getToolNames()).not.toContain('heron');
    expect(client.getText(skippedId)).toContain('hnx-tap mcp approve');

    const id = await client.newSession(project);
    client.onRequest = selectOption('allow_always');
    await client.prompt(id, 'two');
    const request = client.messages.findLast(({ method }) => method === 'session/request_permission');
    expect(JSON.stringify(request.params.toolCall.content)).toContain('mcp-server.mjs');
    expect(getToolNames()).toContain('heron');
    expect(model.requests.at(-1).model).toBe('deepseek-v4-pro');
    await client.request('session/close', { sessionId: id });

    writeConfig(home, 'model: deepseek-flash');
    const resumed = await client.request('session/resume', { sessionId: id, cwd: project, mcpServers: [] });
    expect(resumed.modes.currentModeId).toBe('read-only');
    await cliFixture.runPiped(['run', '-r', id, 'three']);
    expect(model.requests.at(-1).model).toBe('deepseek-v4-pro');
    await cliFixture.runPiped(['run', 'four']);
    expect(model.requests.at(-1).model).toBe('deepseek-flash');
    expect(getToolNames()).toContain('heron');

    writeConfig(home, '\nmodel: absent');
    expect(await cliFixture.runPiped(['run', 'five'])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/config\.yaml:2: .*"absent".*deepseek-flash/),
    });
    expect((await cliFixture.runPiped(['run', 'six', '-m', 'deepseek-flash'])).exitCode).toBe(0);
  });
});
