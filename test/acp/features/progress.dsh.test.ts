import { expect, it } from 'vitest';
import { getRetainedText } from '../../support/acp.js';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh } from '../../support/real-dsh.js';
import { openSharedSession, reopenSession } from './helpers.js';

describeDsh('Plan, title, usage and stop reason', () => {
  it('are each sent once', async () => {
    const { client, id, model } = await openSharedSession();
    const todos = [
      { content: 'Read', status: 'completed' },
      { content: 'Edit', status: 'in_progress' },
    ];
    const prompt = model.script([{ tool: 'todo_write', args: { todos } }], ['Cut sho', { end: 'length' }]);
    const { stopReason, usage } = await client.prompt(id, prompt);
    expect(stopReason).toBe('max_tokens');
    expect(usage).toEqual({ inputTokens: 200, outputTokens: 1, totalTokens: 201 });
    expect(client.getUpdates(id, 'plan')).toMatchObject([{ entries: todos }]);
    expect(client.getUpdates(id, 'session_info_update')[0].title).toBe(prompt);
    expect(client.getUpdates(id, 'usage_update')).toEqual(
      Array(2).fill({ sessionUpdate: 'usage_update', used: expect.any(Number), size: 1_000_000 }),
    );
    expect(client.getUpdates(id, 'token_usage')).toEqual([]);
  });

  const capabilities = { session: { tokenUsage: {} } };
  const replies = [[{ tool: 'todo_write', args: { todos: [] } }], ['Done.']];

  it('include token_usage for each model request if the client supports it', async () => {
    const { client, id, sendPrompt } = await openSharedSession({ capabilities });
    await sendPrompt(...replies);
    expect(client.getUpdates(id, 'token_usage').map(({ usage }) => usage.inputTokens)).toEqual([100, 100]);
  });

  it.skipIf(isRc8)('do not include token_usage in a replayed history', async () => {
    const { client, id, sendPrompt, testEnv } = await openSharedSession({ capabilities });
    await sendPrompt(...replies);
    await client.stop();
    const { client: loadingClient } = await reopenSession(testEnv, id, { capabilities });
    expect(loadingClient.getText(id)).toBe('Done.');
    expect(loadingClient.getUpdates(id, 'token_usage')).toEqual([]);
  });
});

describeDsh('Retries and compaction', () => {
  const capabilities = { session: { notices: {}, compaction: {} } };

  it('report a retry as a notice, and send its text as a new message', async () => {
    const { client, id, sendPrompt } = await openSharedSession({ capabilities });
    await sendPrompt(
      ['First', () => expect.poll(() => client.getText(id)).toBe('First'), { end: 'cut' }],
      ['Second'],
    );
    expect(client.getUpdates(id, 'notice').map(({ title }) => title)).toEqual([
      'The reply above was discarded',
      expect.stringMatching(/^Retrying.*1 of/),
    ]);
    expect(client.getText(id)).toBe('First\n\nSecond');
    expect(getRetainedText(client, id)).toBe('Second');
  });

  it('report a compaction as compaction_update, and do not send its summary as a message', async () => {
    const { client, id, sendPrompt } = await openSharedSession({ capabilities });
    await sendPrompt(['word '.repeat(5000)]);
    await sendPrompt(['Short.'], ['THE SUMMARY']);
    await client.prompt(id, '/compact');
    expect(client.getUpdates(id, 'compaction_update')).toMatchObject([
      { status: 'in_progress' },
      { status: 'completed', summary: [{ text: expect.stringContaining('THE SUMMARY') }] },
    ]);
    expect(client.getText(id)).not.toContain('THE SUMMARY');
    const usageUpdates = client.getUpdates(id, 'usage_update');
    expect(usageUpdates).toHaveLength(3);
    expect(usageUpdates[2].used).not.toBe(usageUpdates[1].used);
  });
});
