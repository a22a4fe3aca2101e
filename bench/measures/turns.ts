/** Measures whole turns on a real dsh. The model and the client run in this process, so they share one clock. */

import type { Json, RawClient } from '../../fixtures/raw-client.js';
import type { Step } from '../../src/self-test/model/server.js';
import { type Agent, createAgents, NEXUS, OPENMA, PLAIN_DSH, withSession } from '../agents.js';
import type { BenchContext, Measure } from '../context.js';
import { readTokens } from '../corpus.js';
import { assertComplete, getMedian, getQuantile, type Row } from '../report.js';

export const TOKEN_INTERVAL_MS = 10;
const PEER_NAMES = { plain: PLAIN_DSH, nexus: NEXUS, openma: OPENMA };

interface TurnTiming {
  total: number;
  firstToken: number;
  /** From the model's write to the client's read, for each token of a paced reply. */
  delays: number[];
  /** From the model's last token to the prompt's response. */
  responseDelay: number;
}

type RunTurn = (tokens: string[], intervalMs?: number) => Promise<TurnTiming>;

function createTurnRunner(
  { model }: BenchContext,
  variant: string,
  client: RawClient,
  sessionId: string,
): RunTurn {
  return async (tokens, intervalMs) => {
    const writeTimes: number[] = [];
    const recordWrite = (): unknown => writeTimes.push(performance.now());
    const steps: Step[] = intervalMs
      ? tokens.flatMap((token) => [{ pauseMs: intervalMs }, recordWrite, token]).slice(1)
      : tokens;
    const reads: { time: number; length: number }[] = [];
    let text = '';
    const onMessage = ({ params }: Json): void => {
      if (params?.update?.sessionUpdate !== 'agent_message_chunk') return;
      text += params.update.content.text;
      reads.push({ time: performance.now(), length: text.length });
    };
    const prompt = model.script(steps);
    client.on('message', onMessage);
    const start = performance.now();
    await client.prompt(sessionId, prompt);
    const end = performance.now();
    client.off('message', onMessage).messages.length = 0;
    assertComplete(variant, text, tokens.join(''));
    let sentLength = 0;
    const delays = writeTimes.map((time, index) => {
      sentLength += tokens[index]?.length ?? 0;
      return (reads.find(({ length }) => length >= sentLength)?.time ?? NaN) - time;
    });
    const firstToken = (reads[0]?.time ?? NaN) - start;
    return { total: end - start, firstToken, delays, responseDelay: end - (writeTimes.at(-1) ?? NaN) };
  };
}

/** Each round starts new processes. Their first turn, which also generates the title, is not measured. */
export function withWarmSession<T>(
  context: BenchContext,
  variant: string,
  agent: Agent,
  action: (runTurn: RunTurn, startupMs: number) => Promise<T>,
): Promise<T> {
  return withSession(agent, async (client, sessionId, startupMs) => {
    const runTurn = createTurnRunner(context, variant, client, sessionId);
    await runTurn(['Hello', ' there', '.'], TOKEN_INTERVAL_MS);
    const result = await action(runTurn, startupMs);
    // After a fallback to the log tail, the samples would be attributed to the wrong source.
    if (variant !== 'tail' && /source: |tap lost/.test(client.stderr))
      throw new Error(
        `${variant} did not stream from its tap. Run this on an idle machine.\n${client.stderr}`,
      );
    return result;
  });
}

export const measurePacedTurns: Measure = async (context) => {
  const agents = createAgents(context);
  const tokens = readTokens(context.dsh.directory, context.selectSize(100, 10));
  const results = await context.collectSamples(
    15,
    ['tap', 'nexus', 'plain', 'openma', 'tail'],
    (variant) =>
      withWarmSession(context, variant, agents[variant], async (runTurn) => {
        const turns: TurnTiming[] = [];
        while (turns.length < context.selectSize(3, 1)) turns.push(await runTurn(tokens, TOKEN_INTERVAL_MS));
        const delays = turns.flatMap((turn) => turn.delays);
        return {
          median: getMedian(delays),
          p99: getQuantile(delays, 0.99),
          firstToken: getMedian(turns.map(({ firstToken }) => firstToken)),
          responseDelay: getMedian(turns.map(({ responseDelay }) => responseDelay)),
        };
      }),
    ['tap', 'nexus', 'openma'],
  );
  type Key = Parameters<typeof results.tap>[0];
  const createRow = (measure: string, key: Key, peer: keyof typeof PEER_NAMES, target?: number): Row => ({
    measure,
    unit: 'ms',
    candidate: results.tap(key),
    baseline: [PEER_NAMES[peer], results[peer](key)],
    target,
  });
  return [
    createRow("Model's write to client's read, median", 'median', 'nexus'),
    createRow('The same', 'median', 'openma'),
    createRow("Model's write to client's read, p99", 'p99', 'nexus'),
    createRow('The same', 'p99', 'openma'),
    createRow('Prompt to first token', 'firstToken', 'nexus', 1),
    createRow('The same', 'firstToken', 'openma'),
    createRow('The same', 'firstToken', 'plain'),
    {
      ...createRow("The same, from the log's tail", 'firstToken', 'plain'),
      candidate: results.tail('firstToken'),
    },
    createRow("Last token to the prompt's response", 'responseDelay', 'plain'),
    createRow('The same', 'responseDelay', 'nexus'),
    createRow('The same', 'responseDelay', 'openma'),
  ];
};

export const measureBurstTurns: Measure = async (context) => {
  const agents = createAgents(context);
  const sizes = { short: context.selectSize(6000, 60), long: context.selectSize(60_000, 600) };
  const tokens = readTokens(context.dsh.directory, sizes.long);
  const results = await context.collectSamples(
    3,
    ['tap', 'nexus', 'plain', 'openma'],
    (variant) =>
      withWarmSession(context, variant, agents[variant], async (runTurn) => ({
        short: (await runTurn(tokens.slice(0, sizes.short))).total,
        long: (await runTurn(tokens)).total,
      })),
    ['tap'],
  );
  return (['short', 'long'] as const).flatMap((key): Row[] => {
    const row = { measure: 'The same', unit: 'ms', candidate: results.tap(key) };
    const measure = `A turn of ${sizes[key].toLocaleString('en')} tokens at once`;
    return [
      { ...row, measure, baseline: [PLAIN_DSH, results.plain(key)], target: 1.15 },
      { ...row, baseline: [NEXUS, results.nexus(key)], target: 1 },
      { ...row, baseline: [OPENMA, results.openma(key)] },
    ];
  });
};
