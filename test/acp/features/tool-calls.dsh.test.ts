import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import {
  cancelPrompt,
  createBashStep,
  createEscalatedBashStep,
  getToolCalls,
  selectOption,
} from '../../support/acp.js';
import { createPluginRow, isRc8 } from '../../support/dsh-session.js';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';
import { getTexts, openSharedSession, recordPermissionRequests } from './helpers.js';

/** From dsh 0.4 on a subagent has a name. */
const formatTitle = (description, name) => (isAtLeast('0.4') ? `${description} (${name})` : description);

describeDsh('Tool calls', () => {
  it('have a title, a kind, absolute locations, diffs, and a command’s output and exit status', async () => {
    const { client, id, sendPrompt, testEnv } = await openSharedSession();
    const [notesPath, newPath] = ['notes.txt', 'new.txt'].map((name) => join(testEnv.project, name));
    writeFileSync(notesPath, 'alpha\nbeta\n');
    await sendPrompt(
      [{ tool: 'read', args: { file_path: 'notes.txt' } }],
      [{ tool: 'edit', args: { file_path: 'notes.txt', old_string: 'beta', new_string: 'BETA' } }],
      [
        { tool: 'write', args: { file_path: 'new.txt', content: 'fresh\n' } },
        createBashStep('echo oops; exit 3'),
      ],
      [{ tool: 'read', args: { file_path: 'missing.txt' } }],
    );
    const createDiff = (path, oldText, newText) => [{ type: 'diff', path, oldText, newText }];
    const toolCalls = getToolCalls(client, id);
    expect(toolCalls).toMatchObject([
      {
        kind: 'read',
        status: 'completed',
        title: expect.stringContaining('notes.txt'),
        locations: [{ path: notesPath }],
      },
      {
        kind: 'edit',
        content: createDiff(
          notesPath,
          expect.stringContaining('alpha\nbeta'),
          expect.stringContaining('alpha\nBETA'),
        ),
      },
      { kind: 'edit', content: createDiff(newPath, null, 'fresh\n'), locations: [{ path: newPath }] },
      { kind: 'execute', title: 'echo oops; exit 3', rawOutput: { exitCode: 3 } },
      { kind: 'read', status: 'failed' },
    ]);
    expect(getTexts(toolCalls[3])).toEqual(['A test command', '```\noops\n```', 'Exit code 3']);
  });

  it('are pending while their arguments stream, and fail when the turn is cancelled', async () => {
    const { client, id, sendPrompt } = await openSharedSession();
    const getStatuses = () => getToolCalls(client, id).map(({ status }) => status);
    const waitUntilPending = () => expect.poll(getStatuses).toEqual(['pending']);
    const runningTurn = sendPrompt([{ ...createBashStep('sleep 60'), beforeArgs: waitUntilPending }]);
    await expect.poll(getStatuses).toEqual(['in_progress']);
    cancelPrompt(client, id);
    await runningTurn;
    expect(getStatuses()).toEqual(['failed']);
    const streamingTurn = sendPrompt([
      { ...createBashStep('true'), beforeArgs: () => new Promise(() => {}) },
    ]);
    await expect.poll(getStatuses).toEqual(['failed', 'pending']);
    cancelPrompt(client, id);
    await streamingTurn;
    expect(getStatuses()).toEqual(['failed', 'failed']);
  });

  it('are rendered for a tool from a user’s plugin', async () => {
    const { client, id, sendPrompt } = await openSharedSession({ rows: [createPluginRow('user-plugin')] });
    await sendPrompt([{ tool: 'weather', args: { city: 'Oslo' } }]);
    expect(getToolCalls(client, id)).toMatchObject([
      { title: 'Weather in Oslo', kind: 'fetch', status: 'completed' },
    ]);
  });
});

describeDsh('Calls to the client’s MCP tools', () => {
  it.skipIf(isRc8)('show the server’s result', async () => {
    const { client, model, testEnv } = await openSharedSession();
    const args = [fileURLToPath(new URL('../../support/plugins/mcp-server.mjs', import.meta.url))];
    const mcpServers = [
      { name: 'test', command: process.execPath, args, env: [{ name: 'GREETING', value: '你好' }] },
    ];
    const { sessionId } = await client.request('session/new', { cwd: testEnv.project, mcpServers });
    await client.prompt(sessionId, model.script([{ tool: 'mcp__test__greet', args: {} }]));
    expect(getToolCalls(client, sessionId).map(getTexts)).toEqual([['```\n你好\n```']]);
  });
});

describeDsh('Permission requests with the tool call and the reason', () => {
  it('show the command, or the diff, that is being approved', async () => {
    const { client, id, sendPrompt, testEnv } = await openSharedSession();
    await client.request('session/set_mode', { sessionId: id, modeId: 'read-only' });
    const requests = recordPermissionRequests(client, 'reject-once');
    const args = {
      file_path: 'new.txt',
      content: 'x',
      sandbox_permissions: 'workspace-write',
      justification: 'to save it',
    };
    await sendPrompt([createEscalatedBashStep('rm -r ../things')], [{ tool: 'write', args }]);
    expect(requests).toMatchObject([{ title: 'rm -r ../things', kind: 'execute' }, { kind: 'edit' }]);
    expect(getTexts(requests[0])[0]).toContain('the test needs it');
    expect(requests[1].content).toContainEqual({
      type: 'diff',
      path: join(testEnv.project, 'new.txt'),
      oldText: null,
      newText: 'x',
    });
    expect(getToolCalls(client, id).map(({ toolCallId }) => toolCallId)).toEqual(
      requests.map(({ toolCallId }) => toolCallId),
    );
  });

  it('are forwarded from a subagent that is allowed to request permission', async () => {
    const { client, id, sendPrompt, testEnv, model } = await openSharedSession({
      rows: [createPluginRow('user-plugin')],
    });
    const requests = [];
    client.onRequest = (_, params) => requests.push(params) && selectOption('allow-once');
    const createSubagentCall = (description, reply) => ({
      tool: 'subagent',
      args: { description, prompt: model.script(reply, ['Done.']) },
    });
    await sendPrompt([
      createSubagentCall('Helper', [createEscalatedBashStep('touch ../by-child')]),
      createSubagentCall('Other', ['Idle.']),
    ]);
    await expect.poll(() => existsSync(join(testEnv.home, 'by-child'))).toBe(true);
    const title = `${formatTitle('Helper', 'agent-1')}: touch ../by-child`;
    expect(requests).toMatchObject([{ sessionId: id, toolCall: { title } }]);
    expect(getToolCalls(client, id).map(({ status }) => status)).toEqual(Array(3).fill('completed'));
  });
});

describeDsh('Subagent progress', () => {
  const createTwoSubagentCalls = (model) =>
    ['A', 'B'].map((name) => ({
      tool: 'subagent',
      args: {
        description: `Helper ${name}`,
        prompt: model.script([createBashStep(`echo ${name}`)], [`${name} is done.`]),
      },
    }));

  it('is shown in the tool call that started the subagent', async () => {
    const { client, id, sendPrompt, model } = await openSharedSession();
    await sendPrompt(createTwoSubagentCalls(model));
    const getProgress = () => getToolCalls(client, id).map((toolCall) => getTexts(toolCall).at(-1));
    await expect
      .poll(getProgress)
      .toEqual(['A', 'B'].map((name) => `\`\`\`\n→ echo ${name}\n${name} is done.\n\`\`\``));
    expect(getToolCalls(client, id).map(({ title }) => title)).toEqual([
      'subagent Helper A',
      'subagent Helper B',
    ]);
    expect(client.getText(id)).not.toContain('is done');
  });

  it.each([
    ['its own session', { subagents: {} }],
    ['the parent’s session, for a client without subagents', {}],
  ])('includes token usage once, in %s', async (_description, capabilities) => {
    const { client, id, sendPrompt, model } = await openSharedSession({
      capabilities: { ...capabilities, session: { tokenUsage: {} } },
    });
    const prompt = model.script([createBashStep('true')], ['Helped.']);
    await sendPrompt([{ tool: 'subagent', args: { description: 'Helper', prompt } }]);
    const getInputTokens = (sessionId) =>
      client.getUpdates(sessionId, 'token_usage').map(({ usage }) => usage.inputTokens);
    const getSubagentId = () => client.getUpdates(id, 'subagent_update')[0]?.sessionId;
    // The subagent makes two model requests. The parent's count depends on when it is notified of the subagent's end.
    const subagentReportCount = capabilities.subagents ? 2 : 0;
    await expect.poll(() => model.requests.length).toBeGreaterThanOrEqual(4);
    await expect.poll(() => getInputTokens(getSubagentId())).toEqual(Array(subagentReportCount).fill(100));
    await expect.poll(() => model.requests.length - getInputTokens(id).length).toBe(subagentReportCount);
  });

  it('is sent as subagent_update if the client supports it', async () => {
    const { client, id, sendPrompt, model } = await openSharedSession({ capabilities: { subagents: {} } });
    await sendPrompt(createTwoSubagentCalls(model));
    const getSubagentUpdates = () => client.getUpdates(id, 'subagent_update');
    await expect
      .poll(() => getSubagentUpdates().filter(({ state }) => state?.state === 'idle'))
      .toHaveLength(2);
    const subagents = getSubagentUpdates()
      .filter(({ title }) => title)
      .map(({ sessionId, title }) => ({
        title,
        toolCallTitle: getToolCalls(client, sessionId)[0].title,
        text: client.getText(sessionId),
      }));
    expect(subagents.toSorted((a, b) => a.title.localeCompare(b.title))).toEqual(
      ['A', 'B'].map((name, index) => ({
        title: formatTitle(`Helper ${name}`, `agent-${index + 1}`),
        toolCallTitle: `echo ${name}`,
        text: `${name} is done.`,
      })),
    );
  });
});
