import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { installClaw } from '../../../fixtures/claw/install.js';
import { openChannel } from '../../../src/index.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { cliCommand, createGate, createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const createCall = (operation, args) => [{ tool: 'claw_run', args: { operation, args } }];
const START_REPLIES = [
  createCall('plan.create', { title: 'Greeting', goal: 'Greet', knowledge_capture: false }),
  createCall('plan.start', { add_tasks: [{ title: 'Write' }, { title: 'Test' }] }),
];
const FINISH_REPLIES = [
  createCall('task.done', { tasks: [{ id: 2 }, { id: 3 }] }),
  createCall('plan.done', { retrospective: 'Fine' }),
  ['Done.'],
];
const PAUSED_MESSAGE = expect.stringMatching(/^The plan is unfinished: "1\/3 Greeting" is paused/);
const installClawInHome = ({ home }) => installClaw(join(home, 'bin'), 'any');

async function openEditor(testEnv, env) {
  const { client, id } = await testEnv.openSession({ command: [...cliCommand, 'acp', '--claw'], env });
  const sendPrompt = (...replies) => client.prompt(id, testEnv.model.script(...replies));
  return {
    client,
    id,
    sendPrompt,
    cancel: () => client.send({ method: 'session/cancel', params: { sessionId: id } }),
  };
}

describeDsh("a plan's rounds", () => {
  it("pause after a round without a tool call, and resume with the user's next message", async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const { client, id, sendPrompt } = await openEditor(testEnv, await installClawInHome(testEnv));
    const response = await sendPrompt(...START_REPLIES, ['Which language?'], ['I am waiting.']);
    expect(response).toEqual({
      stopReason: 'end_turn',
      usage: expect.any(Object),
      _meta: { hnx: { unfinished: PAUSED_MESSAGE } },
    });
    expect(testEnv.model.requests).toHaveLength(4);
    expect(client.getText(id)).toMatch(/I am waiting\.\s+\[The plan is paused.*next message resumes it/);
    expect(await sendPrompt(['Thanks.'], ...FINISH_REPLIES)).toEqual({
      stopReason: 'end_turn',
      usage: expect.any(Object),
    });
    expect(client.getText(id)).toMatch(/Done\.$/);
  });

  // A prompt waits for its subagents only in dsh 0.2 and later.
  it.skipIf(!isAtLeast('0.2'))(
    "belong to the prompt also when a subagent's end leads to the plan",
    async () => {
      const testEnv = await createTestEnvironment({ dsh, shared: true });
      const { client, id, sendPrompt } = await openEditor(testEnv, await installClawInHome(testEnv));
      const subagentGate = createGate();
      const args = { description: 'Helper', prompt: testEnv.model.script([subagentGate.wait, 'Done.']) };
      const turn = sendPrompt(
        [{ tool: 'subagent', args }],
        ['Started.'],
        ...START_REPLIES,
        ['Which language?'],
        ['I am waiting.'],
      );
      await expect.poll(() => client.getText(id)).toBe('Started.');
      subagentGate.open();
      expect(await turn).toMatchObject({ _meta: { hnx: { unfinished: PAUSED_MESSAGE } } });
      expect(client.getText(id)).toContain('I am waiting.');
    },
  );

  it('stop at one cancel, and resume only when the plan changes', async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const { sendPrompt, cancel } = await openEditor(testEnv, await installClawInHome(testEnv));
    const turn = sendPrompt(
      ...START_REPLIES,
      ['Working.'],
      createCall('plan.show'),
      ['Still working.'],
      [cancel, createGate().wait],
    );
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    expect((await sendPrompt(['An answer.']))._meta.hnx.unfinished).toEqual(PAUSED_MESSAGE);
    expect(testEnv.model.requests).toHaveLength(7);
    expect(await sendPrompt(createCall('task.done', { id: 2 }), ['Next.'], ...FINISH_REPLIES)).toEqual({
      stopReason: 'end_turn',
      usage: expect.any(Object),
    });
  });

  it('stop at one cancel that races with the start of the next round', async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const { sendPrompt, cancel } = await openEditor(testEnv, await installClawInHome(testEnv));
    const lastReply = ['Last.', () => void setImmediate(cancel)];
    const turn = sendPrompt(...START_REPLIES, ['Working.'], createCall('plan.show'), lastReply, [
      createGate().wait,
    ]);
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    expect((await sendPrompt(['An answer.']))._meta.hnx.unfinished).toEqual(PAUSED_MESSAGE);
    // Five before the cancel, one for the answer, and at most one from a round that the cancel ended.
    expect(testEnv.model.requests.length).toBeLessThanOrEqual(7);
  });

  it.skipIf(isRc8)('make `run` exit 3 when they pause, and resume with -c', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const env = await installClawInHome(cliFixture);
    const runPrompt = (flag, ...replies) =>
      cliFixture.runPiped(['run', '--claw', flag, cliFixture.model.script(...replies)], { env });
    const first = await runPrompt('--json', ...START_REPLIES, ['Which language?']);
    expect(first.exitCode).toBe(3);
    expect(parseJsonLines(first.stdout).at(-1).unfinished).toEqual(PAUSED_MESSAGE);
    expect(first.stderr).toContain('The plan is unfinished');
    await cliFixture.closeSessions();
    expect(await runPrompt('-c', ['Thanks.'], ...FINISH_REPLIES)).toMatchObject({
      exitCode: 0,
      stdout: 'Done.\n',
    });
  });

  it('leave a waiting plan unfinished in the library', async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const env = { ...testEnv.env, ...(await installClawInHome(testEnv)) };
    const channel = await openChannel({ ...testEnv.channelOptions, env, claw: true });
    onTestFinished(() => channel.close());
    const turn = (await channel.newSession()).prompt(
      testEnv.model.script(...START_REPLIES, createCall('plan.wait'), ['Well?']),
    );
    expect(await turn.result).toEqual({
      refused: [],
      stopReason: 'end_turn',
      usage: expect.any(Object),
      text: 'Well?',
      answer: 'Well?',
      unfinished: PAUSED_MESSAGE,
    });
  });

  it('keep `run` open until the plan and the closeouts are done', async () => {
    // Not shared: `run` must keep its own dsh alive until the writer has finished.
    const cliFixture = await createCliFixture({ dsh });
    const env = await installClawInHome(cliFixture);
    const answerGate = createGate();
    const createWriterReplies = (title) => [
      [answerGate.wait, ...createCall('plan.create', { title, goal: 'Record', knowledge_capture: false })],
      createCall('plan.done'),
      ['Written.'],
    ];
    const writerReplies = [...createWriterReplies('One'), ...createWriterReplies('Two')];
    cliFixture.model.fallback = (request) =>
      JSON.stringify(request.messages).includes('knowledge-finalizer') ? writerReplies.shift() : ['OK'];
    const createPlan = (title) =>
      createCall('plan.create', { title, goal: 'Greet', tasks: [{ title: 'Write' }] });
    const finishPlan = createCall('plan.done', { retrospective: 'Fine' });
    const firstPlan = [createPlan('First'), ['Started.'], createCall('task.done', { id: 1 }), finishPlan];
    const prompt = cliFixture.model.script(...firstPlan, createPlan('Second'), finishPlan, [
      answerGate.open,
      'Done.',
    ]);
    const result = await cliFixture.runPiped(['run', '--claw', prompt], { env });
    expect(result).toMatchObject({ exitCode: 0, stdout: 'Done.\n' });
    expect(result.stderr).toContain('Finish task 1: Write');
    expect(result.stderr).not.toContain('not recorded');
    expect(writerReplies).toEqual([]);
  });

  it('do not start in a subdirectory, whose sandbox cannot write to the project', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    for (const name of ['.claw', 'part']) mkdirSync(join(cliFixture.project, name));
    const options = { env: await installClawInHome(cliFixture), cwd: join(cliFixture.project, 'part') };
    const { stdout } = await cliFixture.runPiped(
      ['run', '--claw', '--json', cliFixture.model.script(START_REPLIES[0])],
      options,
    );
    expect(stdout).toMatch(/CLAW_SANDBOX_DENIED.*Open the session in the project/);
  });
});
