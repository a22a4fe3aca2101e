/** Measures `hnx-tap acp` with its defaults on dsh 0.2. Each sample starts a new daemon, and streams through it. */
import { installDsh } from '../../fixtures/dsh/install.js';
import { createAgents, PLAIN_DSH, withSession } from '../agents.js';
import { getBuildPath, type Measure } from '../context.js';
import { readTokens } from '../corpus.js';
import { runNode } from '../processes.js';
import { getMedian, type Row, runInterleaved } from '../report.js';
import { TOKEN_INTERVAL_MS, withWarmSession } from './turns.js';

const VARIANTS = ['candidate', 'plain'] as const;
type Variant = (typeof VARIANTS)[number];

export const measureDefaults: Measure = async (rc8Context) => {
  const context = { ...rc8Context, dsh: await installDsh('0.2') };
  const { spare: candidate, plain } = createAgents(context);
  const agents = { candidate, plain };
  const burstTokens = readTokens(rc8Context.dsh.directory, context.selectSize(6000, 60));
  const pacedTokens = burstTokens.slice(0, context.selectSize(100, 10));

  async function stopDaemon(variant: Variant): Promise<void> {
    if (variant === 'candidate') await runNode(candidate.home, [getBuildPath('cli.js'), 'daemon', 'stop']);
  }

  // Warm-up: dsh's first boot in a home creates its profile, and populates the compile cache.
  await runInterleaved(context.selectSize(1, 0), VARIANTS, (variant) =>
    withSession(agents[variant], async () => {}).finally(() => stopDaemon(variant)),
  );
  const results = await context.collectSamples(
    7,
    VARIANTS,
    (variant) =>
      withWarmSession(context, variant, agents[variant], async (runTurn, startup) => {
        const { firstToken } = await runTurn(pacedTokens, TOKEN_INTERVAL_MS);
        const burstTimes: number[] = [];
        while (burstTimes.length < context.selectSize(3, 1))
          burstTimes.push((await runTurn(burstTokens)).total);
        return { startup, firstToken, burst: getMedian(burstTimes) };
      }).finally(() => stopDaemon(variant)),
    ['candidate'],
  );
  const createRow = (measure: string, key: 'startup' | 'firstToken' | 'burst', target?: number): Row => ({
    measure,
    unit: 'ms',
    candidate: results.candidate(key),
    baseline: [PLAIN_DSH, results.plain(key)],
    target,
  });
  return [
    createRow('Spawn to `session/new`, launching the daemon', 'startup'),
    createRow('Prompt to first token, of a 1 s reply', 'firstToken'),
    createRow(`A turn of ${burstTokens.length.toLocaleString('en')} tokens at once`, 'burst', 1.15),
  ];
};
