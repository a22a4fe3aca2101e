/** Simulates dsh: mounts a tap plugin on a stub event bus, and emits the turns that its parent process sends. */
import { subscribe } from 'node:diagnostics_channel';
import { on } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate as nextTick } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { StubContext } from '../../fixtures/agent/context.js';
import type { Json } from '../../fixtures/raw-client.js';
import { type BusEvent, EventFactory } from '../events.js';

export type SenderCommand =
  /** Each turn is a reply's tokens or a tool's output. */
  { kind: 'prepare'; turns: (string[] | string)[] } | { kind: 'play'; perTick: number } | { kind: 'report' };

export interface SenderUsage {
  cpuMs: number;
  bytes: number;
}

const session = { id: crypto.randomUUID(), header: { version: 0, createdAt: Date.now(), cwd: '/project' } };
const ctx = new StubContext();
const script = new EventFactory();
const commands = on(process, 'message');
let socket: Socket | undefined;
let events: BusEvent[] = [];

function readUsage(): SenderUsage {
  const { user, system } = process.cpuUsage();
  return { cpuMs: (user + system) / 1000, bytes: socket?.bytesWritten ?? 0 };
}

subscribe('net.client.socket', (message: Json) => (socket = message.socket));
process.on('disconnect', () => process.exit());
(await import(pathToFileURL(process.argv[2] as string).href)).apply(ctx);

let before = readUsage();
for await (const [command] of commands as AsyncIterable<[SenderCommand]>) {
  if (command.kind === 'prepare') {
    events = command.turns.flatMap((turn) =>
      script.createTurn('Go on.', () =>
        typeof turn === 'string' ? script.createToolCall(turn) : script.createReply(turn),
      ),
    );
    // Creating the events is dsh's cost, so their garbage must not be attributed to the plugin.
    global.gc?.();
    process.send?.({});
  } else if (command.kind === 'play') {
    before = readUsage();
    for (let index = 0; index < events.length; index++) {
      ctx.emit('session/event', session, events[index]);
      if ((index + 1) % command.perTick === 0) await nextTick();
    }
  } else {
    const { cpuMs, bytes } = readUsage();
    process.send?.({ cpuMs: cpuMs - before.cpuMs, bytes: bytes - before.bytes });
  }
}
