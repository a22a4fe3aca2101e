import { statSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { resolveRealPath } from '../../os/sandbox-paths.js';
import { tryOrUndefined } from '../../os/try.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';

export const isDirectory = (path: string): boolean =>
  tryOrUndefined(() => statSync(path).isDirectory()) === true;

export function validateWorkingDirectory(cwd: string): void {
  if (typeof cwd !== 'string' || !isAbsolute(cwd))
    throw createInvalidParamsError(`cwd must be an absolute path, not ${JSON.stringify(cwd)}.`);
  const stats = statSync(cwd, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return;
  throw createInvalidParamsError(`invalid cwd ${cwd}: ${stats ? 'not a directory' : 'no such directory'}.`);
}

export function validateSessionCwd(
  sessionId: string,
  sessionCwd: string | undefined,
  requestedCwd: string,
): void {
  if (!sessionCwd) return;
  const isSameDirectory = resolveRealPath(sessionCwd) === resolveRealPath(String(requestedCwd));
  if (isSameDirectory) return;
  throw createInvalidParamsError(
    isDirectory(sessionCwd)
      ? `session ${sessionId} belongs to ${sessionCwd}, not to ${requestedCwd}.\nOpen it in that directory.`
      : `session ${sessionId} belongs to ${sessionCwd}, which no longer exists.\nIf that directory was renamed, continue the session in a fork: \`hnx-tap chat --fork ${sessionId} --cwd <new directory>\`.`,
  );
}
