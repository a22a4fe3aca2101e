/** Determines whether a command in dsh's `workspace-write` sandbox can write in one of hnx-tap's directories. */

import { readlinkSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { tryOrUndefined } from './try.js';

/** Returns the canonical form of `path`. Symbolic links are resolved in the longest prefix that exists. */
export function resolveRealPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    // A missing entry would be created in its resolved parent.
    return dirname(path) === path ? path : join(resolveRealPath(dirname(path)), basename(path));
  }
}

export function isPathInside(directory: string, path: string): boolean {
  const relativePath = relative(directory, path);
  return relativePath.split(sep)[0] !== '..' && !isAbsolute(relativePath);
}

/** Returns each directory and link that resolving `path` traverses. Replacing any of them redirects the path. */
function collectTraversedPaths(path: string, visitedPaths = new Set<string>()): Set<string> {
  if (dirname(path) === path) return visitedPaths;
  const parent = resolveRealPath(dirname(path));
  const entryPath = join(parent, basename(path));
  const isNew = !visitedPaths.has(entryPath);
  collectTraversedPaths(dirname(path), visitedPaths.add(entryPath));
  const target = isNew && tryOrUndefined(() => readlinkSync(entryPath));
  return target ? collectTraversedPaths(resolve(parent, target), visitedPaths) : visitedPaths;
}

function containsPath(root: string, path: string): boolean {
  const directory = resolveRealPath(resolve(root));
  // Fast path, because this runs for each model step: without links, only the final path needs a check.
  if (tryOrUndefined(() => realpathSync.native(path)) === path) return isPathInside(directory, path);
  return [resolveRealPath(path), ...collectTraversedPaths(path)].some((entryPath) =>
    isPathInside(directory, entryPath),
  );
}

/** Returns the temporary directory that contains `home`, if any. The sandbox can write there for any workspace. */
export function findEnclosingTempDirectory(home: string, env: NodeJS.ProcessEnv): string | undefined {
  const directories =
    process.platform === 'win32' ? [env.TEMP || env.TMP] : ['/tmp', env.TMPDIR || env.TMP || env.TEMP];
  return directories.find((directory) => directory && containsPath(directory, home));
}

/** True if write access to `workspace` permits writing to `home` or to a part of it. */
export const isWritableFromWorkspace = (workspace: string, home: string): boolean =>
  containsPath(workspace, home) || isPathInside(resolveRealPath(home), resolveRealPath(resolve(workspace)));
