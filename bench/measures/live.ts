/** Measures live command output, steering and skills over ACP, on dsh 0.2. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { installDsh } from '../../fixtures/dsh/install.js';
import { type Json, RawClient } from '../../fixtures/raw-client.js';
import { type Agent, createAgents, PLAIN_DSH } from '../agents.js';
import type { BenchContext, Measure } from '../context.js';
import { getMedian, measureTime, type Row } from '../report.js';

const createBashReply = (command: string) => [{ tool: 'bash', args: { command, description: 'A measure' } }];

/** Returns the peak RSS of the agent's own process, without its children. Linux only. */
const readPeakMegabytes = ({ child }: RawClient): number =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1]) / 1000;

function writeSkills({ home }: Agent, count: number): void {
  for (let index = 0; index < count; index++) {
    const directory = join(home.project, '.dsh', 'skills', `skill-${index}`);
    mkdirSync(directory, { recursive: true });
    writeFileSync(
      join(directory, 'SKILL.md'),
      `---\nname: skill-${index}\ndescription: Number ${index}\n---\nDo it.\n`,
    );
  }
}

async function takeSample(
  { model, selectSize }: BenchContext,
  { command, home }: Agent,
  isCandidate: boolean,
) {
  const client = new RawClient(command, { cwd: home.project, env: home.env });
  try {
    await client.initialize({ _meta: { terminal_output: true } });
    const { ms: newSessionMs, value: sessionId } = await measureTime(() => client.newSession(home.project));
    const delays: number[] = [];
    client.on('message', ({ params }: Json) => {
      const text =
        params?.update?._meta?.terminal_output?.data ?? (isCandidate ? '' : JSON.stringify(params ?? ''));
      for (const [, timestamp] of text.matchAll(/at (\d{13})/g)) delays.push(Date.now() - Number(timestamp));
    });
    const timestampCommand = `for n in $(seq ${selectSize(30, 3)}); do date +'at %s%3N'; sleep 0.07; done`;
    await client.prompt(sessionId, model.script(createBashReply(timestampCommand)));
    const before = readPeakMegabytes(client);
    const largeOutputCommand = `yes 汉字汉字汉字 | head -n ${selectSize(5_300_000, 5000)}`;
    const { ms: largeOutputMs } = await measureTime(() =>
      client.prompt(sessionId, model.script(createBashReply(largeOutputCommand))),
    );
    const after = readPeakMegabytes(client);
    const steering: number[] = [];
    const measureSteering = async (): Promise<void> => {
      const params = { sessionId, prompt: [{ type: 'text', text: 'Go left.' }] };
      while (isCandidate && steering.length < selectSize(9, 1))
        steering.push((await measureTime(() => client.request('_session/steering', params))).ms);
    };
    await client.prompt(sessionId, model.script(['One.', measureSteering]));
    return {
      newSessionMs,
      medianDelayMs: getMedian(delays),
      maxDelayMs: Math.max(...delays),
      largeOutputMs,
      before,
      after,
      steering: getMedian(steering),
    };
  } finally {
    await client.stop();
  }
}

export const measureLiveOutput: Measure = async (context) => {
  const dsh = await installDsh('0.2');
  const agents = { ...createAgents({ ...context, dsh }), withSkills: createAgents({ ...context, dsh }).tap };
  const skillCount = context.selectSize(200, 2);
  writeSkills(agents.withSkills, skillCount);
  const results = await context.collectSamples(
    3,
    ['tap', 'plain', 'withSkills'],
    (variant) => takeSample(context, agents[variant], variant !== 'plain'),
    ['tap'],
  );
  type Key = Parameters<typeof results.tap>[0];
  const createRow = (measure: string, key: Key, baseline: Row['baseline'], unit = 'ms'): Row => ({
    measure,
    unit,
    candidate: results.tap(key),
    baseline,
  });
  const limit: Row['baseline'] = ['the limit', results.tap('medianDelayMs').map(() => 200)];
  const newSessionRow = createRow('session/new', 'newSessionMs', [PLAIN_DSH, results.plain('newSessionMs')]);
  return [
    createRow("A command's write to the client's read, median", 'medianDelayMs', [
      PLAIN_DSH,
      results.plain('medianDelayMs'),
    ]),
    { ...createRow('The same, slowest', 'maxDelayMs', limit), target: 1 },
    createRow('A turn with 100 MB of output', 'largeOutputMs', [PLAIN_DSH, results.plain('largeOutputMs')]),
    createRow("hnx-tap's peak memory after it", 'after', ['before it', results.tap('before')], 'MB'),
    createRow('Response to a steering request', 'steering', limit),
    newSessionRow,
    {
      ...newSessionRow,
      measure: `The same, with ${skillCount} skills`,
      candidate: results.withSkills('newSessionMs'),
    },
  ];
};
