/** Resolves the `notify` command of config.yaml. It runs outside the sandbox, so no session may be able to write it. */
import { basename, delimiter, isAbsolute } from 'node:path';
import { describeExposure } from '../config/paths.js';
import { hasConfigFile } from '../config/resolve.js';
import { forEachYielding } from '../os/async.js';
import { findPrograms, getEnvVariable } from '../os/find-program.js';
import { hnxHome } from '../os/run-dir.js';
import { findEnclosingTempDirectory, isWritableFromWorkspace } from '../os/sandbox-paths.js';

/** The programs whose first operand is a script. */
const INTERPRETER_PATTERN = /^((ba|da|z|fi)?sh|node|python[\d.]*|ruby|perl|osascript|pwsh)(\.exe)?$/i;

export type NotifyCommand =
  | { kind: 'unset' }
  /** `cause` is a constant, so it can be logged. */
  | { kind: 'refused'; cause: string }
  | { kind: 'ready'; argv: string[]; env: NodeJS.ProcessEnv };

/** Returns the absolute `paths` that are outside `workspaces` and the temporary directories. */
async function selectProtectedPaths(
  paths: string[],
  workspaces: Set<string>,
  env: NodeJS.ProcessEnv,
): Promise<Set<string>> {
  const selected = new Set(
    paths.filter((path) => isAbsolute(path) && !findEnclosingTempDirectory(path, env)),
  );
  await forEachYielding(workspaces, (workspace) => {
    for (const path of selected) if (isWritableFromWorkspace(workspace, path)) selected.delete(path);
  });
  return selected;
}

/**
 * @param cwd The directory of the session that the notification is about.
 * @param sessionDirectories The directories of all sessions since the daemon started.
 */
export async function resolveNotifyCommand(
  env: NodeJS.ProcessEnv,
  cwd: string,
  sessionDirectories: string[],
): Promise<NotifyCommand> {
  if (!hasConfigFile(env)) return { kind: 'unset' };
  const { globalLayer, problems } = (await import('../config/document.js')).readConfigFile(env);
  const [name, ...args] = globalLayer.values.notify ?? [];
  if (name === undefined)
    return problems.some(({ path }) => path[0] === 'notify')
      ? { kind: 'refused', cause: 'the value in config.yaml is invalid' }
      : { kind: 'unset' };
  if (describeExposure(cwd, env)) return { kind: 'refused', cause: 'the session can write config.yaml' };
  const programs = [...findPrograms(name, hnxHome(env), env)];
  if (programs.length === 0) return { kind: 'refused', cause: 'the program is missing or not executable' };

  const operand = INTERPRETER_PATTERN.test(basename(name)) && args.find((arg) => !arg.startsWith('-'));
  const scripts = operand && isAbsolute(operand) ? [operand] : [];
  const searchDirectories = (getEnvVariable(env, 'PATH') ?? '').split(delimiter);
  const workspaces = new Set([cwd]);
  // A session whose directory contains HNX_HOME gets no write access from the sandbox.
  await forEachYielding(
    new Set(sessionDirectories),
    (directory) => describeExposure(directory, env) || workspaces.add(directory),
  );
  const protectedPaths = await selectProtectedPaths(
    [...programs, ...scripts, ...searchDirectories],
    workspaces,
    env,
  );
  const isProtected = (path: string): boolean => protectedPaths.has(path);
  const program = programs.find(isProtected);
  if (!program || !scripts.every(isProtected))
    return { kind: 'refused', cause: 'a session can write the program or its script' };
  // A script resolves its interpreter and its commands on PATH.
  const PATH = searchDirectories.filter(isProtected).join(delimiter);
  return { kind: 'ready', argv: [program, ...args], env: { ...env, PATH } };
}
