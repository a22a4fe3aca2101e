import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { KeptText, openChannel } from '../../src/index.js';
import { createEscalatedBashStep } from '../support/acp.js';
import { isRc8 } from '../support/dsh-session.js';
import { createGate, createTestEnvironment } from '../support/environment.js';
import { describeDsh, dsh } from '../support/real-dsh.js';

async function openLibrarySession({ shared = true, ...options } = {}) {
  const testEnv = await createTestEnvironment({ dsh, shared });
  const channel = await openChannel({ ...testEnv.channelOptions, ...options });
  onTestFinished(() => channel.close());
  return { testEnv, model: testEnv.model, channel, session: await channel.newSession() };
}

describeDsh('the library', () => {
  it('yields a turn’s events, including a retract for a discarded attempt', async () => {
    const { session, model } = await openLibrarySession();
    const replyGate = createGate();
    const turn = session.prompt(
      model.script(['Wrong', replyGate.wait, { end: 'cut' }], [{ thought: 'Hm.' }, 'Right.']),
    );
    const keptText = new KeptText();
    const types = [];
    for await (const event of turn) {
      keptText.add(event);
      if (event.type === 'text') replyGate.open();
      if (!['title', 'context', 'update'].includes(event.type)) types.push(event.type);
    }
    expect(types).toEqual(['turn_start', 'text', 'retract', 'retry', 'thought', 'text', 'usage', 'turn_end']);
    expect(await turn.result).toEqual({
      refused: [],
      stopReason: 'end_turn',
      text: 'Right.',
      answer: 'Right.',
      usage: { inputTokens: 100, outputTokens: 2 },
    });
    expect(`${keptText}`).toBe('Right.');
    expect(session.source).toBe('tap');
  });

  it('calls onPermission and onQuestion, and rejects the tool call if onPermission throws', async () => {
    const requests = [];
    const { session, model, testEnv } = await openLibrarySession({
      onPermission: ({ call, reason }) =>
        requests.push({ title: call.title, reason }) === 1 || Promise.reject(new Error('no')),
      onQuestion: ({ question }) => ({ custom: `About ${question.question}` }),
    });
    const question = { tool: 'ask_user_question', args: { questions: [{ id: 'q', question: 'what' }] } };
    await session.prompt(
      model.script(
        [createEscalatedBashStep('touch ../yes')],
        [createEscalatedBashStep('touch ../no')],
        [question],
      ),
    ).result;
    expect(requests[0]).toEqual({
      title: 'touch ../yes',
      reason: expect.stringContaining('the test needs it'),
    });
    expect(existsSync(join(testEnv.home, 'yes'))).toBe(true);
    expect(existsSync(join(testEnv.home, 'no'))).toBe(false);
    expect(JSON.stringify(model.requests.at(-1).messages)).toContain('About what');
  });

  it('cancels a turn when its signal aborts during a pending onPermission, and when the loop exits early', async () => {
    const abortController = new AbortController();
    const { session, model } = await openLibrarySession({
      onPermission: () => new Promise(() => abortController.abort()),
    });
    const abortedTurn = session.prompt(model.script([createEscalatedBashStep('true')]), {
      signal: abortController.signal,
    });
    expect((await abortedTurn.result).stopReason).toBe('cancelled');
    const abandonedTurn = session.prompt(model.script(['Part', createGate().wait]));
    for await (const event of abandonedTurn) if (event.type === 'text') break;
    expect(await abandonedTurn.result).toMatchObject({ stopReason: 'cancelled', text: 'Part' });
    expect((await session.prompt(model.script(['Next.'])).result).text).toBe('Next.');
  });

  it.skipIf(isRc8)('aborts a callback’s signal when the session is closed', async () => {
    const signals = [];
    const { session, model } = await openLibrarySession({
      onPermission: ({ signal }) => new Promise(() => signals.push(signal)),
    });
    const turn = session.prompt(model.script([createEscalatedBashStep('true')]));
    await expect.poll(() => signals).toHaveLength(1);
    await Promise.all([session.close(), turn.result]);
    expect(signals[0].aborted).toBe(true);
  });

  it('rejects a running turn on disposal, and leaves the run directory empty', async () => {
    const { channel, session, model, testEnv } = await openLibrarySession({ shared: false });
    const replyGate = createGate();
    const turn = session.prompt(model.script([replyGate.open, createGate().wait]));
    await replyGate.wait();
    await channel[Symbol.asyncDispose]();
    await expect(turn.result).rejects.toThrow('the channel was closed');
    expect(readdirSync(testEnv.runDir)).toEqual([]);
  });

  it('leaves the run directory empty if it is aborted while dsh boots, or if dsh is missing', async () => {
    const { project: cwd, env, runDir } = await createTestEnvironment({ dsh });
    await expect(openChannel({ cwd, env, signal: AbortSignal.timeout(100) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    await expect(openChannel({ cwd, env, dsh: 'no-such-dsh' })).rejects.toThrow('is not on PATH');
    expect(readdirSync(runDir)).toEqual([]);
  });

  it.skipIf(isRc8)('lists and loads a stored session, with its modes and commands', async () => {
    const { channel, session, model } = await openLibrarySession();
    await session.setMode('read-only');
    const prompt = model.script(['Stored.']);
    await session.prompt(prompt).result;
    await session.close();
    const [{ sessionId }] = await channel.listSessions();
    const loadedSession = await channel.loadSession(sessionId);
    expect(loadedSession.history.filter(({ text }) => text)).toMatchObject([
      { type: 'user', text: prompt },
      { type: 'text', text: 'Stored.' },
    ]);
    expect(loadedSession.mode).toBe('read-only');
    expect(loadedSession.commands.map(({ name }) => name)).toContain('plan');
  });
});
