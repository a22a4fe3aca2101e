import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import * as acp from '@agentclientprotocol/sdk';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { installAcpx } from '../../fixtures/acpx/install.js';
import { formatCommandLine } from '../../fixtures/home.js';
import { parseRows } from '../../fixtures/recordings.js';
import { cliCommand, createGate, createTestEnvironment } from '../support/environment.js';
import { describeDsh, dsh } from '../support/real-dsh.js';

describeDsh('third-party ACP clients', () => {
  it('acpx receives the deltas', async () => {
    const acpx = await installAcpx();
    const { model, project, env } = await createTestEnvironment({ dsh, shared: true });
    const replyGate = createGate();
    const args = [
      acpx,
      '--agent',
      formatCommandLine([...cliCommand, 'acp']),
      '--format',
      'json',
      'exec',
      model.script(['Hel', replyGate.wait, 'lo']),
    ];
    const chunks = [];
    for await (const line of execa(process.execPath, args, {
      cwd: project,
      env,
      extendEnv: false,
      stdin: 'ignore',
    })) {
      const update = JSON.parse(line).params?.update;
      if (update?.sessionUpdate !== 'agent_message_chunk') continue;
      chunks.push(update.content.text);
      replyGate.open();
    }
    expect(chunks).toEqual(['Hel', 'lo']);
  });

  it('the ACP SDK’s client receives the deltas, and hnx-tap exits when it closes stdin', async () => {
    const { model, project, env } = await createTestEnvironment({ dsh });
    const agent = execa(cliCommand[0], [cliCommand[1], 'acp'], {
      cwd: project,
      env,
      extendEnv: false,
      buffer: false,
    });
    const replyGate = createGate();
    const chunks = [];
    const { agent: dshAgent } = acp
      .client({ name: 'test' })
      .onNotification('session/update', ({ params: { update } }) => {
        if (update.sessionUpdate !== 'agent_message_chunk') return;
        chunks.push(update.content.text);
        replyGate.open();
      })
      .connect(acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)));
    await dshAgent.request('initialize', { protocolVersion: 1, clientCapabilities: {} });
    const { sessionId } = await dshAgent.request('session/new', { cwd: project, mcpServers: [] });
    await dshAgent.request('session/prompt', {
      sessionId,
      prompt: [{ type: 'text', text: model.script(['Hel', replyGate.wait, 'lo']) }],
    });
    await expect.poll(() => chunks).toEqual(['Hel', 'lo']);
    agent.stdin.end();
    expect((await agent).exitCode).toBe(0);
  });

  it('MCP servers and images are forwarded to dsh unchanged', async () => {
    const testEnv = await createTestEnvironment({ dsh });
    const stdinCopyPath = join(testEnv.home, 'stdin.jsonl');
    const teeCommand = formatCommandLine([
      process.execPath,
      fileURLToPath(new URL('../support/plugins/tee.mjs', import.meta.url)),
      stdinCopyPath,
    ]);
    const { client, id } = await testEnv.openSession({
      env: { HN_ACP_COMMAND_DEEPSEEK: `${teeCommand} ${testEnv.env.HN_ACP_COMMAND_DEEPSEEK}` },
    });
    const server = {
      name: 'm',
      command: process.execPath,
      args: [fileURLToPath(new URL('../support/plugins/mcp-server.mjs', import.meta.url))],
      env: [{ name: 'A', value: '汉' }],
      _meta: { x: 1 },
    };
    const image = {
      type: 'image',
      mimeType: 'image/png',
      data: 'iVBORw0KGgo'.repeat(100_000),
      annotations: { priority: 1 },
    };
    const sentRequests = [
      ['session/new', { cwd: testEnv.project, mcpServers: [server] }],
      ['session/prompt', { sessionId: id, prompt: [{ type: 'text', text: 'Look' }, image] }],
    ];
    // The requests can fail, depending on the dsh version and the model. Only their forwarding is tested.
    for (const [method, params] of sentRequests) await client.request(method, params).catch(() => {});
    const receivedRequests = parseRows(readFileSync(stdinCopyPath, 'utf8')).map(({ method, params }) => [
      method,
      params,
    ]);
    // If dsh rejects the MCP server, hnx-tap repeats the request without it.
    expect(receivedRequests).toEqual(expect.arrayContaining(sentRequests));
  });
});
