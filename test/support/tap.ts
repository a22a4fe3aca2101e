import { once } from 'node:events';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { openRunDir, TapDialer, TapListener } from '../../src/transport/index.js';

export function createTemporaryRunDirectory(name = 'home') {
  const home = createHome({ name });
  onTestFinished(() => home.remove());
  return { ...home, runDir: openRunDir(home.env) };
}

/** Opens a listener on a real socket, and records its events in `received`. */
export async function openListener(runDir = createTemporaryRunDirectory().runDir) {
  const received = { records: [], ups: 0, downs: [], asks: [], withdrawn: [] };
  const listener = await TapListener.open(runDir, {
    record: (session, record) => received.records.push({ session: session.id, record }),
    up: () => received.ups++,
    down: (cause, final) => received.downs.push({ cause, final }),
    ask: (id, ask) => received.asks.push({ id, ask }),
    withdraw: (id) => received.withdrawn.push(id),
  });
  onTestFinished(() => listener.close());
  const text = () => received.records.map(({ record }) => (record[0] === 'text' ? record[3] : '')).join('');
  return { listener, received, text, runDir, address: listener.env.HNX_TAP_SOCKET };
}

/** A dialer that has announced the session `s` in slot 0. */
export function openDialer({ address, runDir }, options = {}) {
  const dialer = new TapDialer({ address, runDir, backoffMs: 1, ...options });
  onTestFinished(() => dialer.close());
  dialer.send(['session', 0, { id: 's', version: 3, createdAt: 0 }]);
  return dialer;
}

/** Connects without a ticket. `response` resolves with the bytes that the listener sent before it disconnected. */
export async function connectUnauthenticated(address, bytes = undefined) {
  const socket = connect(address).on('error', () => {});
  const chunks = [];
  socket.on('data', (chunk) => chunks.push(chunk));
  const response = new Promise((resolve) => socket.on('close', () => resolve(Buffer.concat(chunks))));
  await once(socket, 'connect');
  if (bytes) socket.write(bytes);
  return { response };
}
