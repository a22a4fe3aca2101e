import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import inputs from '../../../skills/skill-inputs.json' with { type: 'json' };
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh } from '../../support/real-dsh.js';
import { useClawFixture } from '../support/claw-fixture.js';

describeDsh('a claw plan', () => {
  const clawFixture = useClawFixture();

  it('updates the ACP plan and the goal from plan.create to plan.done', async () => {
    const model = await clawFixture.openSession();
    const created = await model.callClaw('plan.create', {
      title: 'Greeting',
      goal: 'Say 你好',
      knowledge_capture: false,
    });
    expect(created).toMatchObject({
      ok: true,
      planStatus: 'process.discussing',
      plan: { title: 'Greeting' },
    });
    expect(await model.readGoal()).toBeNull();

    const started = await model.callClaw('plan.start', {
      add_tasks: [{ title: 'Write' }, { title: 'Test' }],
    });
    expect(started).toMatchObject({ planStatus: 'process.active', nextTask: { id: 2, title: 'Write' } });
    expect(started.goalSync).toEqual([expect.stringContaining('create_goal')]);
    expect(started.plan).toBeUndefined();
    const goal = await model.readGoal();
    expect(goal).toMatchObject({ phase: 'active', objective: expect.stringContaining('Say 你好') });

    expect(await model.callClaw('task.done', { id: 2 })).not.toHaveProperty('hostEffectFailures');
    expect(await model.readSnapshot()).toContain('Current task: #3 Test');
    await model.callClaw('task.done', { id: 3 });
    const done = await model.callClaw('plan.done');
    expect(done).toMatchObject({ ok: true, planStatus: 'end.completed' });
    expect(done.hostEffectFailures).toBeUndefined();
    expect(await model.readGoal()).toMatchObject({ id: goal.id, phase: 'complete' });
    expect(await model.readSnapshot()).toContain('No plan is active');

    await model.sendReply('Shipped.');
    expect(await model.turn).toEqual(expect.objectContaining({ stopReason: 'end_turn' }));
    expect(model.getPlanUpdates().map((plan) => plan.slice(1))).toEqual([
      [],
      ['in_progress:Write', 'pending:Test'],
      ['completed:Write', 'in_progress:Test'],
      ['completed:Write', 'completed:Test'],
      [],
    ]);
    expect(model.getPlanUpdates().at(-1)).toEqual([]);
    expect(clawFixture.client.stderr).not.toContain('hnx-tap claw');
  });

  it('returns hints that are claw_run calls, and names no Codex tool or shell command', async () => {
    const model = await clawFixture.openSession();
    const started = await model.startPlan();
    expect(started.commandHints).toContainEqual({ operation: 'task.done', args: { id: '<id>' } });
    const results = [
      started,
      await model.callClaw('task.done', { tasks: [{ id: 2 }, { id: 3 }] }),
      await model.callClaw('plan.wait'),
    ];
    const guidance = results.map(({ nextsteps, notes, commandHints }) => ({
      nextsteps,
      notes,
      commandHints,
    }));
    expect(JSON.stringify([guidance, await model.readSnapshot()])).not.toMatch(
      /update_(plan|goal)|claw (plan|task|search)/,
    );
  });

  it('reports a rejected edit and a partial one as failures', async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    const rejected = await model.callClaw('task.done', { id: 99 });
    expect(rejected).toMatchObject({ isError: true, ok: false, code: 'CLAW_EDIT_REJECTED' });
    expect(rejected.message).toContain('99');
    const partial = await model.callClaw('task.done', { tasks: [{ id: 2 }, { id: 99 }, { id: 3 }] });
    expect(partial).toMatchObject({ isError: true, code: 'CLAW_EDIT_PARTIAL', nextTask: { id: 3 } });
    expect(partial.operationChain).toMatchObject({ completedOperations: 1, remainingOperations: 1 });
    await expect
      .poll(() => model.getPlanUpdates().at(-1).slice(1))
      .toEqual(['completed:Write', 'in_progress:Test']);
  });

  it('keeps braces, line separators and repeated titles as text', async () => {
    const model = await clawFixture.openSession();
    const title = 'Use {{{name}}} \u2028 $(here)';
    expect(await model.startPlan('Hi {{name}}', [title, 'Same', 'Same'])).toMatchObject({
      nextTask: { title },
    });
    expect(await model.readSnapshot()).toContain('Hi { {name}}');
    await expect
      .poll(() => model.getPlanUpdates().at(-1)?.slice(1))
      .toEqual([`in_progress:${title}`, 'pending:Same', 'pending:Same (2)']);
  });

  it('shows a plan with its tasks and guidance, and leaves the todos and the snapshot unchanged', async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    await model.callClaw('task.done', { id: 2 });
    const shown = await model.callClaw('plan.show');
    expect(shown).toMatchObject({ planStatus: 'process.active', goal: 'Ship Greeting', nextTask: { id: 3 } });
    expect(shown.tasks.map(({ status }) => status)).toEqual(['done', 'done', 'pending']);
    expect((await model.callClaw('plan.show', { simple: true })).tasks).toContainEqual({ title: 'Test' });
    await model.callClaw('search', { query: 'greeting' });
    expect(await model.readSnapshot()).toContain('Current task: #3 Test');
    await expect
      .poll(() => model.getPlanUpdates().at(-1).slice(1))
      .toEqual(['completed:Write', 'in_progress:Test']);
    expect(model.getPlanUpdates()).toHaveLength(3);
  });

  it('ends the goal at plan.wait, and creates a new one, with guidance, at plan.resume', async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    await model.callClaw('plan.wait');
    const first = await model.readGoal();
    expect(first.phase).toBe('complete');
    expect(await model.callClaw('plan.resume')).toMatchObject({
      planStatus: 'process.active',
      nextTask: { id: 2 },
    });
    const second = await model.readGoal();
    expect(second.phase).toBe('active');
    expect(second.id).not.toBe(first.id);
  });

  it('ends the goal and clears the todos at plan.leave', async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    expect(await model.callClaw('plan.leave')).toMatchObject({ ok: true, planStatus: 'end.leave' });
    expect((await model.readGoal()).phase).toBe('complete');
    await expect.poll(() => model.getPlanUpdates().at(-1)).toEqual([]);
  });

  it('returns to the parent plan, with its goal running, when a subplan is done', async () => {
    const model = await clawFixture.openSession();
    const { taskName } = await model.startPlan();
    const { id } = await model.readGoal();
    await model.callClaw('subplan.create', { parent: taskName, task_id: 2 });
    await model.callClaw('plan.start', { add_tasks: [{ title: 'Part' }] });
    const result = await model.callClaw('plan.done', { retrospective: 'Fine' });
    expect(result).toMatchObject({ planStatus: 'process.active', nextTask: { id: 3 } });
    expect(await model.readGoal()).toMatchObject({ id, phase: 'active' });
  });

  it('moves the goal to the plan that replaces the current one', async () => {
    const model = await clawFixture.openSession();
    const expectGoal = async (phase, text) =>
      expect(await model.readGoal()).toMatchObject({ phase, objective: expect.stringContaining(text) });
    await model.startPlan('First');
    await model.callClaw('plan.create', { title: 'Second', goal: 'Ship Second' });
    await expectGoal('complete', 'Ship First');
    await model.callClaw('plan.resume', { plan_id: 'First' });
    await expectGoal('active', 'Ship First');
    await model.callClaw('plan.create', { title: 'Third', goal: 'Ship Third', tasks: [{ title: 'Write' }] });
    await expectGoal('active', 'Ship Third');
    await model.callClaw('plan.edit', { goal: 'Ship it later' });
    await expectGoal('active', 'Ship it later');
    await model.callClaw('plan.resume', { plan_id: 'First' });
    await expectGoal('active', 'Ship First');
  });

  it("supports the operations of claw's contract, and forwards its errors", async () => {
    const model = await clawFixture.openSession();
    const tasks = ['Write', 'Skip', 'Test'].map((title) => ({ title }));
    const created = await model.callClaw('plan.create', { title: 'Direct', goal: 'Ship', tasks });
    expect(created).toMatchObject({ planStatus: 'process.active', nextTask: { id: 1, title: 'Write' } });
    await model.callClaw('task.remove', { id: 2 });
    expect((await model.callClaw('plan.show')).tasks).toMatchObject([{ title: 'Write' }, { title: 'Test' }]);
    expect(await model.callClaw('plan.done')).toMatchObject({
      isError: true,
      code: 'RETROSPECTIVE_REQUIRED',
    });
    expect(await model.callClaw('plan.resume', { plan_id: 'missing' })).toMatchObject({
      code: 'PLAN_NOT_FOUND',
      message: expect.stringContaining('missing'),
    });
    await model.callClaw('plan.create', { title: 'Empty', goal: 'Ship' });
    expect(await model.callClaw('plan.start')).toMatchObject({ ok: true, planStatus: 'process.active' });
    await model.callClaw('plan.leave');
    expect((await model.callClaw('plan.leave')).code).toBe('CURRENT_PLAN_REQUIRED');
  });

  it("resolves template_file relative to the session's directory", async () => {
    const model = await clawFixture.openSession();
    const template = {
      id: 'release',
      version: '1.0.0',
      status: 'process.active',
      goal: { text: 'Release' },
      tasks: [{ id: 1, title: 'Tag it', status: 'pending' }],
    };
    writeFileSync(join(model.directory, 'my template.json'), JSON.stringify(template));
    const created = await model.callClaw('plan.create', {
      title: 'Release',
      template_file: 'my template.json',
    });
    expect(created).toMatchObject({ planStatus: 'process.active', nextTask: { title: 'Tag it' } });
  });

  it("does not modify the user's own goal", async () => {
    const model = await clawFixture.openSession();
    await model.callTool('create_goal', { objective: 'My own' });
    await model.startPlan();
    await model.callClaw('plan.done', { retrospective: 'Fine' });
    expect(await model.readGoal()).toMatchObject({ objective: 'My own', phase: 'active' });
  });

  it('returns search locations without embeddings, and with them builds the index and keeps it current', async () => {
    const model = await clawFixture.openSession();
    const searchPaths = async (query) =>
      (await model.callClaw('search', { query })).results.map(({ sourcePath }) => sourcePath);
    const writeDocument = (word) => {
      const file = join(model.directory, '.claw', 'truth', `${word}.md`);
      writeFileSync(file, `# ${word}\n\nAll about the ${word}.\n`);
      return file;
    };
    await model.startPlan();
    expect(await model.callClaw('search', { query: '--dir' })).toMatchObject({
      mode: 'discovery',
      discovery: {
        locations: [{ path: join(model.directory, '.claw', 'truth') }],
        nextStep: expect.any(String),
      },
    });
    expect((await model.callClaw('search.index.refresh')).skipped).toBe('embedding_disabled');
    model.editProjectSettings((settings) => Object.assign(settings.memory.embedding, { enabled: true }));
    const firstDocumentPath = writeDocument('walrus');
    expect(await searchPaths('walrus')).toContain(firstDocumentPath);
    const secondDocumentPath = writeDocument('heron');
    await model.callClaw('plan.done', { retrospective: 'Fine' });
    expect(await searchPaths('heron')).toContain(secondDocumentPath);
    model.editProjectSettings((settings) => Object.assign(settings.memory, { enabled: false }));
    expect((await model.callClaw('search', { query: 'heron' })).unavailable.code).toBe('MEMORY_DISABLED');
  });

  it('writes nothing in a directory without .claw until a plan is created, even below ~/.claw, and never AGENTS.md', async () => {
    const { home } = clawFixture.home;
    mkdirSync(join(home, '.claw', 'runtime'), { recursive: true });
    const model = await clawFixture.openSession();
    expect(await model.callClaw('context')).toMatchObject({ ok: true, session: { boundPlan: false } });
    expect(await model.callClaw('plan.show')).toMatchObject({ isError: true, code: 'CLAW_DIR_NOT_FOUND' });
    expect(readdirSync(model.directory)).toEqual([]);
    writeFileSync(join(model.directory, 'AGENTS.md'), 'Mine\n');
    await model.callClaw('plan.create', { title: 'First' });
    expect(readdirSync(model.directory).sort()).toEqual([
      '.agents',
      '.claude',
      '.claw',
      '.gitignore',
      'AGENTS.md',
    ]);
    expect(readFileSync(join(model.directory, 'AGENTS.md'), 'utf8')).toBe('Mine\n');
    expect(existsSync(join(model.directory, '.claw', 'project.json'))).toBe(true);
    expect(existsSync(join(home, '.claw', 'project.json'))).toBe(false);
  });

  it('isolates the plans of sessions, and rejects a session or workdir argument', async () => {
    const [first, second] = [await clawFixture.openSession(), await clawFixture.openSession()];
    await first.startPlan('First');
    await second.startPlan('Second');
    const refused = await first.callClaw('plan.show', { session: second.id, workdir: second.directory });
    expect(refused.message).toContain('Unsupported plan.show argument(s): session, workdir');
    expect(await first.readSnapshot()).toContain('First');
    expect(await first.readSnapshot()).not.toContain('Second');
  });

  it('titles each tool call with its operation and tasks', async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    await model.callClaw('task.add', { title: 'Ship' });
    await model.callClaw('task.done', { id: 2 });
    const getCompletedCalls = () =>
      clawFixture.client
        .getUpdates(model.id, 'tool_call_update')
        .filter(({ status }) => status === 'completed');
    await expect
      .poll(() => getCompletedCalls().map(({ title }) => title))
      .toEqual(['Create the plan: Greeting', 'Start the plan', 'Add a task: Ship', 'Finish task 2: Write']);
    expect(JSON.stringify(getCompletedCalls().at(-1).content)).toContain('process.active');
  });

  it('offers the eight skills', async () => {
    const model = await clawFixture.openSession();
    expect(inputs.skills).toHaveLength(8);
    for (const name of inputs.skills) {
      const heading = /^# .*/m.exec(readFileSync(`skills/${name}/SKILL.md`, 'utf8'))[0];
      expect(await model.callTool('skill', { name })).toContain(heading);
    }
  });

  // The ACP server of dsh rc.8 cannot resume a session.
  it.skipIf(isRc8)('restores its plan and its goal after a restart', async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    await model.restart();
    await model.callClaw('task.done', { id: 2 });
    expect(await model.readSnapshot()).toContain('Current task: #3 Test');
    await model.callClaw('plan.done', { retrospective: 'Fine' });
    expect((await model.readGoal()).phase).toBe('complete');
  });
});
