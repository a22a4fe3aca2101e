import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it, onTestFinished } from 'vitest';
import { installClaw } from '../../fixtures/claw/install.js';
import { describeDsh } from '../support/real-dsh.js';
import { useClawFixture } from './support/claw-fixture.js';
import { listClawProcesses } from './support/project.js';

const createAction = (id, tool, input) => ({ schemaVersion: 1, id, tool, input });
const createClawDirectory = ({ directory }) => mkdirSync(join(directory, '.claw'));

describeDsh('the plugin, with injected claw faults', () => {
  const clawFixture = useClawFixture({ claw: 'fake' });

  /** Opens a session with a plan. `sendActions` makes the fake claw reply with the given `hostActions`. */
  async function openWithHostActions() {
    const model = await clawFixture.openSession({ settings: {} });
    await model.callClaw('plan.create', { title: 'Plan' });
    const sendActions = (...hostActions) => {
      model.configureClaw({ hostActions });
      return model.callClaw('plan.edit', { summary: 'Edited' });
    };
    return { model, sendActions };
  }

  it('includes the restored plan in the first model request when claw is slow', async () => {
    const settings = { faults: { context: 'hold' } };
    const model = await clawFixture.openSession({ settings, prepare: createClawDirectory });
    await expect.poll(() => model.readLog('context')).toHaveLength(1);
    await execa('claw', ['session', 'open'], {
      cwd: model.directory,
      env: {
        ...clawFixture.env,
        CLAW_SESSION_ID: model.id,
        CLAW_SESSION_DAEMON_RUNTIME_DIR: join(model.directory, '.claw'),
      },
      input: JSON.stringify({ operation: 'plan.create', input: { title: 'From before' } }),
    });
    model.configureClaw({});
    expect(await model.readSnapshot()).toMatch(/Plan: 0\/1 From before\nStatus: process.discussing/);
    await expect.poll(() => model.readLog('internal-daily-maintenance')).toHaveLength(1);
  });

  it('ignores a repeated action id, and a goal action that does not apply to the goal phase', async () => {
    const { model, sendActions } = await openWithHostActions();
    const create = createAction('1', 'create_goal', { objective: 'First' });
    expect(
      (await sendActions(create, createAction('2', 'create_goal', { objective: 'First' }))).goalSync,
    ).toEqual(['1', '2']);
    expect((await model.readGoal()).objective).toContain('First');
    await sendActions(createAction('3', 'update_goal', { status: 'blocked' }));
    const completedGoal = await model.readGoal();
    expect(completedGoal.phase).toBe('complete');
    const repeated = await sendActions(create, createAction('4', 'update_goal', { status: 'complete' }));
    expect(repeated.goalSync).toEqual(['4']);
    expect(repeated.hostEffectFailures).toBeUndefined();
    expect(await model.readGoal()).toEqual(completedGoal);
  });

  it('completes a paused goal, but does not block it', async () => {
    const { model, sendActions } = await openWithHostActions();
    await sendActions(createAction('1', 'create_goal', { objective: 'First' }));
    const { id, revision } = await model.readGoal();
    await model.callTool('update_goal', { goal_id: id, revision, action: 'pause' });
    await sendActions(createAction('2', 'update_goal', { status: 'blocked' }));
    expect((await model.readGoal()).phase).toBe('paused');
    await sendActions(createAction('3', 'update_goal', { status: 'complete' }));
    expect((await model.readGoal()).phase).toBe('complete');
  });

  it('reports actions that it cannot apply, applies the rest, and clears the list for an empty plan', async () => {
    const { model, sendActions } = await openWithHostActions();
    const plan = [{ step: ' Kept ', status: 'active' }, { step: ' ' }];
    const invalidActions = [
      null,
      { ...createAction('1', 'create_goal', {}), schemaVersion: 2 },
      createAction('2', 'dance', {}),
    ];
    const result = await sendActions(
      ...invalidActions,
      createAction('3', 'update_plan', { plan: [] }),
      createAction('4', 'update_plan', { plan }),
    );
    expect(result.ok).toBe(true);
    const codes = result.hostEffectFailures.map(({ code }) => code);
    expect(codes).toEqual(['INVALID_ACTION', 'UNSUPPORTED_SCHEMA', 'UNSUPPORTED_TOOL']);
    await sendActions(createAction('5', 'update_plan', { plan: [] }));
    await expect.poll(() => model.getPlanUpdates().slice(1)).toEqual([['in_progress:Kept'], []]);
  });

  it("keeps the process and the prompt until claw's maintenance has finished, then reclaims the process", async () => {
    const model = await clawFixture.openSession({ settings: { faults: { 'completion.refresh': 'hold' } } });
    await model.startPlan();
    model.editProjectSettings((settings) => Object.assign(settings.memory.embedding, { enabled: true }));
    await model.callClaw('plan.done');
    await model.sendReply('Shipped.');
    await expect.poll(model.getOutputText).toContain('Shipped.');
    expect(model.readLog('session.close')).toEqual([]);
    // claw skips this refresh, so the plugin runs one.
    model.configureClaw({ faults: { 'completion.refresh': 'busy' } });
    await model.turn;
    expect(existsSync(join(model.directory, '.claw', 'index.json'))).toBe(true);
    await expect.poll(() => listClawProcesses(model.id)).toEqual([]);
    expect(model.readLog('session')).toHaveLength(1);
  });

  it('rejects an older claw, shows the upgrade instructions, and works after the upgrade', async () => {
    const model = await clawFixture.openSession({
      settings: { version: '0.2.26' },
      prepare: createClawDirectory,
    });
    expect((await model.callClaw('plan.create', { title: 'Plan' })).code).toBe('CLAW_VERSION_UNSUPPORTED');
    expect((await model.callClaw('context')).code).toBe('CLAW_VERSION_UNSUPPORTED');
    expect(model.readLog()).toEqual([]);
    expect(model.getOutputText().match(/requires claw 0\.2\.83.*0\.2\.26.*npm install -g/g)).toHaveLength(1);
    model.configureClaw({});
    expect(await model.callClaw('plan.create', { title: 'Plan' })).toMatchObject({ ok: true });
  });

  it.each([
    [{ faults: { 'plan.done': 'exit' } }, { code: 'CLAW_OUTCOME_UNKNOWN' }, 'reply was lost'],
    [{ faults: { 'plan.done': 'committed' } }, { code: 'FOCUS_RELEASE_FAILED' }, 'reply was lost'],
    [
      { dispatchSchemaVersion: 3 },
      { ok: true, dispatch: { code: 'CLAW_DISPATCH_UNSUPPORTED' } },
      'Update hnx-tap',
    ],
  ])('ends the goal and reports the missing closeout, given %j', async (settings, expected, cause) => {
    const model = await clawFixture.openSession({ settings });
    await model.callClaw('plan.create', { title: 'Plan', tasks: [{ title: 'Write' }] });
    expect(await model.callClaw('plan.done', { retrospective: 'Fine' })).toMatchObject(expected);
    expect((await model.readGoal()).phase).toBe('complete');
    await expect.poll(model.getOutputText).toMatch(new RegExp(`"Plan" was not recorded.*${cause}`));
    expect(model.readLog('plan.done')).toHaveLength(1);
  });

  it('cancels a turn while claw is unresponsive', async () => {
    const model = await clawFixture.openSession({ settings: { faults: { 'plan.create': 'hang' } } });
    await model.sendReply({ tool: 'claw_run', args: { operation: 'plan.create', args: { title: 'Plan' } } });
    await expect.poll(() => model.readLog('hanging')).toHaveLength(1);
    model.cancel();
    expect((await model.turn).stopReason).toBe('cancelled');
    await expect.poll(() => listClawProcesses(model.id)).toEqual([]);
  });

  it('reports the remedy when the embedding model cannot be stored', async () => {
    const model = await clawFixture.openSession({ settings: { faults: { embedding: 'fail' } } });
    await model.startPlan();
    model.editProjectSettings((settings) => Object.assign(settings.memory.embedding, { enabled: true }));
    expect(await model.callClaw('search', { query: 'any' })).toMatchObject({
      unavailable: { code: 'MEMORY_VECTOR_INDEX_REQUIRED' },
      indexRefreshError: expect.stringContaining('`claw search index --refresh`'),
    });
  });

  it('closes the claw session when dsh exits', async () => {
    const model = await clawFixture.openSession({ settings: {} });
    await model.startPlan();
    await clawFixture.stopDsh();
    expect(model.readLog('session.close')).toHaveLength(1);
    expect(await listClawProcesses(model.id)).toEqual([]);
  });
});

describeDsh('the plugin without claw, in a profile without goals', () => {
  const disabledIds = ['goal', 'goal-round-driver', 'tool-goal', 'command-goal'];
  const clawFixture = useClawFixture({
    claw: false,
    rows: disabledIds.map((id) => ({ id, disabled: true })),
  });

  it('runs the session, and fails a call with the installation instructions', async () => {
    const model = await clawFixture.openSession({ prepare: createClawDirectory });
    const result = await model.callClaw('plan.create', { title: 'Plan' });
    expect(result).toMatchObject({ isError: true, code: 'CLAW_NOT_INSTALLED' });
    expect(result.message).toContain('npm install -g @veewo/claw');
  });

  it('fails only the goal actions once claw is installed', async () => {
    await installClaw(clawFixture.binDirectory, 'any');
    onTestFinished(() => rmSync(clawFixture.binDirectory, { recursive: true }));
    const model = await clawFixture.openSession();
    const started = await model.startPlan();
    expect(started).toMatchObject({ ok: true, hostEffectFailures: [{ code: 'SERVICE_UNAVAILABLE' }] });
    await expect.poll(() => model.getPlanUpdates().at(-1)).toContain('in_progress:Write');
  });
});
