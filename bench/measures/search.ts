/** Measures `sessions --search` and `usage` against `zstdcat | grep`, as whole commands with the logs in the page cache. */
import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseRows } from '../../fixtures/recordings.js';
import { getIndexDirectory, getProjectDirectoryName } from '../../src/session-log/locate.js';
import { getBuildPath, type Measure } from '../context.js';
import { createConversation, REQUEST_USAGE, REQUESTS_PER_TURN } from '../conversations.js';
import { readTokens } from '../corpus.js';
import { runCommand, runNode } from '../processes.js';
import { assertComplete, measureTime, type Row } from '../report.js';
import { encodeFrame } from '../store.js';

const QUERY = 'quokka migration';
const MAX_TURNS = 9;
const GREP_SCRIPT = 'find "$1" -name "*.zstd" -print0 | xargs -0 zstdcat | grep -ciF "$2"';

export const measureSearch: Measure = async (context) => {
  const sessionCount = context.selectSize(5000, 4);
  const tokens = readTokens(context.dsh.directory, context.selectSize(200_000, 10_000));
  let tokenIndex = 0;
  const takeTokens = (count: number): string[] =>
    Array.from({ length: count }, () => tokens[tokenIndex++ % tokens.length] as string);
  // Only the first conversation contains `QUERY`.
  const conversations = Array.from({ length: context.selectSize(100, 2) }, (_, index) => {
    const turnCount = 1 + (index % MAX_TURNS);
    const batches = createConversation(takeTokens, turnCount, index === 0 ? ' Quokka Migration' : '');
    return {
      turnCount,
      frames: Buffer.concat(batches.map(encodeFrame)),
      size: JSON.stringify(batches).length,
    };
  });
  const matchCount = sessionCount / conversations.length;

  const home = context.createHome();
  const sessionsDirectory = join(home.dshHome, 'sessions');
  let outputTokens = 0;
  let byteCount = 0;
  for (let copy = 0; copy < matchCount; copy++)
    for (const { turnCount, frames, size } of conversations) {
      const header = {
        type: 'session',
        version: 4,
        id: randomUUID(),
        createdAt: Date.now(),
        cwd: home.project,
      };
      const directory = join(sessionsDirectory, getProjectDirectoryName(header.cwd), header.id);
      mkdirSync(directory, { recursive: true });
      writeFileSync(join(directory, 'session.v4.jsonl.zstd'), Buffer.concat([encodeFrame([header]), frames]));
      outputTokens += turnCount * REQUESTS_PER_TURN * REQUEST_USAGE.outputTokens;
      byteCount += size;
    }

  const runCli = (...args: string[]) =>
    measureTime(async () => parseRows(await runNode(home, [getBuildPath('cli.js'), ...args, '--json'])));
  function removeCaches(): void {
    for (const path of [getIndexDirectory(home.env), join(home.home, '.hnx', 'tap', 'titles.json')])
      rmSync(path, { recursive: true, force: true });
  }
  async function measureSearchCommand(): Promise<number> {
    const { ms, value: rows } = await runCli('sessions', '--search', QUERY);
    assertComplete('search', rows.length, matchCount);
    return ms;
  }
  async function measureUsageCommand(): Promise<number> {
    const { ms, value: rows } = await runCli('usage');
    const total = rows.reduce((sum, row) => sum + row.outputTokens, 0);
    assertComplete('usage', total, outputTokens);
    return ms;
  }
  async function measureGrep(): Promise<number> {
    const { ms, value } = await measureTime(() =>
      runCommand(home, ['sh', '-c', GREP_SCRIPT, 'sh', sessionsDirectory, QUERY]),
    );
    assertComplete('grep', Number(value.stdout), matchCount);
    return ms;
  }

  const results = await context.collectSamples(
    3,
    ['search', 'usage', 'grep'],
    async (variant) => {
      if (variant === 'grep') return { first: await measureGrep(), repeated: NaN };
      const measureCommand = variant === 'search' ? measureSearchCommand : measureUsageCommand;
      removeCaches();
      return { first: await measureCommand(), repeated: await measureCommand() };
    },
    ['search', 'usage'],
  );
  const row = { unit: 'ms', baseline: ['zstdcat piped to grep', results.grep('first')] as Row['baseline'] };
  const size = `${sessionCount.toLocaleString('en')} sessions (${Math.round(byteCount / 1e6)} MB decompressed)`;
  return [
    { ...row, measure: `First search of ${size}`, candidate: results.search('first'), target: 2 },
    { ...row, measure: 'Repeated search', candidate: results.search('repeated'), target: 0.2 },
    { ...row, measure: 'First `usage`', candidate: results.usage('first') },
    { ...row, measure: 'Repeated `usage`', candidate: results.usage('repeated') },
  ];
};
