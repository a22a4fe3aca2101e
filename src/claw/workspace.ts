import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { findUpSync } from 'find-up';
import type { Agent, Context } from './dsh.js';

const isDirectory = (path?: string): path is string =>
  path !== undefined && statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;

/** Returns the agent's working directory. Never falls back to the cwd of the dsh process. */
export function getWorkdir(ctx: Context, agent: Agent): string | undefined {
  const { cwd } = agent.session.header;
  if (isDirectory(cwd)) return resolve(cwd);
  const workspaces = ctx.get('workspaceRegistry')?.list() ?? [];
  return workspaces.find(({ path, sessionIds }) => sessionIds.includes(agent.id) && isDirectory(path))?.path;
}

export function isInside(directory: string, path: string): boolean {
  const relativePath = relative(directory, path);
  return isAbsolute(path) && !isAbsolute(relativePath) && relativePath.split(sep)[0] !== '..';
}

/**
 * Returns the nearest directory at or above `workdir` that contains `.claw`. Ignores a `~/.claw` that contains only
 * claw's global state, because running claw there would make the home directory a project.
 */
export function findProjectRoot(workdir: string): string | undefined {
  const clawDirectory = findUpSync('.claw', { cwd: workdir, type: 'directory' });
  const isHomeState =
    clawDirectory === join(homedir(), '.claw') && !existsSync(join(clawDirectory, 'project.json'));
  return clawDirectory && !isHomeState ? dirname(clawDirectory) : undefined;
}
