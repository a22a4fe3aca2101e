import { expect, it } from 'vitest';
import { openChannel } from '../../../src/index.js';
import { cancelPrompt } from '../../support/acp.js';
import { openDshSession } from '../../support/dsh-session.js';
import { createGate, createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

/** Counts the occurrences of `text` in the latest model request. */
const countOccurrences = (model, text) =>
  JSON.stringify(model.requests.at(-1).messages).split(text).length - 1;

describeDsh('Steering and queued prompts', () => {
  it('reach the model once, however the turn ends', async () => {
    const { client, id, model, sendPrompt, initialized } = await openDshSession({ shared: true });
    const sendSteering = async (text, extraParams = {}) =>
      (
        await client.request('_session/steering', {
          sessionId: id,
          prompt: [{ type: 'text', text }],
          ...extraParams,
        })
      ).outcome;
    const waitForText = (text) => expect.poll(() => client.getText(id)).toContain(text);
    expect(initialized._meta.steering).toEqual({ supported: true });

    const firstGate = createGate();
    const firstPrompt = sendPrompt(['One.', firstGate.wait], ['Steered.']);
    await waitForText('One.');
    const queuedPrompt = sendPrompt(['Queued.']);
    for (const text of ['LEFT', '向右']) expect(await sendSteering(text)).toBe('injected');
    firstGate.open();
    expect((await firstPrompt).usage.inputTokens).toBe(200);
    expect(JSON.stringify(model.requests[1].messages)).toMatch(/LEFT.*向右/);
    await queuedPrompt;
    expect(client.getText(id)).toBe('One.Steered.\n\nQueued.');
    expect(countOccurrences(model, 'LEFT')).toBe(1);

    const errorGate = createGate();
    const failingPrompt = sendPrompt(() => errorGate.wait().then(() => ({ status: 400 })));
    await expect.poll(() => model.requests.length).toBe(4);
    expect(await sendSteering(`LATE ${model.script(['Caught up.'])}`)).toBe('injected');
    errorGate.open();
    await expect(failingPrompt).rejects.toThrow('400');
    await waitForText('Caught up.');
    expect(countOccurrences(model, 'LATE')).toBe(1);

    const cancelledPrompts = [sendPrompt(['Two.', createGate().wait]), client.prompt(id, 'WAITING')];
    await waitForText('Two.');
    await sendSteering('UNHEARD');
    cancelPrompt(client, id);
    expect(await Promise.all(cancelledPrompts)).toMatchObject(Array(2).fill({ stopReason: 'cancelled' }));
    expect(client.getText(id)).toMatch(
      /Dropped from the queue: “WAITING”.*Cancelled before the model received it: “UNHEARD”/s,
    );

    expect(await sendSteering('UNSENT', { _meta: { steering: { idleBehavior: 'promptRequired' } } })).toBe(
      'promptRequired',
    );
    await expect(sendSteering(' ')).rejects.toThrow('the message is empty');
    expect(await sendSteering(model.script(['Idle.']))).toBe('startedNewTurn');
    await waitForText('Idle.');
    expect(['UNHEARD', 'WAITING', 'UNSENT'].map((text) => countOccurrences(model, text))).toEqual([0, 0, 0]);
  });

  it('from the library appear in the editor in the order in which the model receives them', async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    testEnv.useDaemon();
    await using channel = await openChannel({ cwd: testEnv.project, env: testEnv.env, daemon: true });
    const session = await channel.newSession();
    const editor = testEnv.startAgent();
    await editor.initialize();
    await editor.request('_hnx/attach', { sessionId: session.id });
    const stepGate = createGate();
    const prompt = testEnv.model.script(['One.', stepGate.wait], ['Two.']);
    const turn = session.prompt(prompt);
    await expect.poll(() => editor.getText(session.id)).toBe('One.');
    const nextTurn = session.prompt('next');
    expect(await session.steer('turn left')).toBe('injected');
    expect(session.queued).toBe(1);
    stepGate.open();
    expect((await turn.result).text).toBe('One.\n\nTwo.');
    expect((await nextTurn.result).text).toBe('OK');
    await expect
      .poll(() => editor.getUpdates(session.id).flatMap(({ content }) => content?.text ?? []))
      .toEqual([prompt, 'One.', 'turn left', 'Two.', 'next', 'OK']);
    session.prompt(testEnv.model.script([createGate().wait]));
    expect(await session.steer('at once')).toBe('injected');
  });
});
