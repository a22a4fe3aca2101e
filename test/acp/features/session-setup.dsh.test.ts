import { globSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';
import { ESCALATION, getTexts, openSharedSession, recordPermissionRequests } from './helpers.js';

const getValues = ({ configOptions }) =>
  Object.fromEntries(configOptions.map(({ id, currentValue }) => [id, currentValue]));

const pickOptions = ({ modes, configOptions }) => ({ modes, configOptions });

describeDsh('Options and a system prompt at session setup', () => {
  it.skipIf(!isAtLeast('0.2'))('returns the options of a new, a live and a stored session', async () => {
    const { client, testEnv, model } = await openSharedSession();
    const workspace = { cwd: testEnv.project, mcpServers: [] };
    const queryOptions = (sessionId) =>
      client.request('session/options', { cwd: testEnv.project, sessionId });
    const countSessionLogs = () => globSync('sessions/*/*', { cwd: testEnv.dshHome }).length;
    const logCount = countSessionLogs();
    const defaults = await queryOptions(null);
    expect(countSessionLogs()).toBe(logCount);
    expect(defaults).toEqual(pickOptions(await client.request('session/new', workspace)));

    const otherModel = defaults.configOptions[0].options[0].options.at(-1).value;
    const created = await client.request('session/new', {
      ...workspace,
      systemPrompt: { mode: 'append', content: [{ type: 'text', text: 'Reply in Latin.' }] },
      configOptions: [
        { configId: 'model', value: otherModel },
        { configId: 'permission_preset', value: 'read-only' },
        { configId: 'plan_mode', value: 'unknown' },
        { configId: 'unknown', type: 'boolean', value: true },
      ],
    });
    const { sessionId } = created;
    expect(getValues(created)).toMatchObject({
      model: otherModel,
      permission_preset: 'read-only',
      plan_mode: 'off',
    });
    await client.prompt(sessionId, model.script(['Salve.']));
    expect(JSON.stringify(model.requests)).toContain('Reply in Latin.');
    expect(client.getUpdates(sessionId, 'config_option_update')).toEqual([]);
    expect(await queryOptions(sessionId)).toEqual(pickOptions(created));

    await client.request('session/close', { sessionId });
    await testEnv.closeSessions();
    const stored = await queryOptions(sessionId);
    expect(stored).toEqual(pickOptions(await client.request('session/resume', { ...workspace, sessionId })));
  });

  it.skipIf(!isAtLeast('0.2'))(
    'includes the configured settings in the options of a new session',
    async () => {
      const { testEnv } = await openSharedSession();
      const client = testEnv.startAgent(undefined, { HNX_MODE: 'plan', HNX_EFFORT: 'max' });
      await client.initialize();
      const options = await client.request('session/options', { cwd: testEnv.project });
      expect(getValues(options)).toMatchObject({ plan_mode: 'on', reasoning_effort: 'max' });
      const created = await client.request('session/new', { cwd: testEnv.project, mcpServers: [] });
      expect(options).toEqual(pickOptions(created));
    },
  );

  it.skipIf(!isAtLeast('0.2'))('rejects an unknown session and invalid setup parameters', async () => {
    const { client, testEnv } = await openSharedSession();
    const workspace = { cwd: testEnv.project, mcpServers: [] };
    const sessionId = crypto.randomUUID();
    for (const method of ['session/load', 'session/resume', 'session/options'])
      await expect(client.request(method, { ...workspace, sessionId })).rejects.toMatchObject({
        error: { code: -32002, data: { sessionId } },
      });
    const entry = { configId: 'plan_mode', value: 'on' };
    for (const params of [
      { configOptions: [entry, entry] },
      { configOptions: [{ configId: 'plan_mode' }] },
      { systemPrompt: { mode: 'override', content: [{ type: 'text', text: 'a' }] } },
    ])
      await expect(client.request('session/new', { ...workspace, ...params })).rejects.toMatchObject({
        error: { code: -32602 },
      });
  });

  it.skipIf(!isAtLeast('0.2'))('sends the kind first, the diff first, and plan_update', async () => {
    const { client, id, testEnv, sendPrompt } = await openSharedSession({ capabilities: { plan: {} } });
    writeFileSync(join(testEnv.project, 'a.txt'), 'old\n');
    const requests = recordPermissionRequests(client, 'allow-once');
    await sendPrompt(
      [{ tool: 'read', args: { file_path: 'a.txt' } }],
      [{ tool: 'edit', args: { file_path: 'a.txt', old_string: 'old', new_string: 'new', ...ESCALATION } }],
      [{ tool: 'todo_write', args: { todos: [{ content: 'Test', status: 'pending' }] } }],
      ['Done.'],
    );
    expect(client.getUpdates(id, 'tool_call').map(({ kind }) => kind)).toEqual(['read', 'edit', 'other']);
    expect(requests[0].content[0]).toMatchObject({ type: 'diff' });
    expect(getTexts(requests[0]).join()).toContain('to save');
    expect(client.getUpdates(id, 'plan')).toEqual([]);
    expect(client.getUpdates(id, 'plan_update').at(-1).plan).toMatchObject({
      type: 'items',
      entries: [{ content: 'Test' }],
    });
  });
});
