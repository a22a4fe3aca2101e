/** Measures the time from the spawn to the response to `session/new`, and the memory of the idle process tree. */
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { installDsh } from '../../fixtures/dsh/install.js';
import { hnxHome } from '../../src/os/run-dir.js';
import { createAgents, NEXUS, OPENMA, PLAIN_DSH, withSession } from '../agents.js';
import { type BenchContext, getBuildPath, type Measure } from '../context.js';
import { measureTreeMegabytes, runNode } from '../processes.js';
import { type Row, runInterleaved } from '../report.js';

const IDLE_DELAY_MS = 500;
const CACHED_PLAIN_DSH = `${PLAIN_DSH} with a compile cache`;
const BARE_AGENT = 'a Node script that only responds';

type Variant = keyof ReturnType<typeof createAgents> | 'firstTap' | 'launching';

async function sampleStartup<Name extends Variant>(
  context: BenchContext,
  variants: Name[],
  tinyVariants: Name[],
) {
  const agents = {
    ...createAgents(context),
    firstTap: createAgents(context).tap,
    launching: createAgents(context).spare,
  };
  const runDaemonCommand = (variant: Variant, action: string): Promise<string> =>
    runNode(agents[variant].home, [getBuildPath('cli.js'), 'daemon', action]);

  async function takeSample(variant: Variant): Promise<{ ms: number; megabytes: number }> {
    if (variant === 'firstTap') rmSync(hnxHome(agents[variant].home.env), { recursive: true, force: true });
    const usesDaemon = variant === 'spare' || variant === 'launching';
    try {
      // `daemon start` returns once a dsh is ready. The daemon is stopped after each sample, because booting a
      // replacement dsh would slow the other variants.
      if (variant === 'spare') await runDaemonCommand(variant, 'start');
      return await withSession(agents[variant], async ({ child }, _id, ms) => {
        if (usesDaemon || variant === 'bare') return { ms, megabytes: NaN };
        await sleep(IDLE_DELAY_MS);
        return { ms, megabytes: await measureTreeMegabytes(child.pid as number) };
      });
    } finally {
      if (usesDaemon) await runDaemonCommand(variant, 'stop');
    }
  }

  // Warm-up: dsh's first boot in a home creates its profile, and populates each variant's caches.
  await runInterleaved(context.selectSize(1, 0), variants, takeSample);
  return context.collectSamples(15, variants, takeSample, tinyVariants);
}

export const measureStartup: Measure = async (context) => {
  const results = await sampleStartup(
    context,
    ['tap', 'plain', 'nexus', 'openma', 'cachedPlain', 'firstTap', 'launching', 'spare', 'bare'],
    ['plain', 'spare', 'bare'],
  );
  const timeRowDefaults = { measure: 'The same', unit: 'ms', candidate: results.tap('ms') };
  const memoryRowDefaults = { measure: 'The same', unit: 'MB', candidate: results.tap('megabytes') };
  const plain: Row['baseline'] = [PLAIN_DSH, results.plain('ms')];
  return [
    { ...timeRowDefaults, measure: 'Spawn to `session/new`, no daemon', baseline: plain, target: 1.1 },
    { ...timeRowDefaults, baseline: [NEXUS, results.nexus('ms')], target: 1 },
    { ...timeRowDefaults, baseline: [OPENMA, results.openma('ms')], target: 1 },
    { ...timeRowDefaults, baseline: [CACHED_PLAIN_DSH, results.cachedPlain('ms')] },
    {
      ...timeRowDefaults,
      measure: 'The same, with no `~/.hnx` yet',
      candidate: results.firstTap('ms'),
      baseline: plain,
    },
    {
      ...timeRowDefaults,
      measure: 'The same, launching the daemon',
      candidate: results.launching('ms'),
      baseline: plain,
    },
    {
      ...timeRowDefaults,
      measure: 'The same, with an idle dsh in the daemon',
      candidate: results.spare('ms'),
      baseline: plain,
      target: 0.1,
    },
    { ...timeRowDefaults, candidate: results.spare('ms'), baseline: [BARE_AGENT, results.bare('ms')] },
    {
      ...memoryRowDefaults,
      measure: 'Idle process tree, RSS',
      baseline: [PLAIN_DSH, results.plain('megabytes')],
    },
    { ...memoryRowDefaults, baseline: [CACHED_PLAIN_DSH, results.cachedPlain('megabytes')] },
    { ...memoryRowDefaults, baseline: [NEXUS, results.nexus('megabytes')] },
    { ...memoryRowDefaults, baseline: [OPENMA, results.openma('megabytes')] },
  ];
};

/** Measures each dsh version. Those after rc.8 are executables with an embedded Node. */
export const measureVersions: Measure = async (context) => {
  const rows: Row[] = [];
  for (const version of context.isTiny ? (['0.2'] as const) : (['rc8', '0.1.5', '0.2'] as const)) {
    const dsh = await installDsh(version);
    const { tap, plain, cachedPlain, spare, bare } = await sampleStartup(
      { ...context, dsh },
      ['tap', 'plain', 'cachedPlain', 'spare', 'bare'],
      ['tap'],
    );
    const timeRowDefaults = { unit: 'ms', baseline: [PLAIN_DSH, plain('ms')] as Row['baseline'] };
    const memoryRowDefaults = { unit: 'MB', baseline: [PLAIN_DSH, plain('megabytes')] as Row['baseline'] };
    rows.push(
      {
        ...timeRowDefaults,
        measure: `dsh ${version}: spawn to \`session/new\``,
        candidate: tap('ms'),
        target: 1.1,
      },
      {
        ...timeRowDefaults,
        measure: 'The same',
        candidate: tap('ms'),
        baseline: [CACHED_PLAIN_DSH, cachedPlain('ms')],
      },
      {
        ...timeRowDefaults,
        measure: 'The same, with an idle dsh in the daemon',
        candidate: spare('ms'),
        target: 0.1,
      },
      { ...timeRowDefaults, measure: 'The same', candidate: spare('ms'), baseline: [BARE_AGENT, bare('ms')] },
      { ...memoryRowDefaults, measure: 'Idle process tree, RSS', candidate: tap('megabytes') },
    );
  }
  return rows;
};
