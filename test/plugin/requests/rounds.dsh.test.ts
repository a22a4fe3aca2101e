import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { openChannel } from '../../../src/index.js';
import { createCliFixture, parseJsonLines } from '../../support/cli-fixture.js';
import { openDshSession } from '../../support/dsh-session.js';
import { cliCommand, createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const createGoalReply = (maxRounds) => [
  { tool: 'create_goal', args: { objective: 'Count', max_goal_rounds: maxRounds } },
];
const ROUND_LIMIT_MESSAGE = expect.stringMatching(/^The goal is blocked: .*2 rounds/);

describeDsh('the end of a prompt', () => {
  it('is reported with a `settled` record, unless there is a goal', async () => {
    const { testEnv, sendPrompt } = await openDshSession({
      command: [...cliCommand, 'acp', '--trace', 'trace.jsonl'],
    });
    await sendPrompt(['Plain.']);
    await sendPrompt(createGoalReply(1), ['Go.'], ['One.']);
    const kinds = parseJsonLines(readFileSync(join(testEnv.project, 'trace.jsonl'), 'utf8')).map(
      ({ kind }) => kind,
    );
    expect(kinds.filter((kind) => kind === 'turn/end' || kind === 'settled')).toEqual([
      'turn/end',
      'settled',
      'turn/end',
      'turn/end',
    ]);
  });
});

describeDsh('the rounds of a goal that the model starts', () => {
  it('precede the response, which reports the unfinished goal', async () => {
    const { client, id, sendPrompt } = await openDshSession({ shared: true });
    const response = await sendPrompt(createGoalReply(2), ['Go.'], ['One.'], ['Two.']);
    expect(response).toEqual({
      stopReason: 'end_turn',
      usage: expect.any(Object),
      _meta: { hnx: { unfinished: ROUND_LIMIT_MESSAGE } },
    });
    expect(client.getText(id)).toBe('Go.\n\nOne.\n\nTwo.');
    expect(await sendPrompt(['Plain.'])).toEqual({ stopReason: 'end_turn', usage: expect.any(Object) });
  });

  it('stop after one cancellation, at any round', async () => {
    const { client, id, sendPrompt, model } = await openDshSession({ shared: true });
    for (const requestCount of [2, 3, 4, 5, 6, 7]) {
      const initialRequestCount = model.requests.length;
      const cancelPrompt = () => client.send({ method: 'session/cancel', params: { sessionId: id } });
      // Sent as a reply ends, so that it races with the start of the next round.
      const createLastReply = () => ['Last.', () => void setImmediate(cancelPrompt)];
      const turn = sendPrompt(
        createGoalReply(200),
        ...Array(requestCount - 2).fill(['More.']),
        createLastReply,
      );
      expect(await turn).toMatchObject({ stopReason: 'cancelled' });
      expect(model.requests.length - initialRequestCount).toBeLessThan(requestCount + 3);
      expect(await sendPrompt(['Plain.'])).toEqual({ stopReason: 'end_turn', usage: expect.any(Object) });
      expect(client.getText(id)).toMatch(/Plain\.$/);
      await client.prompt(id, '/goal clear');
    }
  });

  it('are awaited by `run`, which exits with 3 for an unfinished goal', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const prompt = cliFixture.model.script(createGoalReply(2), ['Go.'], ['One.'], ['Two.']);
    const { exitCode, stdout, stderr } = await cliFixture.runPiped(['run', '--json', prompt]);
    expect(parseJsonLines(stdout).at(-1)).toMatchObject({
      text: 'Go.\n\nOne.\n\nTwo.',
      unfinished: ROUND_LIMIT_MESSAGE,
    });
    expect(exitCode).toBe(3);
    expect(stderr).toContain('The goal is blocked');
  });

  it("are part of the library's turn", async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const channel = await openChannel(testEnv.channelOptions);
    onTestFinished(() => channel.close());
    const turn = (await channel.newSession()).prompt(testEnv.model.script(createGoalReply(2), ['Go.']));
    expect(await turn.result).toEqual({
      refused: [],
      stopReason: 'end_turn',
      usage: expect.any(Object),
      text: 'Go.\n\nOK\n\nOK',
      answer: 'OK',
      unfinished: ROUND_LIMIT_MESSAGE,
    });
  });
});
