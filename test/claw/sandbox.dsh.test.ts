import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { isRc8 } from '../support/dsh-session.js';
import { describeDsh, isAtLeast } from '../support/real-dsh.js';
import { useClawFixture } from './support/claw-fixture.js';
import { listClawProcesses } from './support/project.js';

const READ_ONLY = { isError: true, code: 'CLAW_READ_ONLY', message: expect.stringContaining('read-only') };
const DENIED = { code: 'CLAW_SANDBOX_DENIED', message: expect.stringContaining('workspace-write') };
const TEMPLATE = {
  id: 'marked',
  version: '1.0.0',
  status: 'process.active',
  goal: { text: 'Mark' },
  tasks: [{ id: 1, title: 'Marked', status: 'pending' }],
};

const listFileTimes = (directory) =>
  readdirSync(directory, { recursive: true }).map((name) => [name, statSync(join(directory, name)).mtimeMs]);

describeDsh("claw in dsh's sandbox", () => {
  const rows = [];
  // From 0.4 on, a policy can have more writable roots than the workspace.
  const clawFixture = useClawFixture({
    rows,
    prepare({ home }) {
      if (!isAtLeast('0.4')) return;
      mkdirSync(join(home, 'granted'));
      const config = { mode: 'workspace-write', additionalWritableRoots: [join(home, 'granted')] };
      rows.push({ id: 'sandbox-policy', config });
    },
  });
  const getOutsidePath = (model) => `${model.directory} outside`;

  /** Creates a plan from a JavaScript template that tries to write outside the workspace. */
  async function canTemplateWriteOutside(model, name) {
    const write = `require('node:fs').writeFileSync(${JSON.stringify(getOutsidePath(model) + name)}, '')`;
    const source = `try { ${write} } catch {} module.exports = ${JSON.stringify(TEMPLATE)};`;
    writeFileSync(join(model.directory, `${name}.cjs`), source);
    const created = await model.callClaw('plan.create', { title: name, template_file: `${name}.cjs` });
    expect(created).toMatchObject({ ok: true, nextTask: { title: 'Marked' } });
    await model.callClaw('plan.leave');
    return existsSync(getOutsidePath(model) + name);
  }

  it('runs a JavaScript template under the current mode of each request', async () => {
    const model = await clawFixture.openSession();
    expect(await canTemplateWriteOutside(model, 'first')).toBe(false);
    await model.setMode('danger-full-access');
    expect(await canTemplateWriteOutside(model, 'second')).toBe(true);
    await model.setMode('workspace-write');
    await expect.poll(() => listClawProcesses(model.id)).toEqual([]);
    expect(await canTemplateWriteOutside(model, 'third')).toBe(false);
  });

  it('shows the plan and searches in read-only, and writes nothing', async () => {
    const model = await clawFixture.openSession();
    await model.callClaw('plan.create', { title: 'Greeting', goal: 'Greet' });
    await model.callClaw('plan.start', { add_tasks: [{ title: 'Write' }] });
    await model.setMode('read-only');
    await expect.poll(() => listClawProcesses(model.id)).toEqual([]);
    const before = listFileTimes(model.directory);
    expect((await model.callClaw('plan.show')).tasks).toMatchObject([{ status: 'done' }, { title: 'Write' }]);
    expect((await model.callClaw('context')).activeWorkflow.planStatus).toBe('process.active');
    expect(await model.callClaw('task.done', { id: 2 })).toMatchObject(READ_ONLY);
    expect(await model.callClaw('search', { query: 'any' })).toMatchObject({ ok: true, mode: 'discovery' });
    await model.sendReply('I cannot go on.');
    expect((await model.turn)._meta.hnx.unfinished).toContain('Greeting');
    expect(model.getOutputText()).toMatch(/The plan is paused.*read-only/);
    expect(listFileTimes(model.directory)).toEqual(before);
    await model.setMode('workspace-write');
    model.sendPrompt();
    expect(await model.callClaw('task.done', { id: 2 })).toMatchObject({ ok: true });
  });

  it('creates no project in read-only, and reports that a session has no plan', async () => {
    const model = await clawFixture.openSession();
    await model.setMode('read-only');
    expect(await model.callClaw('plan.create', { title: 'Plan' })).toMatchObject(READ_ONLY);
    expect(readdirSync(model.directory)).toEqual([]);
    await model.setMode('workspace-write');
    await model.startPlan();
    await model.callClaw('plan.leave');
    await model.setMode('read-only');
    expect((await model.callClaw('plan.show')).code).toBe('CURRENT_PLAN_REQUIRED');
  });

  it.each(['.claw', '.claw/tasks', '.claw/runtime'])(
    'writes nothing through a symbolic link at %s',
    async (link) => {
      const prepare = (project) => {
        mkdirSync(getOutsidePath(project));
        mkdirSync(join(project.directory, link, '..'), { recursive: true });
        symlinkSync(getOutsidePath(project), join(project.directory, link));
      };
      const model = await clawFixture.openSession({ prepare });
      expect(await model.callClaw('plan.create', { title: 'Plan' })).toMatchObject(DENIED);
      expect(readdirSync(getOutsidePath(model))).toEqual([]);
    },
  );

  it.skipIf(!isAtLeast('0.4'))(
    'writes a .claw in an additional writable root, but not in read-only',
    async () => {
      const granted = join(clawFixture.home.home, 'granted');
      const model = await clawFixture.openSession({
        prepare: ({ directory }) => symlinkSync(granted, join(directory, '.claw')),
      });
      expect(await model.startPlan()).toMatchObject({ ok: true });
      expect(readdirSync(granted)).toContain('project.json');
      await model.setMode('read-only');
      expect(await model.callClaw('task.done', { id: 2 })).toMatchObject(READ_ONLY);
    },
  );

  it('gives no assignment to a worker that was created under a less restrictive mode', async () => {
    const model = await clawFixture.openSession();
    const worker = clawFixture.getWorker('researcher');
    const canWorkerWriteOutside = async (mode) => {
      await model.setMode(mode);
      const { assignment_id } = await model.callClaw('delegate.start', { role: 'researcher', brief: mode });
      await worker.callTool('write', { file_path: getOutsidePath(model) + mode, content: 'Text' });
      await worker.sendReply('Done.');
      await model.callClaw('delegate.result', { assignment_id });
      return existsSync(getOutsidePath(model) + mode);
    };
    expect(await canWorkerWriteOutside('danger-full-access')).toBe(true);
    expect(await canWorkerWriteOutside('workspace-write')).toBe(false);
  });

  it('changes no file through a symbolic link at .gitignore', async () => {
    const model = await clawFixture.openSession();
    writeFileSync(getOutsidePath(model), 'mine\n');
    symlinkSync(getOutsidePath(model), join(model.directory, '.gitignore'));
    expect(await model.callClaw('plan.create', { title: 'Plan' })).toMatchObject(DENIED);
    expect(readFileSync(getOutsidePath(model), 'utf8')).toBe('mine\n');
  });

  it("terminates a session's claw process when the session closes", async () => {
    const model = await clawFixture.openSession();
    await model.startPlan();
    expect(await listClawProcesses(model.id)).not.toEqual([]);
    // The ACP server of dsh rc.8 closes a session only by exiting.
    if (isRc8) await clawFixture.stopDsh();
    else await clawFixture.client.request('session/close', { sessionId: model.id });
    await expect.poll(() => listClawProcesses(model.id)).toEqual([]);
  });
});

describeDsh('claw where the sandbox does not start', () => {
  const config = { runnerCommand: ['/nonexistent/bwrap'], runnerFailureSignatures: ['bwrap: '] };
  const clawFixture = useClawFixture({ rows: [{ id: 'sandbox', config }] });

  it('does not run, until the user gives full access', async () => {
    const model = await clawFixture.openSession();
    expect(await model.callClaw('plan.create', { title: 'Plan' })).toMatchObject({
      isError: true,
      message: expect.stringContaining('bwrap'),
    });
    expect(readdirSync(model.directory)).toEqual([]);
    await model.setMode('danger-full-access');
    expect(await model.startPlan()).toMatchObject({ ok: true });
  });
});
