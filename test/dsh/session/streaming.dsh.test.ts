import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  cancelPrompt,
  createBashStep,
  createEscalatedBashStep,
  getRetainedText,
  getToolCalls,
  getUpdateOrder,
  selectOption,
} from '../../support/acp.js';
import { isRc8, openDshSession } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, isAtLeast } from '../../support/real-dsh.js';

describeDsh('streaming through hnx-tap acp', () => {
  it('delivers a character while the model is blocked after it', async () => {
    const { client, id, model } = await openDshSession();
    const gate = createGate();
    const turn = client.prompt(id, model.script(['H', gate.wait, 'ello']));
    await expect.poll(() => client.getText(id)).toBe('H');
    gate.open();
    expect(await turn).toMatchObject({ stopReason: 'end_turn' });
    expect(client.getText(id)).toBe('Hello');
    expect(client.stderr).toBe('');
    const responseIndex = client.messages.findIndex((message) => message.result?.sessionId === id);
    expect(client.messages.slice(0, responseIndex).filter((message) => message.method)).toEqual([]);
  });

  it('streams exactly the committed text for CJK, emoji, split surrogate pairs, 2 MB and repeated replies', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    const unit = fc.constantFrom(...'汉字かな한글😀🎉👩‍💻\u2028\ufeff\n"\\a ');
    const [randomText] = await fc.sample(fc.string({ unit, minLength: 400, maxLength: 400 }), {
      seed: 7,
      numRuns: 1,
    });
    const addPauses = (deltas) => deltas.flatMap((delta) => [delta, { pauseMs: 1 }]);
    const replies = [
      addPauses(randomText.match(/.{1,5}/gs)),
      ['a\ud83d', { pauseMs: 50 }, '\ude00b'],
      ['same'],
      ['same'],
      Array.from({ length: 2048 }, (_, index) => `${index}界`.padEnd(1024, 'x')),
    ];
    for (const reply of replies) {
      client.messages.length = 0;
      await client.prompt(id, model.script(reply));
      expect(client.getText(id)).toBe(reply.filter((step) => typeof step === 'string').join(''));
      for (const { content } of client.getUpdates(id, 'agent_message_chunk'))
        expect(content.text.isWellFormed()).toBe(true);
    }
  });

  it('keeps thought, text, tool call and text in order, with nothing after the response', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    await client.prompt(
      id,
      model.script([{ thought: 'Hm.' }, 'Look', 'ing.', createBashStep('echo hi')], ['Done.']),
    );
    const responseIndex = client.messages.length;
    const kinds = ['agent_thought_chunk', 'agent_message_chunk', 'tool_call'];
    expect(getUpdateOrder(client, id, kinds)).toEqual([...kinds, 'agent_message_chunk']);
    expect(client.getText(id, 'agent_thought_chunk')).toBe('Hm.');
    expect(client.getText(id)).toBe('Looking.Done.');
    await client.initialize();
    const laterMessages = client.messages.slice(responseIndex).filter((message) => message.method);
    expect(
      laterMessages.filter(({ params }) => params.update.sessionUpdate !== 'session_info_update'),
    ).toEqual([]);
  });

  it('retains the partial text of a cancelled turn, and streams the next turn', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    const turn = client.prompt(id, model.script(['Once upon', createGate().wait]));
    await expect.poll(() => client.getText(id)).toBe('Once upon');
    cancelPrompt(client, id);
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    const gate = createGate();
    const nextTurn = client.prompt(id, model.script(['Once upon', gate.wait, '!']));
    await expect.poll(() => client.getText(id)).toBe('Once uponOnce upon');
    gate.open();
    await nextTurn;
    expect(client.getText(id)).toBe('Once uponOnce upon!');
  });

  it('retains a cancelled thought, without a retraction notice', async () => {
    const { client, id, sendPrompt } = await openDshSession({ shared: true });
    const turn = sendPrompt([{ thought: 'Let me' }, createGate().wait]);
    await expect.poll(() => client.getText(id, 'agent_thought_chunk')).toBe('Let me');
    cancelPrompt(client, id);
    await turn;
    expect(getRetainedText(client, id, 'agent_thought_chunk')).toBe('Let me');
    expect(client.getText(id)).toBe('');
  });

  it('separates a retry from the interrupted attempt, and fails that attempt’s call', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    const waitForToolCall = () => expect.poll(() => getToolCalls(client, id).length).toBe(1);
    await client.prompt(
      id,
      model.script(['The ans', createBashStep('true'), waitForToolCall, { end: 'cut' }], ['The ans', 'wer.']),
    );
    expect(client.getText(id)).toBe('The ans\n\n[The reply above was discarded.]\n\nThe answer.');
    expect(new Set(client.getUpdates(id, 'agent_message_chunk').map((update) => update.messageId)).size).toBe(
      3,
    );
    expect(getRetainedText(client, id)).toBe('The answer.');
    expect(getToolCalls(client, id)).toMatchObject([{ status: 'failed' }]);
  });

  it('fails the prompt on a final model error, and accepts the next prompt', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    const waitForText = () => expect.poll(() => client.getText(id)).toBe('Lost');
    await expect(
      client.prompt(id, model.script(['Lost', waitForText, { end: 'cut' }], { status: 400 })),
    ).rejects.toThrow(/turn failed/);
    await client.prompt(id, model.script(['Back.']));
    expect(getRetainedText(client, id)).toBe('Back.');
  });

  it('requests permission after the preceding text, and applies the response', async () => {
    const { client, id, model, testEnv } = await openDshSession({ shared: true });
    const textsAtRequest = [];
    client.onRequest = () =>
      selectOption(textsAtRequest.push(client.getText(id)) === 1 ? 'reject-once' : 'allow-once');
    const createWriteCall = (word) => createEscalatedBashStep(`echo ${word} >> ../outside`);
    await client.prompt(
      id,
      model.script(['May I?', createWriteCall('no')], ['Please?', createWriteCall('yes')], ['Thanks.']),
    );
    expect(textsAtRequest).toEqual(['May I?', 'May I?Please?']);
    expect(readFileSync(join(testEnv.home, 'outside'), 'utf8')).toBe('yes\n');
  });

  it('excludes a subagent’s text from the parent’s, and streams the turn that its end starts', async () => {
    const { client, id, model } = await openDshSession({ shared: true });
    const [childGate, gate] = [createGate(), createGate()];
    const child = model.script([childGate.wait, 'CHILD']);
    const subagent = { tool: 'subagent', args: { description: 'Helper', prompt: child } };
    // The message about the child's end contains no script, so the parent's script continues.
    const turn = client.prompt(id, model.script([subagent], ['Started.'], ['It is', gate.wait, ' back.']));
    await expect.poll(() => client.getText(id)).toBe('Started.');
    // Since 0.2, a prompt waits for its subagents.
    if (!isAtLeast('0.2')) await turn;
    childGate.open();
    await expect.poll(() => client.getText(id)).toBe('Started.\n\nIt is');
    gate.open();
    await turn;
    await expect.poll(() => client.getText(id)).toBe('Started.\n\nIt is back.');
  });

  it('streams two sessions concurrently, each to its own id', async () => {
    const { client, id, model, testEnv } = await openDshSession({ shared: true });
    const otherId = await client.newSession(testEnv.project);
    const gate = createGate();
    const turns = [
      client.prompt(id, model.script(['a1', gate.wait, 'a2'])),
      client.prompt(otherId, model.script(['b1', gate.wait, 'b2'])),
    ];
    await expect.poll(() => [client.getText(id), client.getText(otherId)]).toEqual(['a1', 'b1']);
    gate.open();
    await Promise.all(turns);
    expect([client.getText(id), client.getText(otherId)]).toEqual(['a1a2', 'b1b2']);
  });

  it.skipIf(isRc8)('streams after session/resume, in the same process and in a new one', async () => {
    const { client, id, model, testEnv } = await openDshSession();
    await client.prompt(id, model.script(['same']));
    let ownerClient = client;
    for (const resumingClient of [client, testEnv.startAgent()]) {
      await ownerClient.request('session/close', { sessionId: id });
      ownerClient = resumingClient;
      await resumingClient.initialize();
      resumingClient.messages.length = 0;
      await resumingClient.request('session/resume', {
        sessionId: id,
        cwd: testEnv.project,
        mcpServers: [],
      });
      const gate = createGate();
      const turn = resumingClient.prompt(id, model.script(['sa', gate.wait, 'me']));
      await expect.poll(() => resumingClient.getText(id)).toBe('sa');
      gate.open();
      await turn;
      expect(resumingClient.getText(id)).toBe('same');
    }
  });
});
