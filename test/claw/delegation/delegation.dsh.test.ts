import {
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { isRc8 } from '../../support/dsh-session.js';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';
import { useClawFixture } from '../support/claw-fixture.js';

/** Only the Teams of dsh 0.2.1 have members. */
const HAS_TEAM_MEMBERS = isAtLeast('0.2') && !isAtLeast('0.3');

/** Switches dsh 0.2 from its subagent tools to its experimental Teams. */
const TEAM_ROWS = [
  ...['', '-control', '-list-agents', '-fork'].map((suffix) => ({
    id: `tool-subagent${suffix}`,
    disabled: true,
  })),
  {
    insert: ['agent-team', 'tool-agent-team'].map((id) => ({
      id,
      name: `@deepseek-ai/dsh-experimental-${id}`,
    })),
  },
];

const startResearch = async (model, brief) =>
  (await model.callClaw('delegate.start', { role: 'researcher', brief })).assignment_id;
const getResult = (model, assignment_id, wait_ms) =>
  model.callClaw('delegate.result', { assignment_id, wait_ms });
const completeAssignment = (worker, assignment_id, result, extraArgs) =>
  worker.callClaw('delegate.complete', { assignment_id, status: 'completed', result, ...extraArgs });

function defineDelegationTests(clawFixture) {
  it('reuses one researcher, which runs one assignment at a time, and returns its results', async () => {
    const model = await clawFixture.openSession();
    const worker = clawFixture.getWorker('researcher');
    const [first, second] = [
      await startResearch(model, 'Who calls {{main}}?'),
      await startResearch(model, 'And why?'),
    ];
    expect(await worker.readRequestText()).toContain('Who calls {{main}}?');
    expect(await getResult(model, first, 0)).toMatchObject({ ok: true, status: 'running' });
    expect(await completeAssignment(worker, second, 'Early')).toMatchObject({
      code: 'DELEGATE_FOREIGN_WORKER',
    });
    expect(await completeAssignment(worker, first, 'Nobody, 没有')).toMatchObject({ ok: true });
    expect(await getResult(model, first)).toMatchObject({
      status: 'completed',
      result: 'Nobody, 没有',
      output: 'reply',
    });
    expect(await getResult(model, second, 0)).toMatchObject({ status: 'pending' });

    await worker.sendReply('Submitted.');
    expect(await worker.readRequestText()).toMatch(/Who calls.*And why\?/s);
    const pendingResult = getResult(model, second);
    await completeAssignment(worker, second, 'Dead code');
    expect(await pendingResult).toMatchObject({ status: 'completed', result: 'Dead code' });
    await worker.sendReply('Submitted.');
    expect(readdirSync(model.directory)).toEqual([]);
  });

  it("gets a report from an architect, and adds it to the plan's references once", async () => {
    const model = await clawFixture.openSession();
    const { planPath } = await model.startPlan();
    const started = await model.callClaw('delegate.start', {
      role: 'feature-architect',
      brief: 'Design ../the 缓存',
    });
    const id = started.assignment_id;
    const worker = clawFixture.getWorker('feature-architect');
    const [, document_path] = /Write your report to (.*\.md),/.exec(await worker.readRequestText());
    expect(document_path).toMatch(/feature-architecture.\d{4}-\d\d-\d\d-\d{4}-design-the-缓存-\w{64}\.md$/);
    expect(await completeAssignment(worker, id, 'See it', { document_path })).toMatchObject({
      code: 'DELEGATE_INVALID_DOCUMENT',
    });
    await worker.callTool('write', { file_path: document_path, content: '# Cache\n' });
    expect(await completeAssignment(worker, id, 'See it', { document_path })).toMatchObject({ ok: true });
    await worker.sendReply('Submitted.');

    const expected = { status: 'completed', result: 'See it', document_path, registration: 'registered' };
    expect(await getResult(model, id)).toMatchObject(expected);
    expect(await getResult(model, id)).toMatchObject(expected);
    expect(JSON.parse(readFileSync(planPath, 'utf8')).references).toMatchObject([{ path: document_path }]);
  });

  it('starts the next assignment when a worker stops without a result, or is cancelled', async () => {
    const model = await clawFixture.openSession();
    const worker = clawFixture.getWorker('researcher');
    const ids = [
      await startResearch(model, 'One'),
      await startResearch(model, 'Two'),
      await startResearch(model, 'Three'),
    ];
    await worker.sendReply('I forgot to hand it in.');
    expect((await getResult(model, ids[0])).error).toContain('DELEGATE_WORKER_ENDED_WITHOUT_COMPLETE');
    expect(await worker.readRequestText()).toContain(ids[1]);
    expect((await model.callClaw('delegate.cancel', { assignment_id: ids[1] })).error).toContain(
      'DELEGATE_CANCELLED',
    );
    await expect.poll(() => worker.readRequestText()).toContain(ids[2]);
    await completeAssignment(worker, ids[2], 'Found');
    expect(await getResult(model, ids[2])).toMatchObject({ status: 'completed', result: 'Found' });
    await worker.sendReply('Submitted.');
  });
}

describeDsh('delegation to native subagents', () => {
  const clawFixture = useClawFixture();
  defineDelegationTests(clawFixture);

  it('restricts parents and workers to their own operations, and rejects a conflicting second result', async () => {
    const model = await clawFixture.openSession();
    const startAssignment = (args) =>
      model.callClaw('delegate.start', { brief: 'Look', output: 'report', ...args });
    expect((await startAssignment({ role: 'researcher' })).code).toBe('DELEGATE_RESEARCHER_REPLY_ONLY');
    expect((await startAssignment({ role: 'feature-architect' })).code).toBe(
      'DELEGATE_REPORT_REQUIRES_ACTIVE_PLAN',
    );
    const id = await startResearch(model, 'Look');
    const worker = clawFixture.getWorker('researcher');
    expect((await completeAssignment(model, id, 'Mine')).code).toBe('DELEGATE_FOREIGN_WORKER');
    expect((await worker.callClaw('delegate.start', { role: 'researcher', brief: 'More' })).code).toBe(
      'DELEGATE_PARENT_REQUIRED',
    );
    expect((await completeAssignment(worker, id, 'Yes', { document_path: 'a.md' })).code).toBe(
      'DELEGATE_INVALID_DOCUMENT',
    );
    expect(await completeAssignment(worker, id, 'Yes')).toMatchObject({ ok: true });
    expect(await completeAssignment(worker, id, 'Yes')).toMatchObject({ ok: true });
    expect((await completeAssignment(worker, id, 'No')).code).toBe('DELEGATE_COMPLETION_CONFLICT');
    expect((await getResult(await clawFixture.openSession(), id)).code).toBe('DELEGATE_NOT_FOUND');
    await worker.sendReply('Submitted.');
  });

  it('starts one assignment for a repeated call id, and at most 32 at a time', async () => {
    const model = await clawFixture.openSession();
    const startAssignment = (brief) =>
      model.callClaw('delegate.start', { role: 'researcher', brief }, { id: 'repeated' });
    const { assignment_id } = await startAssignment('Look');
    expect(await startAssignment('Look')).toMatchObject({ ok: true, assignment_id });
    expect((await startAssignment('Look elsewhere')).code).toBe('DELEGATE_CALL_ID_CONFLICT');
    const call = {
      tool: 'claw_run',
      args: { operation: 'delegate.start', args: { role: 'researcher', brief: 'More' } },
    };
    await model.sendReply(...Array(32).fill(call));
    expect((await model.readRequestText()).match(/DELEGATE_PENDING_LIMIT/g)).toHaveLength(1);
  });

  it.skipIf(process.platform === 'win32')(
    'rejects a symbolic link as the report, defers registration for a replaced plan, and stores records with mode 0600',
    async () => {
      const model = await clawFixture.openSession();
      const { planPath } = await model.startPlan();
      const { assignment_id: id } = await model.callClaw('delegate.start', {
        role: 'feature-architect',
        brief: 'Design',
      });
      const worker = clawFixture.getWorker('feature-architect');
      const [, document_path] = /Write your report to (.*\.md),/.exec(await worker.readRequestText());
      mkdirSync(join(document_path, '..'));
      symlinkSync(planPath, document_path);
      expect((await completeAssignment(worker, id, 'See it', { document_path })).code).toBe(
        'DELEGATE_INVALID_DOCUMENT',
      );
      unlinkSync(document_path);
      writeFileSync(document_path, '# Design\n');
      await completeAssignment(worker, id, 'See it', { document_path });
      await model.callClaw('plan.leave');
      await model.startPlan('Another');
      expect(await getResult(model, id)).toMatchObject({ status: 'completed', registration: 'deferred' });
      await worker.sendReply('Submitted.');

      const directory = join(clawFixture.home.home, '.hnx', 'claw', 'delegation');
      const recordFile = readdirSync(directory, { recursive: true }).find((name) =>
        name.endsWith(`${id}.json`),
      );
      expect(statSync(join(directory, recordFile)).mode & 0o777).toBe(0o600);
    },
  );

  it.skipIf(isRc8)(
    'after a restart, does not resend the running assignment and starts the pending one',
    async () => {
      const model = await clawFixture.openSession();
      const [runningId, pendingId] = [await startResearch(model, 'One'), await startResearch(model, 'Two')];
      await clawFixture.getWorker('researcher').waitForRequest();
      await model.restart();
      expect((await getResult(model, runningId, 0)).status).toMatch(/unknown|failed/);
      const worker = clawFixture.getWorker('researcher');
      expect((await worker.readRequestText()).split(`for assignment ${runningId}`)).toHaveLength(2);
      await completeAssignment(worker, pendingId, 'Found');
      expect(await getResult(model, pendingId)).toMatchObject({ status: 'completed' });
      await worker.sendReply('Submitted.');
    },
  );
});

describe.skipIf(!HAS_TEAM_MEMBERS)('with Team members', () => {
  describeDsh('delegation to a Team', () => {
    const clawFixture = useClawFixture({ rows: TEAM_ROWS });
    defineDelegationTests(clawFixture);

    it('makes the worker a member of the Team', async () => {
      const model = await clawFixture.openSession();
      await startResearch(model, 'Look');
      expect(await clawFixture.getWorker('researcher').readRequestText()).toContain('Team message from');
      expect(await model.callTool('list_agents', {})).toContain('claw-researcher');
    });
  });
});
