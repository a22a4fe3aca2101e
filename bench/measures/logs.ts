/** Measures reading one long log and listing many logs, each in a new process with the files in the page cache. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { PAGE_SIZE } from '../../src/session/host/stored-sessions.js';
import type { Measure } from '../context.js';
import { readTokens } from '../corpus.js';
import { runJob } from '../processes.js';
import type { ReaderJob, ReaderSample } from '../programs/reader.js';
import { assertComplete, type Row, runInterleaved } from '../report.js';
import { createSessionWriter, FRAMES_PER_TURN } from '../store.js';

const PEER = 'harness-nexus';

export const measureLogs: Measure = async (context) => {
  const { nexus } = context;
  const tokens = readTokens(context.dsh.directory, context.selectSize(200_000, 10_000));
  const roundCount = context.getRoundCount(7);

  function createPopulatedHome(sessions: number, turns: number, hasCheckpoints = false) {
    const home = context.createHome();
    const storeSession = createSessionWriter(home, tokens, hasCheckpoints);
    const runReader = (job: Partial<ReaderJob>): Promise<ReaderSample> =>
      runJob(home, context.getProgramPath('reader'), { dshHome: home.dshHome, ...job });
    return { home, runReader, stored: Array.from({ length: sessions }, () => storeSession(turns)) };
  }

  async function measureReading(frames: number): Promise<Row> {
    const { runReader, stored } = createPopulatedHome(1, frames / FRAMES_PER_TURN);
    const { sessionId, replies = [] } = stored[0] ?? {};
    const { candidate, baseline } = await runInterleaved(
      roundCount,
      ['candidate', 'baseline'],
      async (variant) => {
        const sample = await runReader({ sessionId, ...(variant === 'baseline' && { nexus }) });
        assertComplete(variant, sample.value.join(''), replies.join(''));
        return sample;
      },
    );
    const measure = `History from a log of ${frames.toLocaleString('en')} frames`;
    return { measure, unit: 'ms', candidate: candidate('ms'), baseline: [PEER, baseline('ms')], target: 0.5 };
  }

  /** harness-nexus finds only rc.8 logs, so the logs have that format, and the checkpoints have that of dsh 0.2. */
  async function measureListing(sessions: number, turns: number): Promise<Row[]> {
    const { home, runReader, stored } = createPopulatedHome(sessions, turns, true);
    const noCheckpoints = createPopulatedHome(sessions, turns);
    const titles = stored.map(({ title }) => title).sort();
    const jobs = {
      cold: { cacheFile: join(home.home, 'cold.json') },
      warm: { cacheFile: join(home.home, 'warm.json') },
      page: { cacheFile: join(home.home, 'cold.json'), limit: PAGE_SIZE },
      baseline: { nexus },
    };
    await runReader(jobs.warm);
    const results = await runInterleaved(
      roundCount,
      ['cold', 'warm', 'page', 'baseline', 'noCheckpoints'],
      async (variant) => {
        rmSync(jobs.cold.cacheFile, { force: true });
        if (variant === 'noCheckpoints') {
          const sample = await noCheckpoints.runReader(jobs.cold);
          assertComplete(variant, new Set(sample.value).size, sessions);
          return sample;
        }
        const sample = await runReader(jobs[variant]);
        if (variant === 'page')
          assertComplete(variant, new Set(sample.value).size, Math.min(PAGE_SIZE, sessions));
        else assertComplete(variant, sample.value.sort().join(), titles.join());
        return sample;
      },
    );
    const name = `List ${sessions.toLocaleString('en')} sessions of ${turns * FRAMES_PER_TURN} frames`;
    const row = { unit: 'ms', baseline: [PEER, results.baseline('ms')] as Row['baseline'], target: 0.5 };
    const page = {
      unit: 'ms',
      measure: `The latest ${PAGE_SIZE} of them, first time`,
      candidate: results.page('ms'),
      baseline: [`${PEER}, all of them`, results.baseline('ms')] as Row['baseline'],
    };
    return [
      { ...row, measure: `${name}, first time`, candidate: results.cold('ms') },
      {
        ...row,
        measure: "The same without dsh's checkpoints, as rc.8 leaves them",
        candidate: results.noCheckpoints('ms'),
      },
      ...(sessions > PAGE_SIZE ? [page] : []),
      { ...row, measure: `${name}, titles cached`, candidate: results.warm('ms') },
    ];
  }

  return [
    await measureReading(context.selectSize(15_000, 20)),
    ...(await measureListing(context.selectSize(1000, 2), 3)),
    ...(context.isTiny ? [] : await measureListing(50, 100)),
  ];
};
