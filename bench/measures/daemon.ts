/** Measures the daemon with many concurrent channels, and watchers on one session. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import pLimit from 'p-limit';
import { type Channel, KeptText, openChannel, type Session } from '../../src/index.js';
import type { BenchContext, Measure } from '../context.js';
import { createFixtureHome, getCountOutput, getProbedCommand, requestUsage } from '../fixture.js';
import { assertComplete, measureTime, type Row } from '../report.js';

// A boot that is starved of CPU for seconds would exceed the tap's handshake timeout.
const BOOT_CONCURRENCY = 4;

async function measureLoad(context: BenchContext, channelCount: number, watcherCount: number) {
  const deltaCount = context.selectSize(5000, 50);
  const { project: cwd, env } = createFixtureHome(context);
  const [node = '', ...args] = getProbedCommand(context, 'daemon', 'run');
  const daemon = spawn(node, args, { cwd, env });
  const exited = once(daemon, 'exit');
  const clients: Channel[] = [];

  async function connectChannel(): Promise<Channel> {
    const client = await openChannel({ cwd, env, daemon: true });
    clients.push(client);
    return client;
  }

  async function watchSession(sessionId: string): Promise<{ receivedText: Promise<string> }> {
    const session = await (await connectChannel()).attachSession(sessionId, { watch: true });
    const text = new KeptText();
    const receivedText = new Promise<string>((resolve) =>
      session.subscribe((event) => (event.type === 'turn_end' ? resolve(String(text)) : text.add(event))),
    );
    return { receivedText };
  }

  try {
    // The daemon writes a line to stderr once it is running.
    await once(daemon.stderr, 'data');
    const before = await requestUsage(daemon);
    const createSession = async () => (await connectChannel()).newSession();
    const sessions = await pLimit(BOOT_CONCURRENCY).map(Array(channelCount).fill(0), createSession);
    // The first turn is not measured: it is dominated by JIT compilation and page faults.
    const runTurn = async (session: Session): Promise<string> =>
      (await session.prompt(`count ${deltaCount}`).result).text;
    await Promise.all(sessions.map(runTurn));
    const watchers = await Promise.all(
      Array.from({ length: watcherCount }, () => watchSession(sessions[0]?.id ?? '')),
    );
    const ready = await requestUsage(daemon);
    const { ms, value: texts } = await measureTime(() =>
      Promise.all([...sessions.map(runTurn), ...watchers.map(({ receivedText }) => receivedText)]),
    );
    const after = await requestUsage(daemon);
    const reply = getCountOutput(deltaCount);
    for (const text of texts) assertComplete('The daemon', text, reply);
    return {
      ms: ms / channelCount,
      turnCpuMs: (after.cpuMs - ready.cpuMs) / channelCount,
      cpuMs: (after.cpuMs - before.cpuMs) / channelCount,
      kilobytes: ((after.liveMegabytes - before.liveMegabytes) * 1000) / channelCount,
    };
  } finally {
    daemon.kill();
    await exited;
    await Promise.all(clients.map((client) => client.close()));
  }
}

export const measureDaemon: Measure = async (context) => {
  const channels = { few: 20, many: context.selectSize(200, 2) };
  const { few, many } = await context.collectSamples(
    5,
    ['few', 'many'],
    (variant) => measureLoad(context, channels[variant], context.selectSize(20, 1)),
    ['many'],
  );
  const createRow = (description: string, key: Parameters<typeof few>[0], unit: string): Row => ({
    measure: `${description}, for each of ${channels.many} channels`,
    unit,
    candidate: many(key),
    baseline: [`${channels.few} channels`, few(key)],
    target: 1.1,
  });
  return [
    createRow('Time for a concurrent second turn', 'ms', 'ms'),
    createRow("The daemon's CPU in that turn", 'turnCpuMs', 'ms'),
    createRow("The daemon's total CPU", 'cpuMs', 'ms'),
    createRow("The daemon's live memory", 'kilobytes', 'kB'),
  ];
};
