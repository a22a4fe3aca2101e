import { createHash, randomBytes } from 'node:crypto';
import { existsSync, rmSync, unlinkSync, writeFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { encodeFrame, FrameReader } from './codec.js';
import { type Endpoint, openEndpoint } from './endpoint.js';

export const PROTOCOL_VERSION = 1;
const MAX_HANDSHAKE_BYTES = 256;
const HELLO_TIMEOUT_MS = 2000;
const MAX_UNAUTHENTICATED_SOCKETS = 128;

/** Authentication failed on either side, so a retry cannot succeed. */
export class AdmissionError extends Error {
  override name = 'AdmissionError';
}

/** The hash includes `address`, so a fake listener cannot replay the nonce at a real one. */
function getTicketPath(runDir: string, address: string, pid: number, nonce: string): string {
  const hash = createHash('sha256').update(`${nonce}\0${address}`).digest('hex');
  return join(runDir, `hnx-${pid}-${hash.slice(0, 32)}.ticket`);
}

/** Reads the handshake frame. Leaves `socket` paused, with any later bytes unshifted. */
function readHandshake(socket: Socket): Promise<unknown[]> {
  const reader = new FrameReader(MAX_HANDSHAKE_BYTES);
  return new Promise((resolve, reject) => {
    const onClose = (): void => reject(new Error('the connection closed during the handshake'));
    const onData = (chunk: Buffer): void => {
      try {
        reader.push(chunk);
        const frame = reader.next();
        if (!frame) return;
        socket.pause().off('data', onData).off('close', onClose).unshift(reader.rest());
        resolve(frame);
      } catch (error) {
        reject(error);
      }
    };
    // The error listener is never removed, so a later error only closes the socket.
    socket.on('data', onData).on('close', onClose).on('error', reject);
  });
}

export interface Listener {
  address: string;
  /** Stops listening and removes the endpoint. The caller must close the authenticated sockets. */
  close(): void;
}

/** Listens on a new endpoint. `onPeer` receives the paused socket of each peer that proves write access to `runDir`. */
export async function listen(runDir: string, onPeer: (socket: Socket) => void): Promise<Listener> {
  return listenAtEndpoint(await openEndpoint(runDir), onPeer);
}

/** Like `listen`, for an `endpoint` that is already open. */
export function listenAtEndpoint(endpoint: Endpoint, onPeer: (socket: Socket) => void): Listener {
  const { address, runDir } = endpoint;
  const unauthenticatedSockets = new Set<Socket>();

  async function authenticatePeer(socket: Socket): Promise<void> {
    const [kind, version, pid, nonce] = await readHandshake(socket);
    if (kind !== 'hello' || !Number.isSafeInteger(pid) || typeof nonce !== 'string')
      return void socket.destroy();
    try {
      unlinkSync(getTicketPath(runDir, address, pid as number, nonce));
    } catch {
      return void socket.end(encodeFrame(['reject']));
    }
    if (version !== PROTOCOL_VERSION) return void socket.end(encodeFrame(['reject', PROTOCOL_VERSION]));
    unauthenticatedSockets.delete(socket);
    socket.write(encodeFrame(['welcome']));
    onPeer(socket);
  }

  endpoint.onConnection = (socket) => {
    // Evicting the oldest socket keeps idle connections from locking out a peer that authenticates promptly.
    if (unauthenticatedSockets.size >= MAX_UNAUTHENTICATED_SOCKETS)
      dropSocket(unauthenticatedSockets.values().next().value as Socket);
    unauthenticatedSockets.add(socket);
    const helloTimer = setTimeout(
      () => unauthenticatedSockets.has(socket) && dropSocket(socket),
      HELLO_TIMEOUT_MS,
    ).unref();
    socket.on('close', () => {
      clearTimeout(helloTimer);
      unauthenticatedSockets.delete(socket);
    });
    authenticatePeer(socket).catch(() => dropSocket(socket));
  };

  function dropSocket(socket: Socket): void {
    unauthenticatedSockets.delete(socket);
    socket.destroy();
  }

  function close(): void {
    endpoint.close();
    unauthenticatedSockets.forEach(dropSocket);
  }

  return { address, close };
}

export interface DialOptions {
  address: string;
  runDir: string;
  /** Aborting cancels the connection attempt, or destroys the connected socket. */
  signal?: AbortSignal;
  /** If true, the socket does not keep the process alive. */
  unref?: boolean;
}

/** Connects to `address`. Resolves with the paused socket once both endpoints have proved write access to `runDir`. */
export async function dial({ address, runDir, signal, unref }: DialOptions): Promise<Socket> {
  const nonce = randomBytes(24).toString('hex');
  const ticketPath = getTicketPath(runDir, address, process.pid, nonce);
  writeFileSync(ticketPath, '', { mode: 0o600, flag: 'wx' });
  const socket = connect({ path: address, signal });
  if (unref) socket.unref();
  try {
    socket.write(encodeFrame(['hello', PROTOCOL_VERSION, process.pid, nonce]));
    const [kind, version] = await readHandshake(socket);
    if (kind !== 'welcome') {
      const reason =
        typeof version === 'number'
          ? `it uses protocol version ${version}, not ${PROTOCOL_VERSION}`
          : 'it did not find the ticket file';
      throw new AdmissionError(`${address} refused the connection: ${reason}`);
    }
    if (existsSync(ticketPath))
      throw new AdmissionError(`the listener at ${address} cannot write in ${runDir}`);
    return socket;
  } catch (error) {
    socket.destroy();
    rmSync(ticketPath, { force: true });
    throw error;
  }
}

/** Reads frames from an authenticated socket. An invalid frame or an exception from `onFrame` destroys the socket. */
export function readFrames(socket: Socket, onFrame: (frame: unknown[]) => void): void {
  const reader = new FrameReader();
  socket.on('data', (chunk: Buffer) => {
    try {
      reader.push(chunk);
      for (let frame = reader.next(); frame; frame = reader.next()) onFrame(frame);
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
  socket.resume();
}
