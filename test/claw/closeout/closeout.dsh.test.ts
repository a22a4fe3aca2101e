import { readdirSync, readFileSync, symlinkSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, it } from 'vitest';
import { readJson } from '../../../fixtures/claw/store.js';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh } from '../../support/real-dsh.js';
import { useClawFixture } from '../support/claw-fixture.js';

async function finishPlan(model, title) {
  await model.callClaw('plan.create', { title, goal: `Ship ${title}`, tasks: [{ title: 'Write' }] });
  await model.callClaw('task.done', { id: 1 }, { textSteps: [`${title} is written.`] });
  const done = await model.callClaw(
    'plan.done',
    { retrospective: 'Fine' },
    { textSteps: [`${title} is finished.`] },
  );
  expect(done).toMatchObject({ planStatus: 'end.completed', dispatch: { ok: true, queued: true } });
}

/** Returns the `knowledge.materials` arguments of each dispatch that the writer has received. */
const listDispatches = async (writer) =>
  [...(await writer.readRequestText()).matchAll(/materials with args (\{.*?\})/g)].map(([, json]) =>
    JSON.parse(json),
  );

async function readMaterials(writer) {
  return writer.callClaw('knowledge.materials', (await listDispatches(writer)).at(-1));
}

/** Finishes the writer's latest dispatch, and returns the title of its source plan. */
async function finishDispatch(writer) {
  const { planCreate, sourcePlan } = await readMaterials(writer);
  expect(await writer.callClaw(planCreate.operation, planCreate.args)).toMatchObject({ ok: true });
  await writer.callClaw('task.done', { id: 1 });
  expect(await writer.callClaw('plan.done')).toMatchObject({ planStatus: 'end.completed' });
  await writer.sendReply('Recorded.');
  return sourcePlan.title;
}

describeDsh('the closeout', () => {
  const clawFixture = useClawFixture();
  const getWriter = () => clawFixture.getWorker('knowledge-finalizer');

  it("gives the writer the plan's conversation, and indexes its documents before the prompt ends", async () => {
    const model = await clawFixture.openSession();
    await model.callClaw('context', {}, { textSteps: ['I will plan it.'] });
    await finishPlan(model, 'Alpha');
    model.editProjectSettings((settings) => Object.assign(settings.memory.embedding, { enabled: true }));
    await model.sendReply('Shipped.');

    const writer = getWriter();
    const materials = await readMaterials(writer);
    expect(materials).toMatchObject({ conversationStatus: 'available', sourcePlan: { title: 'Alpha' } });
    const rows = readFileSync(materials.reportPath, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(rows.map(({ role, message, context }) => ({ role, message, context }))).toEqual([
      { role: 'user', message: expect.stringContaining('#parent'), context: 'plan_request' },
      { role: 'assistant', message: 'I will plan it.', context: 'plan_request' },
      { role: 'assistant', message: 'Alpha is written.' },
      { role: 'assistant', message: 'Alpha is finished.' },
    ]);
    await writer.callClaw('plan.create', materials.planCreate.args);
    await writer.callClaw('subplan.create', { template_file: materials.assignmentsPath });
    const document = join(model.directory, '.claw', 'truth', 'walrus.md');
    await writer.callTool('write', { file_path: document, content: '# Walrus\n\nAll about the walrus.\n' });
    await writer.callClaw('task.done', { tasks: [{ id: 1 }, { id: 2 }] });
    expect(await writer.callClaw('plan.done')).toMatchObject({ ok: true, planStatus: 'process.active' });
    const done = await writer.callClaw('plan.done');
    expect(done).toMatchObject({ ok: true, planStatus: 'end.completed' });
    expect(done).not.toHaveProperty('dispatch');
    await writer.sendReply('Recorded.');

    expect((await model.turn).stopReason).toBe('end_turn');
    expect(model.getOutputText()).toMatch(/Shipped\.$/);
    const logDirectory = join(model.directory, '.claw', 'logs', 'completion-refresh');
    const statuses = readdirSync(logDirectory).map((name) => readJson(join(logDirectory, name)));
    expect(statuses).toEqual(Array(4).fill(expect.objectContaining({ finishedAt: expect.any(String) })));
    // The plugin's own search would refresh the index first.
    const { stdout } = await execa('claw', ['search', '--query', 'walrus'], {
      cwd: model.directory,
      // Otherwise claw leaves a search daemon running.
      env: { ...clawFixture.env, CLAW_SEARCH_PERSISTENT_READER: '0' },
    });
    expect(JSON.parse(stdout).results).toMatchObject([{ sourcePath: document }]);
  });

  it('passes a subplan and then its parent to one writer, and starts no turn of the parent', async () => {
    const model = await clawFixture.openSession();
    await model.callClaw('plan.create', { title: 'Parent', goal: 'Ship', tasks: [{ title: 'Part' }] });
    await model.callClaw('subplan.create');
    await model.callClaw('plan.start');
    expect((await model.callClaw('plan.done', { retrospective: 'Fine' })).dispatch.position).toBe(1);
    expect((await model.callClaw('plan.done', { retrospective: 'Fine' })).dispatch.position).toBe(2);
    await model.sendReply('Shipped.');
    const writer = getWriter();
    expect(await listDispatches(writer)).toHaveLength(1);
    expect(await finishDispatch(writer)).toBe('Part');
    expect(await listDispatches(writer)).toHaveLength(2);
    expect(await finishDispatch(writer)).toBe('Parent');
    expect((await model.turn).stopReason).toBe('end_turn');
    expect(model.hasPendingRequest).toBe(false);
    expect(model.getOutputText()).toBe('Shipped.');
  });

  it("rejects another session's conversation and a symbolic link at reportPath, and does not delay a cancel", async () => {
    const model = await clawFixture.openSession();
    await finishPlan(model, 'Alpha');
    const writer = getWriter();
    const [args] = await listDispatches(writer);
    const foreignArgs = { ...args, source_session_key: (await clawFixture.openSession()).id };
    expect((await writer.callClaw('knowledge.materials', foreignArgs)).conversationStatus).toBe(
      'unavailable',
    );
    const { reportPath } = await readMaterials(writer);
    const outsidePath = join(clawFixture.home.home, 'outside.jsonl');
    writeFileSync(outsidePath, 'unchanged');
    unlinkSync(reportPath);
    symlinkSync(outsidePath, reportPath);
    expect((await readMaterials(writer)).conversationStatus).toBe('unavailable');
    expect(readFileSync(outsidePath, 'utf8')).toBe('unchanged');

    await model.sendReply('Shipped.');
    await expect.poll(model.getOutputText).toContain('Shipped.');
    model.cancel();
    expect((await model.turn).stopReason).toBe('cancelled');
    await writer.sendReply('Done.');
  });

  it('leaves the plan of a writer that stops early, and names a skill that loads', async () => {
    const model = await clawFixture.openSession();
    await finishPlan(model, 'Alpha');
    await model.sendReply('Shipped.');
    const writer = getWriter();
    const { planPath } = await writer.callClaw('plan.create', (await readMaterials(writer)).planCreate.args);
    await writer.sendReply('I give up.');
    await model.turn;
    expect(readJson(planPath).status).toBe('end.leave');
    const [, remedy] = /"Alpha" was not recorded.*stopped.* send (\S+)\./.exec(model.getOutputText());
    model.sendPrompt(remedy);
    expect(await model.readRequestText()).toContain('# Knowledge capture');
    expect(writer.hasPendingRequest).toBe(false);
  });

  // dsh rc.8 ignores a child's reasoning effort, and its ACP server cannot resume a session.
  it.skipIf(isRc8)(
    'runs the interrupted and the queued dispatch after a restart, with the configured effort',
    async () => {
      const model = await clawFixture.openSession();
      await model.callClaw('plan.create', { title: 'Setup' });
      model.editProjectSettings((settings) => {
        settings.knowledgeWriter = { ...settings.knowledgeWriter, reasoningEffort: 'low' };
      });
      await finishPlan(model, 'Alpha');
      await finishPlan(model, 'Beta');
      await getWriter().callClaw('plan.create', (await readMaterials(getWriter())).planCreate.args);
      await model.restart();
      const request = await getWriter().waitForRequest();
      expect(request.reasoning_effort ?? request.output_config?.effort).toBe('low');
      await model.sendReply('Hello.');
      expect(await finishDispatch(getWriter())).toBe('Alpha');
      expect(await finishDispatch(getWriter())).toBe('Beta');
      await model.turn;
      expect(model.getOutputText()).toContain('Restarting the interrupted closeout of the plan "Alpha"');
      expect(model.getOutputText()).not.toContain('not recorded');
    },
  );
});
