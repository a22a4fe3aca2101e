import { join } from 'node:path';
import { getUserHome, hnxHome } from '../os/run-dir.js';
import { findEnclosingTempDirectory, isWritableFromWorkspace } from '../os/sandbox-paths.js';
import { resolveCheckoutPath } from '../worktrees/task-record.js';

export const getConfigPath = (env: NodeJS.ProcessEnv): string => join(hnxHome(env), 'config.yaml');

/**
 * Returns the project of `directory`: the canonical path that selects its overrides and its `.mcp.json` decision. A
 * task's worktree belongs to the project that it was created from.
 */
export const resolveProject = (directory: string, env: NodeJS.ProcessEnv): string =>
  resolveCheckoutPath(directory, env);

export const expandHome = (path: string, env: NodeJS.ProcessEnv): string =>
  /^~([\\/]|$)/.test(path) ? join(getUserHome(env), path.slice(1)) : path;

/** Returns the reason why a sandboxed command of a session in `workspace` could write in HNX_HOME, if there is one. */
export function describeExposure(workspace: string | undefined, env: NodeJS.ProcessEnv): string | undefined {
  const home = hnxHome(env);
  const tempDirectory = findEnclosingTempDirectory(home, env);
  if (tempDirectory)
    return `dsh's sandbox lets every command write in ${tempDirectory}. Set HNX_HOME to another directory.`;
  if (workspace !== undefined && isWritableFromWorkspace(workspace, home))
    return `${home} is writable from the workspace ${workspace}. Start in a project directory.`;
  return undefined;
}
