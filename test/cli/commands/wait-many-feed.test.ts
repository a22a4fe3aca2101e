import { PassThrough } from 'node:stream';
import { expect, it, onTestFinished, vi } from 'vitest';
import { getRemainingTimeout, waitForTurns } from '../../../src/cli/commands/wait-many.js';
import { dialDaemon, listDiscoveryFiles } from '../../../src/daemon/dial.js';
import { FEED_METHOD } from '../../../src/daemon/protocol.js';
import { hnxHome } from '../../../src/os/run-dir.js';
import { toLine } from '../../../src/transport/json-lines.js';
import { createDaemonEnvironment } from '../../daemon/support.js';

vi.mock('../../../src/daemon/dial.js');

/** Returns a mock connection that sends one feed update for each element of `busyStates`. */
function createConnection(...busyStates: Record<string, boolean>[]) {
  const socket = new PassThrough();
  for (const busyById of busyStates) {
    const changed = Object.entries(busyById).map(([sessionId, busy]) => ({
      sessionId,
      busy,
      state: 'waiting',
    }));
    socket.push(toLine({ jsonrpc: '2.0', method: FEED_METHOD, params: { changed, removedIds: [] } }));
  }
  socket.write = () => true;
  return { socket, pid: 1, version: '0' };
}

async function createConversation() {
  const { env } = await createDaemonEnvironment();
  vi.stubEnv('HNX_HOME', hnxHome(env));
  const controller = new AbortController();
  onTestFinished(() => {
    controller.abort();
    vi.unstubAllEnvs();
  });
  vi.mocked(dialDaemon).mockReset();
  vi.mocked(listDiscoveryFiles).mockReturnValue([{ path: 'mock.daemon', pid: 1, info: {} }]);
  return { exitSignal: controller.signal, startTimeout: vi.fn(), printMessage: vi.fn() };
}

it('does not count a failed or closed connection as the end of a turn', async () => {
  const conversation = await createConversation();
  const closingConnection = createConnection({ a: true, b: true });
  closingConnection.socket.end();
  vi.mocked(dialDaemon)
    .mockRejectedValueOnce(new Error('no response'))
    .mockResolvedValueOnce(closingConnection)
    .mockResolvedValueOnce(createConnection({ a: true, b: false }));
  expect(await waitForTurns(conversation, ['a', 'b'], true)).toEqual(['b']);
  expect(conversation.printMessage).toHaveBeenCalledWith('yellow', 'hnx-tap: no response');
});

it('omits a session that is running another turn at the timeout', async () => {
  const conversation = await createConversation();
  vi.mocked(dialDaemon).mockResolvedValueOnce(createConnection({ a: false, b: false, c: true }, { a: true }));
  const endedIds = waitForTurns(conversation, ['a', 'b', 'c'], false);
  await expect.poll(() => conversation.printMessage).toHaveBeenCalled();
  const [, onTimeout] = conversation.startTimeout.mock.calls[0];
  onTimeout();
  expect(await endedIds).toEqual(['b']);
});

it.each([
  { timeout: 60, elapsedMs: 40_000, expected: 20 },
  { timeout: 60, elapsedMs: 61_000, expected: 5 },
  { timeout: 0.5, elapsedMs: 600, expected: 0.5 },
])('passes $expected s of $timeout s to a child after $elapsedMs ms', ({ timeout, elapsedMs, expected }) => {
  expect(getRemainingTimeout(timeout, elapsedMs)).toBe(expected);
});
