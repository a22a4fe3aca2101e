/** Measures the tap without dsh: plugin, socket, listener and mapper. */
import { NEXUS } from '../agents.js';
import { getBuildPath, type Measure } from '../context.js';
import { type Language, readTokens } from '../corpus.js';
import { runJob } from '../processes.js';
import type { TapJob, TapSample } from '../programs/receiver.js';
import type { Row } from '../report.js';

const TOKENS_PER_REPLY = 1000;

export const measureTap: Measure = async (context) => {
  const home = context.createHome();
  const variants = { candidate: { plugin: getBuildPath('plugin.mjs') }, baseline: { nexus: context.nexus } };
  const deltaCount = context.selectSize(100_000, 1000);

  /** Runs one case, and returns a function that creates its rows. */
  async function runCase(name: string, turns: TapJob['turns'], perTick: number) {
    const { candidate, baseline } = await context.collectSamples(7, ['candidate', 'baseline'], (variant) =>
      runJob<TapSample>(home, context.getProgramPath('receiver'), {
        variant: variants[variant],
        turns,
        perTick,
      }),
    );
    if (candidate('isComplete').includes(false)) throw new Error(`hnx-tap corrupted the text in "${name}".`);
    const corruptedCount = baseline('isComplete').filter((isComplete) => !isComplete).length;
    const note =
      corruptedCount > 0
        ? `text corrupted in ${corruptedCount} of ${baseline('isComplete').length} runs`
        : undefined;
    return (
      description: string,
      key: 'ms' | 'cpuMs' | 'bytes',
      unit: string,
      divisor: number,
      target?: number,
    ): Row => {
      const scaleSamples = (samples: number[]): number[] => samples.map((value) => value / divisor);
      return {
        measure: `${name}: ${description}`,
        unit,
        candidate: scaleSamples(candidate(key)),
        baseline: [NEXUS, scaleSamples(baseline(key))],
        target,
        note,
      };
    };
  }

  function createReplies(language: Language): string[][] {
    const tokens = readTokens(context.dsh.directory, deltaCount, language);
    return Array.from({ length: deltaCount / TOKENS_PER_REPLY }, () => tokens.splice(0, TOKENS_PER_REPLY));
  }

  const rows: Row[] = [];
  for (const perTick of context.isTiny ? [16] : [1, 16, 256]) {
    const createRow = await runCase(`${perTick} a tick`, createReplies('english'), perTick);
    rows.push(
      createRow('time for a delta', 'ms', 'µs', deltaCount / 1000, perTick === 1 ? 1 : 0.5),
      createRow("sender's CPU", 'cpuMs', 'µs', deltaCount / 1000, perTick === 1 ? undefined : 0.5),
      createRow('bytes for a delta', 'bytes', 'B', deltaCount, 1 / 3),
    );
  }
  const createChineseRow = await runCase('16 a tick, Chinese', createReplies('chinese'), 16);
  rows.push(createChineseRow('time for a delta', 'ms', 'µs', deltaCount / 1000, 0.5));

  const outputChars = context.selectSize(4_000_000, 4000);
  const output = readTokens(context.dsh.directory, outputChars / 2).join('');
  const eventCount = context.selectSize(10, 1);
  const createLargeEventRow = await runCase(
    '4 MB tool results',
    Array(eventCount).fill(output.slice(0, outputChars)),
    1,
  );
  return [...rows, createLargeEventRow('time for one', 'ms', 'ms', eventCount, 0.25)];
};
