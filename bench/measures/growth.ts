/** Measures each record point at a typical input size and at ten times that size. The cost must be at most linear. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { installClaw } from '../../fixtures/claw/install.js';
import type { Home } from '../../fixtures/home.js';
import { parseRows } from '../../fixtures/recordings.js';
import type * as Library from '../../src/index.js';
import { getPidNamespace, identifyProcess } from '../../src/os/process-identity.js';
import { getProcessRecordPath } from '../../src/os/process-record.js';
import { openRunDir } from '../../src/os/run-dir.js';
import { type Agent, withSession } from '../agents.js';
import { type BenchContext, getBuildPath, type Measure, withDaemon } from '../context.js';
import { readTokens } from '../corpus.js';
import { createFixtureHome, getCountOutput } from '../fixture.js';
import { runNode } from '../processes.js';
import { assertComplete, measureTime, type Row } from '../report.js';
import { createSessionWriter, type StoredSession } from '../store.js';

interface Case {
  name: string;
  /** The typical input size and its unit. */
  size: [count: number, unit: string];
  /** Returns the duration in milliseconds. */
  run(context: BenchContext, home: Home, size: number): Promise<number>;
}

const runCli = (home: Home, ...args: string[]): Promise<string> =>
  runNode(home, [getBuildPath('cli.js'), ...args]);
const createAcpAgent = (home: Home, ...args: string[]): Agent => ({
  command: [process.execPath, getBuildPath('cli.js'), 'acp', ...args],
  home,
});
const createWriter = (context: BenchContext, home: Home): ((turns: number) => StoredSession) =>
  createSessionWriter(home, readTokens(context.dsh.directory, 50_000));

async function measureAndVerify(
  expected: string | number,
  action: () => Promise<string | number>,
): Promise<number> {
  const { ms, value } = await measureTime(action);
  assertComplete('hnx-tap', value, expected);
  return ms;
}

const CASES: Case[] = [
  {
    name: '`acp`, one turn',
    size: [20_000, 'deltas'],
    run: (_context, home, size) =>
      withSession(createAcpAgent(home), (client, id) =>
        measureAndVerify(getCountOutput(size), () =>
          client.prompt(id, `count ${size}`).then(() => client.getText(id)),
        ),
      ),
  },
  {
    name: '`run`',
    size: [20_000, 'deltas'],
    run: (_context, home, size) =>
      measureAndVerify(`${getCountOutput(size)}\n`, () => runCli(home, 'run', `count ${size}`)),
  },
  {
    name: 'The library, one turn',
    size: [20_000, 'deltas'],
    async run(_context, { project: cwd, env }, size) {
      const { openChannel }: typeof Library = await import(pathToFileURL(getBuildPath('index.js')).href);
      await using channel = await openChannel({ cwd, env });
      const session = await channel.newSession();
      return await measureAndVerify(getCountOutput(size), async () => {
        let text = '';
        for await (const event of session.prompt(`count ${size}`))
          if (event.type === 'text') text += event.text;
        return text;
      });
    },
  },
  {
    name: '`session/load`, from the log',
    size: [100, 'turns'],
    run(context, home, size) {
      const { sessionId, replies } = createWriter(context, home)(size);
      const params = { sessionId, cwd: home.project, mcpServers: [] };
      return withSession(createAcpAgent(home), (client) =>
        measureAndVerify(replies.join(''), () =>
          client.request('session/load', params).then(() => client.getText(sessionId)),
        ),
      );
    },
  },
  {
    name: '`attach`',
    size: [100, 'turns'],
    async run(_context, privateHome, size) {
      const home = withDaemon(privateHome);
      await runCli(home, 'daemon', 'start');
      return withSession(createAcpAgent(home), async (client, id) => {
        for (let turn = 0; turn < size; turn++) await client.prompt(id, 'count 200');
        return measureAndVerify(getCountOutput(200).repeat(size), async () =>
          parseRows(await runCli(home, 'attach', '--json', id))
            .map(({ type, text }) => (type === 'text' ? text : ''))
            .join(''),
        );
      }).finally(() => runCli(home, 'daemon', 'stop'));
    },
  },
  {
    name: '`sessions`, first time',
    size: [100, 'sessions'],
    run(context, home, size) {
      const storeSession = createWriter(context, home);
      for (let count = 0; count < size; count++) storeSession(1);
      return measureAndVerify(size, async () => parseRows(await runCli(home, 'sessions', '--json')).length);
    },
  },
  {
    name: '`leaks --fix`',
    size: [50, 'process records'],
    run(_context, home, size) {
      const exitedProcess = identifyProcess(spawnSync(process.execPath, ['--version']).pid);
      const record = JSON.stringify({
        owner: exitedProcess,
        root: exitedProcess,
        pidSpace: getPidNamespace(),
      });
      const runDir = openRunDir(home.env);
      for (let count = 0; count < size; count++)
        writeFileSync(getProcessRecordPath(runDir, `${exitedProcess.pid}-${count}`), record);
      return measureAndVerify(
        size,
        async () => JSON.parse(await runCli(home, 'leaks', '--fix', '--json')).fixed.length,
      );
    },
  },
  {
    name: '`claw_run` `plan.start`, on real dsh',
    size: [10, 'tasks'],
    async run(context, _home, size) {
      const home = context.createHome({ dsh: context.dsh });
      Object.assign(home.env, await installClaw(mkdtempSync(join(home.home, 'bin-')), 'fake'));
      const createClawCall = (operation: string, args: object) => ({
        tool: 'claw_run',
        args: { operation, args },
      });
      const tasks = Array.from({ length: size }, (_, index) => ({ title: `Task ${index}` }));
      const times: number[] = [];
      const recordTime = (): unknown => times.push(performance.now());
      // Measured from the model's tool call to the request that contains the result.
      const prompt = context.model.script(
        [createClawCall('plan.create', { title: 'Plan', goal: 'Goal' })],
        [recordTime, createClawCall('plan.start', { add_tasks: tasks })],
        [recordTime, 'Done.'],
      );
      return withSession(createAcpAgent(home, '--claw'), async (client, id) => {
        await client.prompt(id, prompt);
        const entries: { content: string }[] = client.getUpdates(id, 'plan').at(-1)?.entries ?? [];
        assertComplete('claw_run', entries.filter(({ content }) => /^Task \d/.test(content)).length, size);
        return (times[1] ?? NaN) - (times[0] ?? NaN);
      });
    },
  },
];

export const measureGrowth: Measure = async (context) => {
  const rows: Row[] = [];
  for (const { name, size, run } of CASES) {
    const typicalSize = context.selectSize(size[0], 1);
    const { small, large } = await context.collectSamples(
      3,
      ['small', 'large'],
      async (variant) => ({
        ms: await run(
          context,
          createFixtureHome(context),
          variant === 'small' ? typicalSize : typicalSize * 10,
        ),
      }),
      ['large'],
    );
    rows.push({
      measure: `${name}: ${(typicalSize * 10).toLocaleString('en')} ${size[1]}`,
      unit: 'ms',
      candidate: large('ms'),
      baseline: ['a tenth of that', small('ms')],
      target: 10,
    });
  }
  return rows;
};
