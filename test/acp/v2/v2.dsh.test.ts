import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { createBashStep, createEscalatedBashStep, getRetainedText, selectOption } from '../../support/acp.js';
import { startV2Client, toTextBlocks } from '../../support/acp-v2.js';
import { isRc8 } from '../../support/dsh-session.js';
import { createGate, createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const REPLAY_FROM_START = { type: 'start' };
const expectErrorCode = (promise, code) => expect(promise).rejects.toMatchObject({ code });

async function openV2Session(options = {}) {
  const testEnv = await createTestEnvironment({ dsh, shared: true });
  if (options.requiresDaemon) testEnv.useDaemon();
  const client = await startV2Client(testEnv, options);
  const created = await client.open(options.session);
  const id = created.sessionId;
  const { model } = testEnv;
  const waitForLine = (line) => expect.poll(() => client.getView(id).lines).toContain(line);
  const sendPrompt = (...replies) => client.sendPrompt(id, model.script(...replies));
  const setOption = (configId, value) =>
    client.agent.request('session/set_config_option', { sessionId: id, configId, type: 'id', value });
  return { testEnv, model, client, created, id, waitForLine, sendPrompt, setOption };
}

describeDsh('ACP v2', () => {
  it('retracts a discarded attempt, and steers, queues or rejects each prompt that is sent during a turn', async () => {
    const systemPrompt = { mode: 'append', content: toTextBlocks('Speak like a pirate.') };
    const { client, id, model, waitForLine } = await openV2Session({ session: { systemPrompt } });
    const waitForFirstText = () => waitForLine('message: First');
    const firstPrompt = model.script(
      [{ thought: 'Hm' }, 'First', waitForFirstText, { tool: 'bash', args: {} }, { end: 'cut' }],
      [{ thought: 'Ah' }, 'Sec', 'ond'],
    );
    expect(await client.sendPrompt(id, firstPrompt)).toMatchObject({ state: 'idle', stopReason: 'end_turn' });
    expect(client.getUpdates(id, 'token_usage')).toMatchObject([{ usage: { inputTokens: 100 } }]);
    expect(client.getView(id)).toMatchObject({
      lines: [`user: ${firstPrompt}`, 'thought: Ah', 'message: Second'],
      cards: [],
    });
    expect(JSON.stringify(model.requests[0])).toContain('Speak like a pirate.');

    const replyGate = createGate();
    await client.send(id, model.script(['One.', replyGate.wait], ['Two.']));
    await waitForLine('message: One.');
    const responses = ['left', '/rules', 'last'].map((text) => client.send(id, text));
    const abortController = new AbortController();
    const params = { sessionId: id, prompt: toTextBlocks('ABORTED') };
    const cancelledResponse = client.agent.request('session/prompt', params, {
      cancellationSignal: abortController.signal,
    });
    // This response proves that the agent has received the preceding prompts.
    await client.agent.request('auth/status', {});
    abortController.abort();
    await expectErrorCode(cancelledResponse, -32800);
    replyGate.open();
    const ids = (await Promise.all(responses)).map(({ messageId }) => messageId);
    await expect.poll(() => client.getStates(id)).toEqual(Array(4).fill(['running', 'end_turn']).flat());
    expect(client.getView(id).userIds.slice(2)).toEqual(ids);
    expect(client.getView(id).lines.slice(4, 8)).toEqual([
      'message: One.',
      'user: left',
      'message: Two.',
      'user: /rules',
    ]);

    await client.send(id, model.script(['Long.', createGate().wait]));
    await waitForLine('message: Long.');
    await client.send(id, '/diff');
    await waitForLine('message: No turn of this session has changes to show.\n\n');
    const expectedRejections = [client.send(id, 'QUEUED', 'key'), client.send(id, '/rules')].map((response) =>
      expectErrorCode(response, -32800),
    );
    await client.agent.notify('session/cancel', { sessionId: id });
    await Promise.all(expectedRejections);
    await client.sendPrompt(
      id,
      model.script([{ tool: 'todo_write', args: { todos: [{ content: 'Read', status: 'pending' }] } }], {
        status: 400,
      }),
      'key',
    );
    await expect
      .poll(() => client.getStates(id).slice(8))
      .toEqual(['running', 'cancelled', 'running', 'error']);
    expect(client.getUpdates(id, 'state_update').at(-1).error.message).toContain('400');
    expect(client.getUpdates(id, 'plan_update')).toMatchObject([
      { plan: { entries: [{ content: 'Read' }] } },
    ]);
    expect(JSON.stringify(model.requests.at(-1))).not.toMatch(/QUEUED|ABORTED/);
    expect(JSON.stringify(client.getView(id))).not.toMatch(/QUEUED|ABORTED/);

    const getPromptErrorCode = (overrides) =>
      client.raw.request('session/prompt', { ...params, ...overrides }).catch(({ error }) => error.code);
    const invalidParams = [
      { idempotencyKey: '' },
      { idempotencyKey: 'x'.repeat(256) },
      { idempotencyKey: 7 },
      { prompt: [] },
    ];
    expect(await Promise.all(invalidParams.map(getPromptErrorCode))).toEqual(Array(4).fill(-32602));
    expect(await getPromptErrorCode({ prompt: [{ type: 'audio', data: '', mimeType: 'audio/wav' }] })).toBe(
      -32602,
    );
    expect(await getPromptErrorCode({ sessionId: 'none' })).toBe(-32002);

    await client.send(id, model.script(['Closing.', createGate().wait]));
    await waitForLine('message: Closing.');
    await client.agent.request('session/close', { sessionId: id });
    expect(client.raw.getUpdates(id).at(-1)).toMatchObject({ state: 'idle', stopReason: 'cancelled' });
    expect(await client.agent.request('session/close', { sessionId: id })).toEqual({});
  });

  it('consumes the next prompt as a free-text answer, idempotently', async () => {
    const { client, id, model, waitForLine } = await openV2Session();
    client.answer = (params) => selectOption(params.options.at(-1).optionId);
    const questions = [
      { id: 'a', question: 'Which colour?', options: [{ label: 'Red' }, { label: 'Blue' }] },
    ];
    const prompt = model.script([{ tool: 'ask_user_question', args: { questions } }], ['Noted.']);
    const firstResponse = await client.send(id, prompt, 'first');
    await expect
      .poll(() => client.getUpdates(id, 'notice').at(-1)?.title)
      .toContain('next message is the answer');
    expect(await client.send(id, prompt, 'first')).toEqual(firstResponse);
    const answer = await client.send(id, 'Mauve', 'key');
    await waitForLine('message: Noted.');
    expect(await client.send(id, 'Mauve', 'key')).toEqual(answer);
    expect(client.getView(id).lines.slice(1)).toEqual(['user: Mauve', 'message: Noted.']);
    expect(JSON.stringify(model.requests[1].messages.at(-1))).toMatch(/tool.*Mauve/);
  });

  it('reports a subagent as a separate session', async () => {
    const { client, id, model, sendPrompt } = await openV2Session();
    await sendPrompt([
      { tool: 'subagent', args: { description: 'Helper', prompt: model.script(['Helped.']) } },
    ]);
    await expect.poll(() => client.getUpdates(id, 'subagent_update').at(-1)?.state?.state).toBe('idle');
    const [subagent] = client.getUpdates(id, 'subagent_update');
    expect(subagent.title).toMatch(/^Helper( \(agent-1\))?$/);
    expect(client.getView(subagent.sessionId).lines).toEqual(['message: Helped.']);
    expect(client.getUpdates(subagent.sessionId, 'token_usage')).toMatchObject([
      { usage: { inputTokens: 100 } },
    ]);
    await expect.poll(() => client.getUpdates(id, 'state_update').at(-1).state).toBe('idle');
  });

  it('supports permission requests, questions, modes, diffs and terminals', async () => {
    const { testEnv, client, created, id, sendPrompt, setOption } = await openV2Session();
    const requests = [];
    client.answer = (params) => requests.push(params) && selectOption(params.options[0].optionId);
    await sendPrompt([createEscalatedBashStep('echo 汉; exit 3')]);
    expect(requests).toMatchObject([
      {
        title: 'echo 汉; exit 3',
        description: expect.stringContaining('the test needs it'),
        subject: { type: 'tool_call', toolCall: { kind: 'execute' } },
      },
    ]);
    expect(requests[0].options.map(({ kind }) => kind)).toContain('allow_always');
    expect(client.getStates(id)).toEqual(['running', 'requires_action', 'running', 'end_turn']);
    const { cards, terminals } = client.getView(id);
    expect(terminals).toMatchObject([
      {
        command: 'echo 汉; exit 3',
        cwd: testEnv.project,
        output: expect.stringMatching(/^汉\n?$/),
        exitStatus: { exitCode: 3 },
      },
    ]);
    expect(cards[0].content).toContainEqual({ type: 'terminal', terminalId: terminals[0].terminalId });

    const path = join(testEnv.project, 'a.txt');
    await sendPrompt([{ tool: 'write', args: { file_path: path, content: 'one\n' } }]);
    expect(client.getView(id).cards[1].content).toEqual([
      {
        type: 'diff',
        changes: [{ operation: 'add', path }],
        patch: {
          format: 'git_patch',
          text: `diff --git ${path} ${path}\nnew file mode 100644\n--- /dev/null\n+++ ${path}\n@@ -0,0 +1,1 @@\n+one\n`,
        },
      },
    ]);

    expect(created.availableCommands).toContainEqual(
      expect.objectContaining({ type: 'command', name: 'plan' }),
    );
    expect((await setOption('plan_mode', 'on')).configOptions.at(-1)).toMatchObject({ currentValue: 'on' });
    await expectErrorCode(setOption('permission_preset', 'none'), -32602);
    await sendPrompt([{ tool: 'exit_plan_mode', args: { plan: '# The plan' } }]);
    expect(requests[1].description).toContain('# The plan');
    expect(client.getUpdates(id, 'config_option_update').at(-1).configOptions.at(-1).currentValue).toBe(
      'off',
    );
  });

  it.skipIf(!isAtLeast('0.2'))('selects a model, and reports and cancels a background command', async () => {
    const { client, created, id, sendPrompt, setOption } = await openV2Session();
    const { options } = created.configOptions.find(({ configId }) => configId === 'model');
    const { value } = options[0].options.at(-1);
    expect((await setOption('model', value)).configOptions[0].currentValue).toBe(value);
    await sendPrompt([createBashStep('echo up; sleep 600', { run_in_background: true })]);
    const getJobTerminal = () => client.getView(id).terminals[0];
    const { terminalId } = getJobTerminal();
    const getBackgroundWork = () => client.getUpdates(id, 'state_update').at(-1).background;
    await expect
      .poll(getJobTerminal)
      .toMatchObject({ output: expect.stringMatching(/up\n$/), capabilities: { cancel: {} } });
    expect(getBackgroundWork()).toEqual([{ type: 'terminal', terminalId }]);
    await client.agent.request('terminal/cancel', { sessionId: id, terminalId });
    await expect.poll(getBackgroundWork).toEqual([]);
    expect(getJobTerminal().exitStatus).toBeDefined();
    await expectErrorCode(client.agent.request('terminal/cancel', { sessionId: id, terminalId }), -32602);
  });

  it.skipIf(isRc8)(
    'preserves idempotency keys and message ids across a restart, and replays, lists, forks and deletes',
    async () => {
      const args = [fileURLToPath(new URL('../../support/plugins/mcp-server.mjs', import.meta.url))];
      const mcpServers = [{ type: 'stdio', name: 'own', command: process.execPath, args }];
      const { testEnv, client, id, model } = await openV2Session({ session: { mcpServers } });
      await client.sendPrompt(id, model.script([createBashStep('echo hi')], ['Done.']), 'first');
      expect(JSON.stringify(model.requests[0].tools)).toContain('mcp__own');
      await client.sendPrompt(id, '/permission read-only', 'second');
      const originalView = client.getView(id);
      expect(client.getUpdates(id, 'token_usage')).toHaveLength(2);
      await client.agent.request('session/close', { sessionId: id });
      await client.raw.stop();
      await testEnv.closeSessions();

      const restartedClient = await startV2Client(testEnv, {
        capabilities: { auth: { terminal: {} }, elicitation: { form: {} } },
      });
      const sendRequest = (method, params) => restartedClient.agent.request(method, params);
      expect(restartedClient.initialized.authMethods).toMatchObject([
        { type: 'terminal', methodId: 'hnx-tap-login' },
      ]);
      expect((await sendRequest('auth/status', {})).state).toBe('authenticated');
      await expectErrorCode(restartedClient.resume(id, { type: '_later' }), -32602);
      await expectErrorCode(restartedClient.resume(crypto.randomUUID()), -32002);
      await restartedClient.resume(id, REPLAY_FROM_START);
      const lastUpdateKinds = restartedClient.raw.messages
        .slice(-4)
        .map(({ params }) => params?.update.sessionUpdate);
      // The notice names the MCP server that this resume omits.
      expect(lastUpdateKinds).toEqual(['replay_complete', 'notice', 'state_update', undefined]);
      await expect
        .poll(() => restartedClient.getView(id))
        .toMatchObject({ lines: originalView.lines, userIds: originalView.userIds });
      expect(restartedClient.getView(id).terminals).toMatchObject([
        { output: expect.stringMatching(/^hi\n?$/), exitStatus: { exitCode: 0 } },
      ]);
      expect(restartedClient.raw.getUpdates(id, 'token_usage')).toEqual([]);
      const retryResponses = [
        await restartedClient.send(id, 'again', 'first'),
        await restartedClient.send(id, 'again', 'second'),
      ];
      expect(retryResponses.map(({ messageId }) => messageId)).toEqual(originalView.userIds);
      expect(model.requests).toHaveLength(2);

      restartedClient.answer = () => ({ action: 'accept', content: { other_1: 'Ada' } });
      await restartedClient.sendPrompt(id, '/plan');
      const questions = [{ id: 'name', question: 'Your name?' }];
      await restartedClient.sendPrompt(
        id,
        model.script([{ tool: 'ask_user_question', args: { questions } }]),
      );
      expect(JSON.stringify(model.requests.at(-1).messages.at(-1))).toContain('Ada');

      await sendRequest('session/set_title', { sessionId: id, title: 'Named' });
      const fork = await sendRequest('session/fork', { sessionId: id, cwd: testEnv.project });
      await restartedClient.sendPrompt(fork.sessionId, 'in the fork', 'first');
      await sendRequest('session/delete', { sessionId: id });
      expect((await sendRequest('session/list', {})).sessions).toMatchObject([{ title: 'Fork: Named' }]);
      expect(readdirSync(join(testEnv.home, '.hnx', 'prompts'))).toHaveLength(1);
    },
  );

  it('shares a session with a v1 client, and a prompt that is resent after a reconnect runs once', async () => {
    const { testEnv, client, id, model, waitForLine } = await openV2Session({ requiresDaemon: true });
    const v1Client = testEnv.startAgent();
    await v1Client.initialize();
    await v1Client.request('_hnx/attach', { sessionId: id });
    const replyGate = createGate();
    const text = model.script(
      ['Lost', replyGate.wait, { end: 'cut' }],
      ['Kept.', createEscalatedBashStep('true')],
      ['Done.'],
    );
    const { messageId } = await client.send(id, text, 'key');
    await waitForLine('message: Lost');
    client.raw.child.kill('SIGKILL');

    const reconnectedClient = await startV2Client(testEnv);
    await reconnectedClient.resume(id, REPLAY_FROM_START);
    expect(await reconnectedClient.send(id, text, 'key')).toEqual({ messageId });
    expect(reconnectedClient.getView(id).lines).toEqual([`user: ${text}`, 'message: Lost']);
    expect(reconnectedClient.getStates(id)).toEqual(['running']);
    const requestCancelled = Promise.withResolvers();
    const permissionRequested = Promise.withResolvers();
    reconnectedClient.answer = (_, signal) => {
      permissionRequested.resolve();
      signal.addEventListener('abort', requestCancelled.resolve);
      return requestCancelled.promise.then(() => ({ outcome: { outcome: 'cancelled' } }));
    };
    v1Client.onRequest = () => permissionRequested.promise.then(() => selectOption('allow-once'));
    replyGate.open();
    await requestCancelled.promise;
    await expect.poll(() => reconnectedClient.getStates(id).at(-1)).toBe('end_turn');
    await v1Client.prompt(id, 'from v1');
    await expect
      .poll(() => reconnectedClient.getView(id).lines)
      .toEqual([`user: ${text}`, 'message: Kept.', 'message: Done.', 'user: from v1', 'message: OK']);
    expect(v1Client.getText(id, 'user_message_chunk')).toBe(text);
    expect(getRetainedText(v1Client, id)).toBe('Kept.Done.OK');
    expect(reconnectedClient.getView(id).userIds[0]).toBe(messageId);
  });
});
