import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, it, onTestFinished } from 'vitest';
import { AdmissionError, dial, encodeFrame, openRunDir } from '../../src/transport/index.js';
import {
  connectUnauthenticated,
  createTemporaryRunDirectory,
  openDialer,
  openListener,
} from '../support/tap.js';

const isPosix = process.platform !== 'win32';
const isRoot = process.getuid?.() === 0;
const NOBODY_UID = 65534;

/** Opens a connected tap. `assertConnected` verifies that it still delivers records on its first socket. */
async function openConnectedTap() {
  const tap = await openListener();
  const dialer = openDialer(tap);
  await tap.listener.request('sync');
  async function assertConnected() {
    dialer.send(['text', 0, 0, 'secret']);
    await tap.listener.request('sync');
    expect(tap.text()).toBe('secret');
    expect(tap.received.ups).toBe(1);
    expect(tap.received.downs).toEqual([]);
  }
  return { ...tap, assertConnected };
}

describe.runIf(isPosix)('the run directory', () => {
  it('has mode 700, and its sockets have mode 600', async () => {
    const { runDir, address } = await openListener();
    expect(statSync(runDir).mode & 0o777).toBe(0o700);
    expect(statSync(address).mode & 0o777).toBe(0o600);
  });

  it('is rejected if it has the wrong mode', () => {
    const { runDir, env } = createTemporaryRunDirectory();
    chmodSync(runDir, 0o755);
    expect(() => openRunDir(env)).toThrow(/mode is 755, not 700. Run `chmod 700`/);
  });

  it('is rejected if it is a symbolic link', () => {
    const { runDir, env, home } = createTemporaryRunDirectory();
    rmSync(runDir, { recursive: true });
    mkdirSync(join(home, 'target'), { mode: 0o700 });
    symlinkSync(join(home, 'target'), runDir);
    expect(() => openRunDir(env)).toThrow(/symbolic link/);
  });

  it.runIf(isRoot)('is rejected if it has the wrong owner', () => {
    const { runDir, env } = createTemporaryRunDirectory();
    chownSync(runDir, NOBODY_UID, NOBODY_UID);
    expect(() => openRunDir(env)).toThrow(/belongs to user 65534/);
  });

  it.runIf(isRoot)('denies access to another user', async () => {
    const tap = await openConnectedTap();
    // Make the ancestors accessible, so that only the run directory's mode denies access.
    for (let directory = dirname(tap.runDir); directory !== '/var/tmp'; directory = dirname(directory))
      chmodSync(directory, 0o755);
    const script = `process.setuid(${NOBODY_UID}); require('net').connect(process.argv[1]).on('error', (e) => console.log(e.code))`;
    expect((await execa(process.execPath, ['-e', script, tap.address])).stdout).toBe('EACCES');
    await tap.assertConnected();
  });
});

describe('an endpoint', () => {
  it('works under a long home path, and removes its files on close', async () => {
    const { runDir } = createTemporaryRunDirectory(`家 #${'x'.repeat(120)}`);
    const tap = await openListener(runDir);
    openDialer(tap).send(['text', 0, 0, 'hi']);
    await expect.poll(tap.text).toBe('hi');
    expect(Buffer.byteLength(tap.address)).toBeLessThanOrEqual(100);
    expect(readdirSync(runDir).map((name) => readFileSync(join(runDir, name), 'utf8'))).toEqual([
      tap.address,
    ]);
    tap.listener.close();
    expect(readdirSync(runDir)).toEqual([]);
    if (isPosix) expect(existsSync(tap.address)).toBe(false);
  });
});

describe('admission', () => {
  it('rejects a ticket from another directory, and the dialer stops permanently', async () => {
    const tap = await openConnectedTap();
    const otherRunDirectory = createTemporaryRunDirectory().runDir;
    await expect(dial({ address: tap.address, runDir: otherRunDirectory })).rejects.toThrow(AdmissionError);
    const dialer = openDialer({ address: tap.address, runDir: otherRunDirectory }, { backoffMs: 60_000 });
    await expect.poll(() => dialer.stopped).toBe(true);
    expect(readdirSync(otherRunDirectory)).toEqual([]);
    await tap.assertConnected();
  });

  it('responds to a hello without a ticket with only `reject`', async () => {
    const tap = await openConnectedTap();
    const { response } = await connectUnauthenticated(
      tap.address,
      encodeFrame(['hello', 1, process.pid, 'guess']),
    );
    expect(await response).toEqual(encodeFrame(['reject']));
    await tap.assertConnected();
  });

  it.each([
    ['sends no data', undefined],
    ['announces an oversized frame', Buffer.of(0, 0, 2, 0)],
    ['sends a malformed frame', Buffer.of(0, 0, 0, 1, 0xdd)],
    ['sends a path as its pid', encodeFrame(['hello', 1, '../x', 'v'])],
    ['skips the hello', encodeFrame([1, [['text', 0, 0, 'forged']]])],
  ])('disconnects a peer that %s, without a response', async (_, bytes) => {
    const tap = await openConnectedTap();
    const { response } = await connectUnauthenticated(tap.address, bytes);
    await tap.assertConnected();
    expect(await response).toHaveLength(0);
  });

  it('authenticates a valid peer among 300 idle connections', async () => {
    const tap = await openListener();
    const idlePeers = [];
    for (let count = 0; count < 300; count++) idlePeers.push(await connectUnauthenticated(tap.address));
    openDialer(tap).send(['text', 0, 0, 'hi']);
    await expect.poll(tap.text).toBe('hi');
    expect(Buffer.concat(await Promise.all(idlePeers.map(({ response }) => response)))).toHaveLength(0);
  });

  it('sends no records to a fake listener at a reused address, and runs none of its requests', async () => {
    const { listener, address, runDir } = await openListener();
    listener.close();
    const chunks = [];
    let isClosed = false;
    const fakeListener = createServer((socket) => {
      socket.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
      socket.on('close', () => (isClosed = true));
      socket.write(Buffer.concat([encodeFrame(['welcome']), encodeFrame(['request', 1, 'history', ['s']])]));
    });
    onTestFinished(() => void fakeListener.close());
    await once(fakeListener.listen(address), 'listening');
    let wasHandlerCalled = false;
    const dialer = openDialer(
      { address, runDir },
      { handlers: { history: () => (wasHandlerCalled = true) } },
    );
    dialer.send(['text', 0, 0, 'secret']);
    await expect.poll(() => dialer.stopped && isClosed).toBe(true);
    expect(Buffer.concat(chunks).toString()).not.toMatch(/secret|session/);
    expect(wasHandlerCalled).toBe(false);
  });

  it.each([
    ['an oversized frame', Buffer.of(0xff, 0, 0, 0), /over the limit/],
    ['a malformed frame', Buffer.of(0, 0, 0, 1, 0xdd), /not valid msgpack/],
    ['a gap in the record numbers', encodeFrame([5, []]), /does not follow record 0/],
    ['a record with an unknown slot', encodeFrame([1, [['text', 9, 0, 'x']]]), /unknown session slot 9/],
  ])('closes an authenticated tap that sends %s, and reports the cause', async (_, bytes, cause) => {
    const tap = await openListener();
    (await dial(tap)).resume().write(bytes);
    await expect
      .poll(() => tap.received.downs)
      .toEqual([{ cause: expect.stringMatching(cause), final: true }]);
  });
});
