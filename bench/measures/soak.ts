/** Measures the memory growth of hnx-tap's process over a long session. */
import { withSession } from '../agents.js';
import type { Measure } from '../context.js';
import { createFixtureHome, getCountOutput, getProbedCommand, requestUsage } from '../fixture.js';
import type { Usage } from '../programs/probe.js';
import { assertComplete, type Row } from '../report.js';

const DELTAS_PER_TURN = 1000;

export const measureSoak: Measure = async (context) => {
  const turns = context.selectSize(1000, 10);
  const reply = getCountOutput(DELTAS_PER_TURN);
  const agent = { command: getProbedCommand(context, 'acp'), home: createFixtureHome(context) };
  const earlyUsage: Usage[] = [];
  const lateUsage: Usage[] = [];
  while (lateUsage.length < context.getRoundCount(3)) {
    await withSession(agent, async (client, sessionId) => {
      for (let turn = 1; turn <= turns; turn++) {
        await client.prompt(sessionId, `count ${DELTAS_PER_TURN}`);
        assertComplete('hnx-tap', client.getText(sessionId), reply);
        client.messages.length = 0;
        if (turn === turns / 10) earlyUsage.push(await requestUsage(client.child));
      }
      lateUsage.push(await requestUsage(client.child));
    });
  }
  const createRow = (description: string, key: keyof Usage): Row => ({
    measure: `${description} after ${turns.toLocaleString('en')} turns of 1,000 deltas`,
    unit: 'MB',
    candidate: lateUsage.map((usage) => usage[key]),
    baseline: [`after ${turns / 10} turns`, earlyUsage.map((usage) => usage[key])],
    target: 1.1,
  });
  return [createRow('Live memory', 'liveMegabytes'), createRow('RSS', 'rssMegabytes')];
};
