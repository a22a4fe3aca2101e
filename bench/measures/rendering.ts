/** Measures the CPU time of rendering Markdown. With linear cost, the ratio to a quarter of the text is at most 4. */
import { execa } from 'execa';
import type { Measure } from '../context.js';
import type { Shape } from '../programs/renderer.js';
import type { Row } from '../report.js';

// A burst is drawn once for each socket read, which contains about this many tokens.
const TOKENS_PER_BURST = 256;

export const measureRendering: Measure = async (context) => {
  async function measureShape(
    measure: string,
    shape: Shape,
    fullSize: number,
    tokensPerFrame: number,
  ): Promise<Row> {
    const size = context.selectSize(fullSize, fullSize / 100);
    const { whole, quarter } = await context.collectSamples(
      3,
      ['whole', 'quarter'],
      async (variant) => {
        const args = [shape, Math.ceil(variant === 'whole' ? size : size / 4), tokensPerFrame].map(String);
        const { stdout } = await execa(process.execPath, [context.getProgramPath('renderer'), ...args], {
          env: { FORCE_COLOR: '1', NO_COLOR: undefined },
        });
        return { ms: Number(stdout) };
      },
      ['whole'],
    );
    return {
      measure,
      unit: 'ms',
      candidate: whole('ms'),
      baseline: ['a quarter of it', quarter('ms')],
      target: 4.5,
    };
  }
  return [
    await measureShape('A 2 MB reply, in a burst', 'prose', 2_000_000, TOKENS_PER_BURST),
    await measureShape('2 MB in one line, in a burst', 'line', 2_000_000, TOKENS_PER_BURST),
    await measureShape('A table of 5,000 rows, in a burst', 'table', 5000, TOKENS_PER_BURST),
    await measureShape('A 5,000-line code block, drawn after each token', 'code', 5000, 1),
  ];
};
