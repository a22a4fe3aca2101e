import { lstat, readdir, readFile, rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { basename, dirname, join } from 'node:path';

const KIND_BY_EXTENSION = {
  sock: 'socket',
  addr: 'address',
  ticket: 'ticket',
  proc: 'ledger',
  daemon: 'claim',
} as const;
const FILE_NAME_PATTERN = /^hnx-(([1-9]\d{0,9})-[0-9a-f]+)\.(sock|addr|ticket|proc|daemon)$/;

/** A file that hnx-tap has created in the run directory, which other programs share. */
export interface RunFile {
  kind: (typeof KIND_BY_EXTENSION)[keyof typeof KIND_BY_EXTENSION];
  path: string;
  ownerPid: number;
  /** The owner's pid and the random part of the name. */
  id: string;
  writtenAt: number;
}

function ignoreMissingFile(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

async function inspectRunFile(path: string): Promise<RunFile | undefined> {
  const [, id, pid, extension] = FILE_NAME_PATTERN.exec(basename(path)) ?? [];
  if (!id) return undefined;
  const kind = KIND_BY_EXTENSION[extension as keyof typeof KIND_BY_EXTENSION];
  const stats = await lstat(path).catch(ignoreMissingFile);
  if (!stats || !(kind === 'socket' ? stats.isSocket() : stats.isFile())) return undefined;
  return { kind, path, ownerPid: Number(pid), id, writtenAt: stats.mtimeMs };
}

/** Lists hnx-tap's files in `directory` whose owner pid satisfies `includesOwner`. */
export async function listRunFiles(
  directory: string,
  includesOwner = (_pid: number) => true,
): Promise<RunFile[]> {
  const names = (await readdir(directory).catch(ignoreMissingFile)) ?? [];
  const matchingNames = names.filter(
    (name) => FILE_NAME_PATTERN.test(name) && includesOwner(Number(name.split('-')[1])),
  );
  const files = await Promise.all(matchingNames.sort().map((name) => inspectRunFile(join(directory, name))));
  return files.filter((file) => file !== undefined);
}

/** Returns the socket that the file is or refers to. An address file is trusted only if the socket has the same id. */
async function resolveSocketPath({ kind, path, id }: RunFile): Promise<string | undefined> {
  if (kind === 'claim') {
    // A discovery file has the base name of its daemon's endpoint.
    const inspectSibling = (extension: string) => inspectRunFile(path.replace(/daemon$/, extension));
    const endpoint = (await inspectSibling('sock')) ?? (await inspectSibling('addr'));
    return endpoint && resolveSocketPath(endpoint);
  }
  if (kind !== 'address') return kind === 'socket' ? path : undefined;
  const address = (await readFile(path, 'utf8').catch(ignoreMissingFile))?.trim() ?? '';
  const hasExpectedName =
    basename(address) === `hnx-${id}.sock` && basename(dirname(address)) === `hnx-${process.getuid?.()}`;
  return hasExpectedName ? (await inspectRunFile(address))?.path : undefined;
}

/** True if the file's socket has a listener. This detects an owner in another pid namespace. */
export async function hasListener(file: RunFile): Promise<boolean> {
  const path = await resolveSocketPath(file);
  if (!path) return false;
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy();
      resolve(true);
    });
    // EAGAIN means that a listener exists and its backlog is full.
    socket.on('error', (error: NodeJS.ErrnoException) => resolve(error.code === 'EAGAIN'));
  });
}

export async function removeRunFile(file: RunFile): Promise<void> {
  for (const path of [await resolveSocketPath(file), file.path]) if (path) await rm(path, { force: true });
}
