import { findPrograms } from './find-program.js';
import { findEnclosingTempDirectory, isWritableFromWorkspace } from './sandbox-paths.js';

/** The first git on PATH that the model's commands cannot have written. */
export function findGit(workspace: string, env: NodeJS.ProcessEnv): string | undefined {
  const isSafe = (git: string): boolean =>
    !isWritableFromWorkspace(workspace, git) && !findEnclosingTempDirectory(git, env);
  return findPrograms('git', workspace, env).find(isSafe);
}
