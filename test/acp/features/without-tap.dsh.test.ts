/** The daemon never reuses a dsh without the tap, so these tests share one `hnx-tap acp` process. */
import { afterEach, beforeAll, expect, it } from 'vitest';
import { createHome } from '../../../fixtures/home.js';
import { RawClient } from '../../../fixtures/raw-client.js';
import { startModel } from '../../../src/self-test/model/server.js';
import { createBashStep, createEscalatedBashStep, getToolCalls } from '../../support/acp.js';
import { isRc8, NO_TAP } from '../../support/dsh-session.js';
import { cliCommand } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';
import { findSchemaErrors } from '../../support/schema.js';
import { recordPermissionRequests } from './helpers.js';

const schemaErrors = [];
let agent = null;

beforeAll(async () => {
  const model = await startModel();
  const home = createHome({ dsh, modelUrl: model.url });
  const client = new RawClient([...cliCommand, 'acp'], {
    cwd: home.project,
    env: { ...home.env, ...NO_TAP },
  });
  client.on('message', (message, method) => schemaErrors.push(...findSchemaErrors(message, method)));
  agent = { model, client, cwd: home.project, initializeResponse: client.initialize() };
  return async () => {
    await client.stop();
    await model.close();
    home.remove();
  };
});

afterEach(() => expect(schemaErrors.splice(0)).toEqual([]));

async function openSession() {
  const { model, client, cwd, initializeResponse } = agent;
  const initialized = await initializeResponse;
  const created = await client.request('session/new', { cwd, mcpServers: [] });
  return { model, client, initialized, created, id: created.sessionId };
}

describeDsh('Capabilities that match this dsh', () => {
  it('include history only if dsh can resume, and modes and commands only with the tap', async () => {
    const { client, id, initialized, created } = await openSession();
    expect(initialized.agentCapabilities.loadSession).toBe(isRc8 ? undefined : true);
    expect(initialized.agentCapabilities.sessionCapabilities?.fork).toBeUndefined();
    expect(created.modes).toBeUndefined();
    await expect(client.request('session/set_mode', { sessionId: id, modeId: 'plan' })).rejects.toThrow(
      /Method not found/,
    );
    expect(client.getUpdates(id, 'available_commands_update')).toEqual([]);
  });
});

describeDsh('Tool calls', () => {
  it('have the tool’s name as their title without the tap', async () => {
    const { client, id, model } = await openSession();
    await client.prompt(id, model.script([createBashStep('echo hi')]));
    expect(getToolCalls(client, id)).toMatchObject([
      { title: 'bash', status: 'completed', rawInput: { command: 'echo hi' } },
    ]);
  });
});

describeDsh('An approval', () => {
  it.skipIf(isRc8)('sets the tool call to pending without the tap', async () => {
    const { client, id, model } = await openSession();
    recordPermissionRequests(client, 'allow-once');
    await client.prompt(id, model.script([createEscalatedBashStep('true')]));
    const statuses = client.getUpdates(id).flatMap(({ status }) => status ?? []);
    expect(statuses.slice(-3)).toEqual(['pending', 'in_progress', 'completed']);
  });
});
