/** The listener and mapper of one tap. Starts the sender, runs one case and prints the sample. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Json } from '../../fixtures/raw-client.js';
import { SessionMapper } from '../../src/mapper/index.js';
import { openRunDir, TapListener } from '../../src/transport/index.js';
import { getToolOutput } from '../events.js';
import type { SenderCommand, SenderUsage } from './sender.js';

export interface TapJob {
  /** The path of hnx-tap's plugin, or the directory of harness-nexus's daemon modules. */
  variant: { plugin: string } | { nexus: string };
  turns: (string[] | string)[];
  perTick: number;
}

export type TapSample = SenderUsage & { ms: number; isComplete: boolean };

interface Receiver {
  plugin: string;
  env: Record<string, string>;
  connected: Promise<unknown>;
  close(): void;
}

let chunks: string[] = [];
let onTurnEnd = (): void => {};

/** Tool output is collected before the mappers, because both truncate it for display. */
function onEvent(event: { type: string }): void {
  const output = getToolOutput(event);
  if (output) chunks.push(output);
  if (event.type === 'turn/end') onTurnEnd();
}

async function createCandidateReceiver(plugin: string): Promise<Receiver> {
  const emit = (event: Json): unknown => event.type === 'text' && chunks.push(event.text);
  const mapper = new SessionMapper({ cwd: '/project', idPrefix: 'b', emit });
  let up = (): void => {};
  const connected = new Promise<void>((resolve) => (up = resolve));
  const listener = await TapListener.open(openRunDir(), {
    up,
    record(_session, record) {
      mapper.tap(record);
      if (record[0] === 'event') onEvent(record[2]);
    },
  });
  return { plugin, env: listener.env, connected, close: () => listener.close() };
}

async function createBaselineReceiver(directory: string): Promise<Receiver> {
  const importPeerModule = (file: string): Promise<Json> => import(pathToFileURL(join(directory, file)).href);
  const tcp = await importPeerModule('dsh-tap-listener.js');
  const map = (await importPeerModule('dsh-sessions.js')).createDshLiveMapper();
  const listener = await tcp.TapListener.create({
    onEvent(_sessionId: string, event: Json) {
      for (const mapped of map(event)) if (mapped.kind === 'message_delta') chunks.push(mapped.delta);
      onEvent(event);
    },
  });
  return {
    plugin: tcp.tapPluginPath(),
    env: { HNX_TAP_PORT: String(listener.port), HNX_TAP_TOKEN: listener.token },
    connected: listener.waitHello(Date.now() + 30_000),
    close: () => listener.close(),
  };
}

const { variant, turns: allTurns, perTick } = (await json(process.stdin)) as TapJob;
const receiver = await ('plugin' in variant
  ? createCandidateReceiver(variant.plugin)
  : createBaselineReceiver(variant.nexus));
const sender = fork(fileURLToPath(new URL('sender.mjs', import.meta.url)), [receiver.plugin], {
  env: { ...process.env, ...receiver.env },
  execArgv: ['--expose-gc'],
});
sender.on('exit', (code) => process.exit(code ?? 1));

async function sendCommand(command: SenderCommand): Promise<Json> {
  sender.send(command);
  return (await once(sender, 'message'))[0];
}

async function playTurns(turns: TapJob['turns']): Promise<TapSample> {
  await sendCommand({ kind: 'prepare', turns });
  chunks = [];
  let remainingTurns = turns.length;
  const start = performance.now();
  await new Promise<void>((resolve) => {
    onTurnEnd = () => --remainingTurns || resolve();
    sender.send({ kind: 'play', perTick } satisfies SenderCommand);
  });
  const ms = performance.now() - start;
  return {
    ms,
    ...(await sendCommand({ kind: 'report' })),
    isComplete: chunks.join('') === turns.flat().join(''),
  };
}

await receiver.connected;
// Warm-up: a tap lasts as long as its session, so it is measured after JIT compilation.
await playTurns(allTurns.slice(0, Math.ceil(allTurns.length / 5)));
console.log(JSON.stringify(await playTurns(allTurns)));
receiver.close();
sender.disconnect();
