import { readdirSync } from 'node:fs';
import { join, resolve, sep } from 'node:path';
import { getUserHome, hnxHome } from '../os/run-dir.js';
import { resolveRealPath } from '../os/sandbox-paths.js';

export interface SessionAddress {
  dshHome: string;
  sessionId: string;
  cwd?: string;
}

export interface LogFile {
  path: string;
  version: number;
  compressed: boolean;
}

const LOG_NAME = /^session(?:\.v(\d+))?\.jsonl(\.zstd)?$/;
const MAX_SLUG_LENGTH = 251;

/** Returns the data directory of a dsh that is started with `env`. */
export function getDshHome(env: NodeJS.ProcessEnv): string {
  const configuredPath = env.DSH_HOME?.trim() ? env.DSH_HOME : '~/.dsh';
  return resolve(
    /^~($|[/\\])/.test(configuredPath) ? join(getUserHome(env), configuredPath.slice(2)) : configuredPath,
  );
}

export const getIndexDirectory = (env: NodeJS.ProcessEnv): string => join(hnxHome(env), 'tap', 'search');

const escapeCodeUnit = (codeUnit: string): string =>
  `~${codeUnit.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}`;

export const escapeName = (name: string): string => name.replace(/[^\w.-]/g, escapeCodeUnit);

export function getProjectDirectoryName(cwd: string): string {
  const slug = escapeName(cwd.replace(/[/\\:]+/g, '-')).replace(/^-+/, '');
  return `--${(slug || 'root').slice(0, MAX_SLUG_LENGTH)}--`;
}

export function getSessionDirectoryName(sessionId: string): string {
  return /^\.\.?$/.test(sessionId) ? sessionId.replace(/\./g, escapeCodeUnit) : escapeName(sessionId);
}

/** Returns the entry names of `directory`, or `[]` if it does not exist. Other errors are thrown. */
export function listDirectory(directory: string): string[] {
  try {
    return readdirSync(directory);
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (['ENOENT', 'ENOTDIR', 'ENAMETOOLONG'].includes(code)) return [];
    throw error;
  }
}

/** Returns the project directories for the literal, absolute and real path of `cwd`, or all if `cwd` is undefined. */
export function getProjectDirectories(dshHome: string, cwd?: string): string[] {
  const root = join(dshHome, 'sessions');
  const names =
    cwd === undefined
      ? listDirectory(root)
      : [cwd, resolve(cwd), resolveRealPath(cwd)].map(getProjectDirectoryName);
  return [...new Set(names)].map((name) => root + sep + name);
}

/** Returns the directories that can contain the session's log. */
export function getSessionDirectories({ dshHome, sessionId, cwd }: SessionAddress): string[] {
  return getProjectDirectories(dshHome, cwd).map(
    (projectDirectory) => projectDirectory + sep + getSessionDirectoryName(sessionId),
  );
}

/** Returns the log with the highest format version: dsh writes a new file when it resumes a log of an older format. */
export function findLogInDirectory(directory: string): LogFile | undefined {
  let newestLog: LogFile | undefined;
  for (const name of listDirectory(directory)) {
    const match = LOG_NAME.exec(name);
    if (!match) continue;
    const file = {
      path: directory + sep + name,
      version: Number(match[1] ?? 0),
      compressed: Boolean(match[2]),
    };
    if (
      !newestLog ||
      file.version > newestLog.version ||
      (file.version === newestLog.version && file.compressed)
    )
      newestLog = file;
  }
  return newestLog;
}

/** Returns the first log in `directories`. A listing error is thrown only if no other directory has a log. */
export function findLog(directories: string[]): LogFile | undefined {
  let firstError: unknown;
  for (const directory of directories) {
    try {
      const file = findLogInDirectory(directory);
      if (file) return file;
    } catch (error) {
      firstError ??= error;
    }
  }
  if (firstError) throw firstError;
  return undefined;
}
