import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { findDirectoryDependency } from '../dsh/directory-dependency.js';
import { type LaunchConfig, toSharedLaunchConfig } from '../dsh/launch-config.js';
import { hnxHome, openPrivateDirectory } from '../os/run-dir.js';
import { tryOrUndefined } from '../os/try.js';

/**
 * Opens the working directory of a dsh that serves many projects. It is in hnx-tap's home, where no sandboxed command
 * can create a `.env`.
 */
export const openEmptyDirectory = (env: NodeJS.ProcessEnv): string =>
  openPrivateDirectory(join(hnxHome(env), 'tap', 'empty'));

/** Returns the launch of the dsh process that serves a client's `launch`. Clients with equal results share a dsh. */
export function resolveProcessLaunch(launch: LaunchConfig): LaunchConfig {
  const sharedLaunch = toSharedLaunchConfig(launch);
  if (findDirectoryDependency(sharedLaunch)) return sharedLaunch;
  // The spawn reports an unwritable home.
  const cwd = tryOrUndefined(() => openEmptyDirectory(launch.env));
  // dsh would load a `.env` there for every project.
  return cwd && !existsSync(join(cwd, '.env')) ? { ...sharedLaunch, cwd } : sharedLaunch;
}
