import { randomBytes } from 'node:crypto';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { getShortSocketDirectory, openPrivateDirectory } from '../os/run-dir.js';

// The limit on a socket's path is 104 bytes on macOS and 108 on Linux.
const MAX_SOCKET_PATH_BYTES = 100;

export interface Endpoint {
  /** A socket's path or a pipe's name. */
  readonly address: string;
  readonly runDir: string;
  /** The default handler destroys each incoming socket. */
  onConnection(socket: Socket): void;
  /** Stops listening, and removes the endpoint's files. */
  close(): void;
}

/** The variables that give the plugin the socket's address, the run directory, and the pid of dsh's owner process. */
export const TAP_VARIABLES = ['HNX_TAP_SOCKET', 'HNX_TAP_RUN_DIR', 'HNX_TAP_OWNER'] as const;

/** Set by a host that opens a socket for each session. If it is unset, all sessions use the control socket. */
export const PER_SESSION_VARIABLE = 'HNX_TAP_PER_SESSION';

export type TapVariables = Record<(typeof TAP_VARIABLES)[number], string>;

export const getTapVariables = ({ address, runDir }: Endpoint): TapVariables => ({
  HNX_TAP_SOCKET: address,
  HNX_TAP_RUN_DIR: runDir,
  HNX_TAP_OWNER: String(process.pid),
});

/** Generates a unique address. An address outside `runDir` is recorded in `addressFile`, inside `runDir`. */
function createAddress(runDir: string): { address: string; addressFile?: string } {
  const name = `hnx-${process.pid}-${randomBytes(8).toString('hex')}`;
  const socketPath = join(runDir, `${name}.sock`);
  const isWindows = process.platform === 'win32';
  if (!isWindows && Buffer.byteLength(socketPath) <= MAX_SOCKET_PATH_BYTES) return { address: socketPath };
  const address = isWindows
    ? `\\\\.\\pipe\\${name}`
    : join(openPrivateDirectory(getShortSocketDirectory()), `${name}.sock`);
  const addressFile = join(runDir, `${name}.addr`);
  writeFileSync(addressFile, address, { mode: 0o600, flag: 'wx' });
  return { address, addressFile };
}

export async function openEndpoint(runDir: string): Promise<Endpoint> {
  const { address, addressFile } = createAddress(runDir);
  const server = createServer((socket) => endpoint.onConnection(socket));
  const endpoint: Endpoint = {
    address,
    runDir,
    onConnection: (socket) => socket.destroy(),
    close() {
      // Closing the server unlinks the socket, but not the address file.
      server.close();
      if (addressFile) rmSync(addressFile, { force: true });
    },
  };
  try {
    // The error listener is never removed, so a failed accept affects only that connection.
    await new Promise<void>((resolve, reject) => server.on('error', reject).listen(address, resolve));
    if (process.platform !== 'win32') chmodSync(address, 0o600);
  } catch (error) {
    endpoint.close();
    throw error;
  }
  return endpoint;
}
