import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { cancelPrompt, createBashStep, getToolCalls, selectOption } from '../../support/acp.js';
import { isRc8 } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh } from '../../support/real-dsh.js';
import { openSharedSession } from './helpers.js';

const getOptionValues = (options) =>
  Object.fromEntries(options.map(({ id, currentValue }) => [id, currentValue]));
const getCurrentMode = (client, id) => client.getUpdates(id, 'current_mode_update').at(-1)?.currentModeId;
const getLastModelMessages = (model) => JSON.stringify(model.requests.at(-1).messages.slice(-3));

describeDsh('Slash commands', () => {
  it('are listed from dsh’s registry and return their output; other text is sent to the model', async () => {
    const { client, id, model } = await openSharedSession();
    expect(await client.prompt(id, '/permission read-only')).toEqual({ stopReason: 'end_turn' });
    const [{ availableCommands }] = client.getUpdates(id, 'available_commands_update');
    expect(availableCommands.map(({ name }) => name)).toEqual(
      expect.arrayContaining(['compact', 'goal', 'permission', 'plan']),
    );
    expect(client.getText(id)).toContain('read-only');
    expect(getCurrentMode(client, id)).toBe('read-only');
    expect(model.requests).toEqual([]);
    await client.prompt(id, '/etc/hosts is what?');
    expect(getLastModelMessages(model)).toContain('/etc/hosts is what?');
  });

  it('stay pending during the turn that they start, and can be cancelled', async () => {
    const { client, id, model } = await openSharedSession();
    await client.prompt(id, `/plan ${model.script([{ pauseMs: 100 }, 'Planned.'])}`);
    expect(client.getText(id)).toContain('Planned.');
    await client.prompt(id, '/plan off');
    const goalTurn = client.prompt(
      id,
      `/goal ${model.script(['Round one.'], ['Round two', createGate().wait])}`,
    );
    await expect.poll(() => client.getText(id)).toContain('Round one.\n\nRound two');
    cancelPrompt(client, id);
    expect(await goalTurn).toMatchObject({ stopReason: 'cancelled' });
    await client.prompt(id, model.script(['After.']));
    expect(client.getText(id)).toMatch(/Round twoAfter\.$/);
  });
});

describeDsh('Modes', () => {
  it('expose dsh’s presets and plan mode as modes and config options, which dsh enforces', async () => {
    const { client, id, sendPrompt, created, testEnv } = await openSharedSession();
    expect(created.modes.currentModeId).toBe('workspace-write');
    expect(created.modes.availableModes.map((mode) => mode.id)).toEqual([
      'read-only',
      'workspace-write',
      'danger-full-access',
      'plan',
    ]);
    const setOption = async (configId, value) =>
      getOptionValues(
        (await client.request('session/set_config_option', { sessionId: id, configId, value })).configOptions,
      );

    await client.request('session/set_mode', { sessionId: id, modeId: 'read-only' });
    await sendPrompt([createBashStep('touch inside')]);
    expect(await setOption('permission_preset', 'danger-full-access')).toMatchObject({
      permission_preset: 'danger-full-access',
      plan_mode: 'off',
    });
    await sendPrompt([createBashStep('touch ../outside')]);
    expect(existsSync(join(testEnv.project, 'inside'))).toBe(false);
    expect(existsSync(join(testEnv.home, 'outside'))).toBe(true);

    await setOption('plan_mode', 'on');
    await client.request('session/set_mode', { sessionId: id, modeId: 'workspace-write' });
    expect([
      ...new Set(client.getUpdates(id, 'current_mode_update').map((update) => update.currentModeId)),
    ]).toEqual(['read-only', 'danger-full-access', 'plan', 'workspace-write']);
    await expect(client.request('session/set_mode', { sessionId: id, modeId: 'yolo' })).rejects.toThrow(
      /unknown mode "yolo".*read-only/,
    );
  });
});

describeDsh('Model and effort options', () => {
  it.skipIf(isRc8)('are forwarded to dsh, and listed with hnx-tap’s options', async () => {
    const { client, id, sendPrompt, model } = await openSharedSession();
    const { configOptions } = await client.request('session/set_config_option', {
      sessionId: id,
      configId: 'reasoning_effort',
      value: 'max',
    });
    expect(getOptionValues(configOptions)).toMatchObject({
      model: expect.any(String),
      reasoning_effort: 'max',
      plan_mode: 'off',
    });
    await sendPrompt(['OK']);
    expect(JSON.stringify({ ...model.requests[0], messages: [], tools: [] })).toMatch(/effort":"max"/);
  });
});

describeDsh('Questions and plan review', () => {
  const formCapabilities = { elicitation: { form: {} } };
  const exitPlanReply = [{ tool: 'exit_plan_mode', args: { plan: '# The plan\n\nDo it.' } }];
  const options = [{ label: 'Red' }, { label: 'Blue' }];
  const questions = [
    { id: 'colours', question: 'Which colours?', options, multi_select: true },
    { id: 'name', question: 'Which name?' },
  ];

  it.each([
    [
      'an elicitation',
      formCapabilities,
      'elicitation/create',
      { action: 'accept', content: { answer_1: 'Approve' } },
    ],
    ['a permission request', {}, 'session/request_permission', selectOption('0')],
  ])('let the model exit plan mode through %s', async (_, capabilities, method, approval) => {
    const { client, id, sendPrompt } = await openSharedSession({ capabilities });
    const requests = [];
    client.onRequest = (method, params) =>
      requests.push({ method, paramsJson: JSON.stringify(params) }) && approval;
    await client.request('session/set_mode', { sessionId: id, modeId: 'plan' });
    await sendPrompt(exitPlanReply, ['Doing it.']);
    expect(requests).toEqual([{ method, paramsJson: expect.stringContaining('Do it.') }]);
    expect(getCurrentMode(client, id)).toBe('workspace-write');
    expect(getToolCalls(client, id)).toMatchObject([{ status: 'completed' }]);
  });

  it('return the user’s answers to ask_user_question, and are cancelled with the turn', async () => {
    const { client, id, sendPrompt, model } = await openSharedSession({ capabilities: formCapabilities });
    client.onRequest = () => ({ action: 'accept', content: { answer_1: ['Red', 'Blue'], other_2: '小明' } });
    await sendPrompt([{ tool: 'ask_user_question', args: { questions } }]);
    expect(getLastModelMessages(model)).toMatch(/colours.*Red.*Blue.*name.*小明/);

    client.onRequest = () => new Promise(() => cancelPrompt(client, id));
    expect(await sendPrompt([{ tool: 'ask_user_question', args: { questions } }])).toMatchObject({
      stopReason: 'cancelled',
    });
    expect(client.messages.filter(({ method }) => method === '$/cancel_request')).toHaveLength(1);
  });
});
