/** Measures the time that snapshots for `/undo` add to a turn, in a workspace with ten files per directory. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { RawClient } from '../../fixtures/raw-client.js';
import { type BenchContext, getBuildPath, type Measure } from '../context.js';
import { assertComplete, measureTime, type Row } from '../report.js';

// The approximate time in which a model generates a short command.
const ARGUMENTS_MS = 300;

function createFiles(project: string, fileCount: number): void {
  for (let file = 0; file < fileCount; file++) {
    const directory = join(project, `p${Math.floor(file / 1000)}`, `m${Math.floor(file / 10) % 100}`);
    if (file % 10 === 0) mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, `f${file}.ts`), `export const value = ${file};\n`.repeat(20));
  }
}

async function measureWorkspace(context: BenchContext, fileCount: number): Promise<Row[]> {
  const { model, dsh } = context;
  const { project: cwd, env } = context.createHome({ dsh });
  createFiles(cwd, fileCount);
  // git rereads a file whose mtime is not older than the index ("racy git").
  await sleep(context.selectSize(2500, 0));
  await using cleanup = new AsyncDisposableStack();
  async function openSession(extraEnv: Record<string, string>) {
    const client = new RawClient([process.execPath, getBuildPath('cli.js'), 'acp'], {
      cwd,
      env: { ...env, ...extraEnv },
    });
    cleanup.defer(async () => void (await client.stop()));
    await client.initialize();
    const { sessionId } = await client.request('session/new', { cwd, mcpServers: [] });
    const sendPrompt = (text: string) => measureTime(() => client.prompt(sessionId, text));
    /** Measured from the end of the model's tool call to its next request. */
    async function measureCall(argumentsMs: number): Promise<number> {
      let [startedAt, endedAt] = [0, 0];
      const args = { command: 'echo more >> p0/m0/f0.ts', description: 'Edit' };
      const tool = { tool: 'bash', args, beforeArgs: () => sleep(argumentsMs) };
      await sendPrompt(
        model.script(
          [tool, () => (startedAt = performance.now())],
          [() => (endedAt = performance.now()), 'Done.'],
        ),
      );
      await sleep(context.selectSize(300, 0));
      return endedAt - startedAt;
    }
    await sendPrompt(model.script(['Warm.']));
    return { sendPrompt, measureCall };
  }
  const onSession = await openSession({});
  // With --tiny, `off` is not sampled, so it needs no second dsh.
  const variants = {
    on: onSession,
    off: context.isTiny ? onSession : await openSession({ HNX_NO_SNAPSHOTS: '1' }),
  };
  const first = {
    on: [await variants.on.measureCall(0)],
    off: context.isTiny ? [] : [await variants.off.measureCall(0)],
  };
  // `/diff` waits for the first snapshot, in case the tool call has not.
  await variants.on.sendPrompt('/diff');
  const { on, off } = await context.collectSamples(
    7,
    ['on', 'off'],
    async (variant) => ({
      text: (await variants[variant].sendPrompt(model.script(['Text.']))).ms,
      instant: await variants[variant].measureCall(0),
      paced: await variants[variant].measureCall(ARGUMENTS_MS),
    }),
    ['on'],
  );
  const readEditedFile = (): string => readFileSync(join(cwd, 'p0/m0/f0.ts'), 'utf8');
  const before = readEditedFile();
  await variants.on.measureCall(0);
  assertComplete('the command', readEditedFile(), `${before}more\n`);
  await variants.on.sendPrompt('/undo all');
  assertComplete('/undo', readEditedFile(), before);
  const createRow = (description: string, candidate: number[], baselineSamples: number[]): Row => ({
    measure: `${fileCount.toLocaleString('en')} files: ${description}`,
    unit: 'ms',
    candidate,
    baseline: ['without snapshots', baselineSamples],
  });
  return [
    createRow("the workspace's first tool", first.on, first.off),
    createRow("a later turn's first tool, called at once", on('instant'), off('instant')),
    createRow(`the same, with ${ARGUMENTS_MS} ms for its arguments`, on('paced'), off('paced')),
    createRow('a prompt with no tool', on('text'), off('text')),
  ];
}

export const measureSnapshots: Measure = async (context) => {
  const rows: Row[] = [];
  for (const fileCount of context.isTiny ? [10] : [20_000, 200_000]) {
    rows.push(...(await measureWorkspace(context, fileCount)));
    context.removeHomes();
  }
  return rows;
};
