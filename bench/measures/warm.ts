/** Measures a running daemon on dsh 0.2. hnx-tap is used only through its CLI and ACP. */
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { installAcpx } from '../../fixtures/acpx/install.js';
import { installDsh } from '../../fixtures/dsh/install.js';
import { formatCommandLine, type Home } from '../../fixtures/home.js';
import { PLAIN_DSH, withSession } from '../agents.js';
import { type BenchContext, getBuildPath, type Measure, withDaemon } from '../context.js';
import { installDeepseekAcp } from '../deepseek-acp.js';
import { measurePeakMemory, runCommand } from '../processes.js';
import { assertComplete, measureTime, type Row, runInterleaved } from '../report.js';

const HEADLESS = '`dsh --profile headless`';
const WORD_COUNT = 20;
const REPLY_MS = 1000;

interface Variant {
  name: string;
  home: Home;
  /** A command line that takes a prompt as its last argument, prints the response, and exits. */
  promptCommand: string[];
  /** True if each prompt runs in a new directory. */
  usesNewDirectories?: boolean;
  /** Runs `action` while the variant's background process is running. `pids` are the roots of its process trees. */
  withBackgroundProcess<T>(action: (pids: number[]) => Promise<T>): Promise<T>;
}

/** Each reply has a unique text, so that delivery to the wrong client is detected. */
function scriptReply({ model }: BenchContext, ms = 0): { prompt: string; text: string } {
  const replyId = crypto.randomUUID().slice(0, 4);
  const words = Array.from({ length: WORD_COUNT }, (_, index) => `${index ? ' ' : ''}w${replyId}.${index}`);
  const steps = ms ? words.flatMap((word) => [{ pauseMs: ms / WORD_COUNT }, word]) : words;
  return { prompt: model.script(steps), text: words.join('') };
}

function sendPrompt(
  context: BenchContext,
  variant: Variant,
  ms?: number,
): { pid: number; completed: Promise<void> } {
  const { prompt, text } = scriptReply(context, ms);
  const { home } = variant;
  const project = variant.usesNewDirectories ? mkdtempSync(join(home.home, 'project-')) : home.project;
  const child = runCommand({ ...home, project }, [...variant.promptCommand, prompt]);
  const completed = child.then(({ stdout }) => assertComplete(variant.name, stdout, `${text}\n`));
  return { pid: child.pid as number, completed };
}

const runDaemonCommand = (home: Home, subcommand: string) =>
  runCommand(home, [process.execPath, getBuildPath('cli.js'), 'daemon', subcommand, '--json']);

async function createVariants(
  context: BenchContext,
): Promise<Record<'candidate' | 'directories' | 'headless' | 'acpx', Variant>> {
  const { dsh } = context;
  const cli = [process.execPath, getBuildPath('cli.js')];
  const agent = formatCommandLine([...dsh.command, '--profile', 'acp']);
  const acpxCli = [process.execPath, await installAcpx(), '--agent', agent, '--format', 'quiet'];

  const candidate: Variant = {
    name: 'hnx-tap',
    home: withDaemon(context.createHome({ dsh })),
    promptCommand: [...cli, 'run'],
    async withBackgroundProcess(action) {
      try {
        await runDaemonCommand(candidate.home, 'start');
        await sendPrompt(context, candidate).completed;
        // This returns once a dsh is ready for the next client.
        await runDaemonCommand(candidate.home, 'start');
        return await action([JSON.parse((await runDaemonCommand(candidate.home, 'status')).stdout).pid]);
      } finally {
        // With --tiny, all three parts of this measure reuse one daemon.
        if (!context.isTiny) await runDaemonCommand(candidate.home, 'stop');
      }
    },
  };
  const headless: Variant = {
    name: HEADLESS,
    home: context.createHome({ dsh }),
    promptCommand: [...dsh.command, '--profile', 'headless'],
    usesNewDirectories: true,
    withBackgroundProcess: (action) => action([]),
  };
  const acpx: Variant = {
    name: 'acpx with a warm session',
    home: context.createHome({ dsh }),
    promptCommand: [...acpxCli, 'prompt'],
    async withBackgroundProcess(action) {
      await runCommand(acpx.home, [...acpxCli, 'sessions', 'new']);
      try {
        // The first prompt starts the process that holds the session.
        await sendPrompt(context, acpx).completed;
        return await action([]);
      } finally {
        await runCommand(acpx.home, [...acpxCli, 'sessions', 'close']);
      }
    },
  };
  // Warm-up: dsh's first boot in a home creates its profile.
  if (!context.isTiny) await sendPrompt(context, headless).completed;
  return { candidate, directories: { ...candidate, usesNewDirectories: true }, headless, acpx };
}

type Variants = Awaited<ReturnType<typeof createVariants>>;

async function measureSequentialRuns(context: BenchContext, variants: Variants): Promise<Row[]> {
  const count = context.selectSize(5, 1);
  const { candidate, directories, headless, acpx } = await context.collectSamples(
    5,
    ['candidate', 'directories', 'headless', 'acpx'],
    (name) =>
      variants[name].withBackgroundProcess(async () => {
        const { ms } = await measureTime(async () => {
          for (let index = 0; index < count; index++) await sendPrompt(context, variants[name]).completed;
        });
        return { ms: ms / count };
      }),
  );
  const time = { unit: 'ms', candidate: candidate('ms') };
  return [
    { ...time, measure: '`run`, back to back', baseline: [HEADLESS, headless('ms')], target: 1 / 16 },
    { ...time, measure: 'The same', baseline: [variants.acpx.name, acpx('ms')], target: 1 / 4 },
    {
      measure: '`run` in a new directory',
      unit: 'ms',
      candidate: directories('ms'),
      baseline: [HEADLESS, headless('ms')],
      target: 1 / 10,
    },
  ];
}

async function measureConcurrentRuns(context: BenchContext, variants: Variants): Promise<Row[]> {
  const runCount = context.selectSize(8, 2);

  function sendAllPrompts(variant: Variant): { pids: number[]; completed: Promise<unknown> } {
    const runs = Array.from({ length: runCount }, () => sendPrompt(context, variant, REPLY_MS));
    return {
      pids: runs.map(({ pid }) => pid),
      completed: Promise.all(runs.map(({ completed }) => completed)),
    };
  }

  const { directories, headless } = await context.collectSamples(
    5,
    ['directories', 'headless'],
    async (name) => {
      const variant = variants[name];
      const { ms } = await variant.withBackgroundProcess(() =>
        measureTime(() => sendAllPrompts(variant).completed),
      );
      // Sampling memory slows the sampled processes, so it has a separate run.
      const memory = await variant.withBackgroundProcess((background) => {
        const { pids, completed } = sendAllPrompts(variant);
        return measurePeakMemory([...background, ...pids], completed);
      });
      return { ms, ...memory };
    },
    ['directories'],
  );
  const createRow = (measure: string, key: 'ms' | 'rss' | 'pss', unit: string, target: number): Row => ({
    measure,
    unit,
    candidate: directories(key),
    baseline: [HEADLESS, headless(key)],
    target,
  });
  return [
    createRow(`${runCount} \`run\`s at once in new directories, a 1 s reply each`, 'ms', 'ms', 1 / 5),
    createRow('Their peak memory, all processes, RSS', 'rss', 'MB', 0.4),
    createRow('The same, PSS', 'pss', 'MB', 0.4),
  ];
}

async function measureEditorStart(context: BenchContext, variant: Variant): Promise<Row[]> {
  const { dsh } = context;
  const peer = await installDeepseekAcp(context.openmaRuntime);
  const peerHome = context.createHome();
  // With a language server on PATH, deepseek-acp would load packages that its dsh lacks.
  peerHome.env.DEEPSEEK_ACP_LSP_SERVERS = '{}';
  const agents = {
    candidate: { command: [process.execPath, getBuildPath('cli.js'), 'acp'], home: variant.home },
    plain: { command: [...dsh.command, '--profile', 'acp'], home: context.createHome({ dsh }) },
    peer: { command: [process.execPath, peer], home: peerHome },
  };
  const openSession = (name: keyof typeof agents): Promise<{ ms: number }> =>
    withSession(agents[name], async (client, id, ms) => {
      const { prompt, text } = scriptReply(context);
      await client.prompt(id, prompt);
      assertComplete(name, client.getText(id), text);
      return { ms };
    });

  await runInterleaved(context.selectSize(1, 0), ['plain', 'peer'], openSession);
  const results = await context.collectSamples(
    15,
    ['candidate', 'plain', 'peer'],
    (name) =>
      name === 'candidate' ? variant.withBackgroundProcess(() => openSession(name)) : openSession(name),
    ['candidate', 'peer'],
  );
  const time = { unit: 'ms', candidate: results.candidate('ms') };
  return [
    {
      ...time,
      measure: "An editor's start to an open thread",
      baseline: [PLAIN_DSH, results.plain('ms')],
      target: 0.1,
    },
    { ...time, measure: 'The same', baseline: ['deepseek-acp', results.peer('ms')], target: 1 / 4 },
  ];
}

export const measureWarmDaemon: Measure = async (rc8Context) => {
  const context = { ...rc8Context, dsh: await installDsh('0.2') };
  const variants = await createVariants(context);
  try {
    return [
      ...(await measureSequentialRuns(context, variants)),
      ...(await measureConcurrentRuns(context, variants)),
      ...(await measureEditorStart(context, variants.candidate)),
    ];
  } finally {
    if (context.isTiny) await runDaemonCommand(variants.candidate.home, 'stop');
  }
};
