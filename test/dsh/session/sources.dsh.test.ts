import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import {
  cancelPrompt,
  createBashStep,
  getRetainedText,
  getToolCalls,
  getUpdateOrder,
} from '../../support/acp.js';
import { createPluginRow, isRc8, NO_TAP, openDshSession } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh } from '../../support/real-dsh.js';

/** Only rc.8 logs its deltas. */
const fallbackSource = isRc8 ? 'tail' : 'committed';
const TAP_VARIANTS = [
  ['with the tap', {}],
  ['without the tap', NO_TAP],
];
const createDeltas = (count) => Array.from({ length: count }, (_, index) => `${index}汉😀 `);
const addPauses = (deltas) => deltas.flatMap((delta) => [delta, { pauseMs: 1 }]);
const getWarnings = (client) => client.stderr.split('\n').filter((line) => line.startsWith('hnx-tap:'));

describeDsh('source selection', () => {
  it.each(TAP_VARIANTS)(
    'delivers text and tool calls %s, in a 200-byte home path with CJK, a space and #',
    async (_, env) => {
      const { client, id, sendPrompt, testEnv } = await openDshSession({
        name: `家 #${'x'.repeat(171)}`,
        env,
      });
      expect(Buffer.byteLength(testEnv.home)).toBeGreaterThanOrEqual(200);
      const streamingSteps =
        env === NO_TAP && !isRc8 ? [] : [() => expect.poll(() => client.getText(id)).toBe('a')];
      await sendPrompt(['a', ...streamingSteps, 'b']);
      expect(client.getText(id)).toBe('ab');

      client.messages.length = 0;
      const deltas = createDeltas(60);
      await sendPrompt(addPauses(deltas));
      expect(client.getText(id)).toBe(deltas.join(''));

      client.messages.length = 0;
      await sendPrompt([{ thought: 'Hm.' }, 'Before.', createBashStep('echo out')], ['After.']);
      const kinds = ['agent_thought_chunk', 'agent_message_chunk', 'tool_call'];
      expect(getUpdateOrder(client, id, kinds)).toEqual([...kinds, 'agent_message_chunk']);
      expect(client.getText(id)).toBe('Before.After.');
      expect(getToolCalls(client, id)).toMatchObject([{ status: 'completed' }]);
      expect(JSON.stringify(getToolCalls(client, id)[0].content)).toContain('out');
      const warningPattern = new RegExp(`HN_DISABLE_DSH_TAP=1.*source: ${fallbackSource}`);
      expect(getWarnings(client)).toEqual(env === NO_TAP ? [expect.stringMatching(warningPattern)] : []);
    },
  );

  it.skipIf(isRc8).each(TAP_VARIANTS)(
    'delivers the complete text of a resumed session %s',
    async (_, env) => {
      const { client, id, sendPrompt, testEnv } = await openDshSession({ env, shared: env !== NO_TAP });
      const deltas = createDeltas(60);
      await sendPrompt(addPauses(deltas));
      await client.request('session/close', { sessionId: id });
      client.messages.length = 0;
      await client.request('session/resume', { sessionId: id, cwd: testEnv.project });
      await sendPrompt(addPauses(deltas));
      expect(client.getText(id)).toBe(deltas.join(''));
    },
  );

  it.runIf(isRc8)('streams from the log tail without the tap, across a retry and a cancel', async () => {
    const { client, id, sendPrompt } = await openDshSession({ env: NO_TAP });
    const waitForText = () => expect.poll(() => client.getText(id)).toBe('Lost');
    const turn = sendPrompt(['Lost', waitForText, { end: 'cut' }], ['Kept', createGate().wait]);
    await expect.poll(() => getRetainedText(client, id)).toBe('Kept');
    cancelPrompt(client, id);
    expect(await turn).toMatchObject({ stopReason: 'cancelled' });
    await sendPrompt(['Kept']);
    expect(getRetainedText(client, id)).toBe('KeptKept');
  });

  it('loses and duplicates no text in 100 turns while the socket is closed at random offsets', async () => {
    const rows = (testEnv) => [createPluginRow('chaos', { cutLog: join(testEnv.home, 'cuts') })];
    const { client, id, sendPrompt, testEnv } = await openDshSession({ rows });
    let expected = '';
    for (let turn = 0; turn < 100; turn++) {
      const deltas = createDeltas(1 + (turn % 9));
      expected += deltas.join('');
      await sendPrompt(addPauses(deltas));
      expect(client.getText(id)).toBe(expected);
    }
    expect(readFileSync(join(testEnv.home, 'cuts')).length).toBeGreaterThan(50);
    expect(client.getUpdates(id, 'agent_message_chunk').length).toBeGreaterThan(200);
    expect(getWarnings(client)).toEqual([]);
  });

  it.each(['DIE', 'STALL'])('falls back within a block after the tap fault %s', async (fault) => {
    const { client, id, sendPrompt } = await openDshSession({
      rows: [createPluginRow('chaos')],
      shared: true,
    });
    const createTextWaiter = (text) => () => expect.poll(() => client.getText(id)).toBe(text);
    const tailSteps = isRc8 ? [createTextWaiter(`One ${fault} two`)] : [];
    await sendPrompt(
      [
        `One ${fault}`,
        createTextWaiter(`One ${fault}`),
        ' two',
        ...tailSteps,
        ' three.',
        createBashStep('true'),
      ],
      ['Four.'],
    );
    await sendPrompt(['Five.']);
    expect(client.getText(id)).toBe(`One ${fault} two three.Four.Five.`);
    expect(getToolCalls(client, id)).toMatchObject([{ status: 'completed' }]);
    await expect
      .poll(() => getWarnings(client))
      .toEqual([expect.stringContaining(`source: ${fallbackSource}`)]);
  });

  it.each(['DIE', 'STALL'])(
    'ends a command’s turns and rejects its prompt after the tap fault %s',
    async (fault) => {
      const { client, id, model, sendPrompt } = await openDshSession({
        rows: [createPluginRow('chaos')],
        shared: true,
      });
      await expect(client.prompt(id, `/goal ${model.script([fault, createGate().wait])}`)).rejects.toThrow(
        /the tap/,
      );
      await sendPrompt(['After.']);
      expect(model.requests).toHaveLength(2);
      expect(client.getText(id)).toMatch(/After\.$/);
    },
  );

  it('switches during a turn to a tap that connects 4 s late', async () => {
    const rows = [{ id: 'hnx-tap', disabled: true }, createPluginRow('late-tap', { delayMs: 4000 })];
    const { client, id, sendPrompt } = await openDshSession({ rows, env: { HN_TAP_HELLO_GRACE_MS: '100' } });
    const waitForTap = () =>
      expect.poll(() => client.getUpdates(id, 'available_commands_update')).toHaveLength(1);
    await sendPrompt(['Same.']);
    await sendPrompt(['Before ', waitForTap, 'after.']);
    const waitForStreamedText = () => expect.poll(() => client.getText(id)).toBe('Same.Before after.Sa');
    await sendPrompt(['Sa', waitForStreamedText, 'me.', createBashStep('true')], ['End.']);
    expect(client.getText(id)).toBe('Same.Before after.Same.End.');
    expect(getToolCalls(client, id)).toMatchObject([{ kind: 'execute' }]);
  });
});
