import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { createBashStep, getRetainedText, getToolCalls, getUpdateOrder } from '../../support/acp.js';
import { isRc8, NO_DAEMON, NO_TAP } from '../../support/dsh-session.js';
import { createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';
import { openSharedSession, reopenSession } from './helpers.js';

const TODOS = [{ content: 'Write', status: 'pending' }];

/** Runs a turn with a retry, a thought, tool calls and a plan, then stops the client. */
async function createStoredSession() {
  const { client, id, model, testEnv, initialized } = await openSharedSession();
  expect(initialized.agentCapabilities.loadSession).toBe(true);
  await client.request('session/set_mode', { sessionId: id, modeId: 'danger-full-access' });
  const prompt = model.script(
    ['Discarded', () => expect.poll(() => client.getText(id)).toBe('Discarded'), { end: 'cut' }],
    [
      { thought: 'Hm.' },
      'Working.',
      createBashStep('echo hi; exit 2'),
      { tool: 'todo_write', args: { todos: TODOS } },
    ],
    [{ tool: 'write', args: { file_path: 'a.txt', content: 'a' } }],
    ['Done.'],
  );
  await client.prompt(id, prompt);
  await client.stop();
  return { liveClient: client, id, prompt, testEnv };
}

/** Asserts that `client` received the messages and the plan of the stored session before `response`. */
function expectReplayedMessages({ client, response }, { liveClient, id, prompt }) {
  const responseIndex = client.messages.findIndex((message) => message.result === response);
  expect(client.messages.slice(responseIndex).filter((message) => message.params?.update.content)).toEqual(
    [],
  );
  expect(client.getText(id, 'user_message_chunk')).toBe(prompt);
  expect(client.getText(id)).toBe(getRetainedText(liveClient, id));
  expect(client.getText(id, 'agent_thought_chunk')).toBe('Hm.');
  const kinds = ['user_message_chunk', 'agent_thought_chunk', 'agent_message_chunk', 'tool_call'];
  expect(getUpdateOrder(client, id, kinds)).toEqual([...kinds, 'agent_message_chunk']);
  expect(client.getUpdates(id, 'plan')).toEqual(liveClient.getUpdates(id, 'plan'));
}

describeDsh('History through session/load', () => {
  it.skipIf(isRc8)('has the retained text, tool calls and mode of the live session', async () => {
    const storedSession = await createStoredSession();
    const { liveClient, id, testEnv } = storedSession;
    const { client, response } = await reopenSession(testEnv, id);
    expectReplayedMessages({ client, response }, storedSession);
    expect(getToolCalls(client, id)).toEqual(getToolCalls(liveClient, id));
    expect(response.modes.currentModeId).toBe('danger-full-access');
  });

  it.skipIf(isRc8)('is replayed without the tap, with a warning for a session in plan mode', async () => {
    const storedSession = await createStoredSession();
    const { liveClient, id, testEnv } = storedSession;
    const planSession = await testEnv.openSession();
    await planSession.client.prompt(planSession.id, '/plan something');
    await planSession.client.stop();

    const { client, response } = await reopenSession(testEnv, id, { env: { ...NO_TAP, ...NO_DAEMON } });
    expectReplayedMessages({ client, response }, storedSession);
    expect(getToolCalls(client, id)).toMatchObject(
      getToolCalls(liveClient, id).map(({ toolCallId, status, rawInput }) => ({
        toolCallId,
        status,
        rawInput,
      })),
    );
    await client.prompt(id, testEnv.model.script(['More.']));
    expect(client.getText(id)).toBe('Working.Done.More.');

    await client.request('session/load', { sessionId: planSession.id, cwd: testEnv.project, mcpServers: [] });
    await expect.poll(() => client.stderr).toContain('is in plan mode, which it can leave only with the tap');
  });

  it.skipIf(isRc8)(
    'is replayed for a session that is open in this process, and rejected if another process has it open',
    async () => {
      const { client, id, model, testEnv } = await openSharedSession({ env: NO_DAEMON });
      const prompt = model.script(['Hi.']);
      await client.prompt(id, prompt);
      await client.prompt(id, `/plan ${prompt} again`);
      const expectedText = client.getText(id);
      client.messages.length = 0;
      await client.request('session/load', { sessionId: id, cwd: testEnv.project, mcpServers: [] });
      expect(client.getText(id, 'user_message_chunk')).toBe(`${prompt}/plan ${prompt} again`);
      expect(client.getText(id)).toBe(expectedText);
      await expect(reopenSession(testEnv, id)).rejects.toThrow(
        /open in another dsh process.\nClose it there first/,
      );
    },
  );

  it.skipIf(isRc8)(
    'has one entry per tool call after a rejected load, a close, concurrent loads and a reused call id',
    async () => {
      const { client, id, sendPrompt, testEnv } = await openSharedSession({ env: NO_DAEMON });
      const params = { sessionId: id, cwd: testEnv.project, mcpServers: [] };
      const turn = sendPrompt([{ ...createBashStep('sleep 60'), id: 'call_0' }]);
      await expect.poll(() => getToolCalls(client, id)[0]?.status).toBe('in_progress');
      await expect(client.request('session/load', params)).rejects.toThrow(/a turn is running.\nWait for it/);
      await Promise.all([client.request('session/close', { sessionId: id }), turn]);
      expect(getToolCalls(client, id)).toMatchObject([{ status: 'failed' }]);

      await Promise.all([
        client.request('session/load', params).then(() => (client.messages.length = 0)),
        client.request('session/load', params),
      ]);
      await sendPrompt([{ ...createBashStep('echo again'), id: 'call_0' }]);
      expect(getToolCalls(client, id)).toMatchObject([
        { toolCallId: 'call_0', title: 'sleep 60' },
        { toolCallId: 'call_0~2', title: 'echo again' },
      ]);
    },
  );
});

describeDsh('session/list with titles', () => {
  it.skipIf(isRc8)('filters by cwd, and omits empty and subagent sessions', async () => {
    const { client, id, sendPrompt, testEnv, model } = await openSharedSession();
    const otherDirectory = join(testEnv.home, '别处');
    mkdirSync(otherDirectory);
    const [, otherId] = [await client.newSession(testEnv.project), await client.newSession(otherDirectory)];
    await sendPrompt([{ tool: 'subagent', args: { description: 'Helper', prompt: model.script(['Hi.']) } }]);
    await client.prompt(otherId, 'Elsewhere');
    const listSessions = async (params) => (await client.request('session/list', params)).sessions;
    await expect
      .poll(async () => (await listSessions({})).map(({ sessionId }) => sessionId).sort())
      .toEqual([id, otherId].sort());
    expect(await listSessions({ cwd: otherDirectory })).toEqual([
      {
        sessionId: otherId,
        cwd: otherDirectory,
        title: 'Elsewhere',
        updatedAt: expect.stringMatching(/^20\d\d-.*Z$/),
      },
    ]);
  });

  it.skipIf(isRc8 || process.platform === 'win32')(
    'uses the DSH_HOME that a wrapper command sets',
    async () => {
      const testEnv = await createTestEnvironment({ dsh });
      const HN_ACP_COMMAND_DEEPSEEK = `env DSH_HOME=${testEnv.dshHome} ${testEnv.env.HN_ACP_COMMAND_DEEPSEEK}`;
      const { client, id } = await testEnv.openSession({
        env: { HN_ACP_COMMAND_DEEPSEEK, DSH_HOME: testEnv.project },
      });
      await client.prompt(id, 'Hello');
      await expect
        .poll(async () => (await client.request('session/list', {})).sessions)
        .toMatchObject([{ sessionId: id }]);
    },
  );
});
