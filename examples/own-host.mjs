// Taps a dsh that this program starts and talks to itself: node own-host.mjs "Say hello." [dsh command…]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { SessionMapper } from 'hnx-tap/mapper';
import { openRunDir, TapListener } from 'hnx-tap/transport';

const [text = 'Say hello.', program = 'dsh', ...args] = process.argv.slice(2);
const emit = (event) => event.type === 'text' && process.stdout.write(event.text);
const mapper = new SessionMapper({ cwd: process.cwd(), idPrefix: 'm', emit });

// Listen first, then start dsh with the plugin's overlay and the listener's variables.
const tap = await TapListener.open(openRunDir(), {
  record: (session, record) => session.parentSession ?? mapper.tap(record),
});
const folder = mkdtempSync(join(tmpdir(), 'overlay-'));
const overlay = join(folder, 'tap.yml');
writeFileSync(
  overlay,
  JSON.stringify([{ insert: [{ id: 'hnx-tap', name: import.meta.resolve('hnx-tap/plugin') }] }]),
);
const dsh = spawn(program, [...args, '--profile', 'acp', '--patch', overlay], {
  env: { ...process.env, ...tap.env },
  stdio: ['pipe', 'pipe', 'inherit'],
});
const lines = createInterface({ input: dsh.stdout })[Symbol.asyncIterator]();

async function request(method, params) {
  dsh.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`);
  for (;;) {
    const message = JSON.parse((await lines.next()).value);
    // A round trip on the socket, so that the wire cannot overtake the deltas.
    await tap.request('sync');
    if (message.method === 'session/update') mapper.wire(message.params.update);
    if (message.error) throw new Error(message.error.message);
    if (message.id === method) return message.result;
  }
}

try {
  await request('initialize', { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await request('session/new', { cwd: process.cwd(), mcpServers: [] });
  await request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
  console.log();
} finally {
  dsh.kill();
  await once(dsh, 'exit');
  tap.close();
  rmSync(folder, { recursive: true });
}
