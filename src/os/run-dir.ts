import { accessSync, constants, existsSync, lstatSync, mkdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { findEnclosingTempDirectory } from './sandbox-paths.js';

export const getUserHome = (env: NodeJS.ProcessEnv): string =>
  (process.platform === 'win32' ? env.USERPROFILE : env.HOME) || homedir();

export const hnxHome = (env: NodeJS.ProcessEnv = process.env): string =>
  resolve(env.HNX_HOME || join(getUserHome(env), '.hnx'));

/** The directory for sockets whose path would be too long. dsh's sandbox can write under /tmp, but not here. */
export function getShortSocketDirectory(): string {
  return `/var/tmp/hnx-${process.getuid?.()}`;
}

/** The default directory of dsh's compile cache. */
export const getCompileCacheDirectory = (runDir: string): string =>
  join(runDir, '..', 'tap', 'compile-cache');

/** A recursive `mkdirSync` reports ENOENT on a read-only file system, so each level is created separately. */
function createDirectory(path: string): void {
  if (existsSync(path)) return;
  if (dirname(path) !== path) createDirectory(dirname(path));
  try {
    mkdirSync(path, 0o700);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
}

function findDirectoryProblem(path: string): string | undefined {
  const stats = lstatSync(path);
  if (stats.isSymbolicLink()) return 'it is a symbolic link. Remove the link';
  if (!stats.isDirectory()) return 'it is not a directory. Remove it';
  // Windows has no uid or mode bits. A directory in the user's profile inherits a private ACL.
  if (!process.getuid) return undefined;
  if (stats.uid !== process.getuid()) return `it belongs to user ${stats.uid}, not to you. Remove it`;
  if ((stats.mode & 0o777) === 0o700) return undefined;
  return `its mode is ${(stats.mode & 0o777).toString(8)}, not 700. Run \`chmod 700\` on it`;
}

const WRITE_FAILURES: Record<string, string> = {
  EROFS: 'the file system is read-only',
  EACCES: 'this user has no write permission',
  EPERM: 'this user has no write permission',
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is exceeded',
};

/** Returns the cause and the remedy for `error`, which a write in `directory` has thrown. */
export function describeWriteFailure(directory: string, error: unknown): [cause: string, remedy: string] {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return [
    `cannot write in ${directory}: ${WRITE_FAILURES[code] ?? message}.`,
    'Make it writable, or set HNX_HOME to another directory.',
  ];
}

/** Runs `write`, and replaces a system error with one that names the cause and the remedy. */
export function explainWriteFailure<Result>(directory: string, write: () => Result): Result {
  try {
    return write();
  } catch (error) {
    throw new Error(describeWriteFailure(directory, error).join(' '), { cause: error });
  }
}

/** Returns `directory`, or throws if this process cannot create files in it. */
export function assertWritable(directory: string): string {
  explainWriteFailure(directory, () => accessSync(directory, constants.W_OK));
  return directory;
}

/** Creates `path` with mode 0700, or verifies the type, owner and mode of an existing directory. */
export function openPrivateDirectory(path: string): string {
  explainWriteFailure(path, () => createDirectory(path));
  const problem = findDirectoryProblem(path);
  if (problem) throw new Error(`cannot use ${path}: ${problem}, or set HNX_HOME to another directory.`);
  return path;
}

/** Opens the directory of sockets, tickets and process records. Write access to it authenticates a peer. */
export function openRunDir(env: NodeJS.ProcessEnv = process.env): string {
  const home = hnxHome(env);
  const tempDirectory = env.HNX_HOME && findEnclosingTempDirectory(home, env);
  if (tempDirectory) {
    throw new Error(
      `cannot use ${home}: dsh's sandbox lets every command write in ${tempDirectory}. Set HNX_HOME to another directory.`,
    );
  }
  return openPrivateDirectory(join(home, 'run'));
}
