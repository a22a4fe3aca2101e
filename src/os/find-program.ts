import { readFileSync } from 'node:fs';
import { delimiter, isAbsolute, join, resolve } from 'node:path';
import which from 'which';
import { getSystemProgramPath } from './process-table.js';

/** Prevents cmd.exe, which runs npm's shims, from resolving `node` in the working directory. */
export const NO_CWD_LOOKUP_ENV = { NoDefaultCurrentDirectoryInExePath: '1' };

/** On Windows, variable names are case-insensitive in `process.env`, but not in a copy of it. */
export const getEnvVariable = (env: NodeJS.ProcessEnv, name: string): string | undefined =>
  process.platform === 'win32'
    ? Object.entries(env).findLast(([key]) => key.toUpperCase() === name)?.[1]
    : env[name];

/**
 * Yields the absolute path of each program that matches `name`. A bare name is resolved only in the absolute
 * directories of PATH: Windows would search the working directory first, which a repository or the model controls.
 */
export function* findPrograms(name: string, cwd: string, env: NodeJS.ProcessEnv): Generator<string> {
  const pathVariable = (getEnvVariable(env, 'PATH') ?? '').replaceAll('"', '');
  const directories = pathVariable.split(delimiter).filter(isAbsolute);
  const candidates = /[\\/]/.test(name)
    ? [resolve(cwd, name)]
    : directories.map((directory) => join(directory, name));
  for (const candidate of candidates) {
    const programPath = which.sync(candidate, { nothrow: true, pathExt: getEnvVariable(env, 'PATHEXT') });
    if (programPath) yield programPath;
  }
}

export function findProgram(name: string, cwd: string, env: NodeJS.ProcessEnv): string | undefined {
  const [first] = findPrograms(name, cwd, env);
  return first;
}

/** Resolves the program and its interpreter, so that cross-spawn does no lookup. Throws ENOENT if one is missing. */
export function resolveWindowsCommand(
  [name = '', ...args]: string[],
  cwd: string,
  env: NodeJS.ProcessEnv,
): string[] {
  // Without ComSpec, cross-spawn runs a shim with a bare `cmd.exe`.
  process.env.ComSpec ||= getSystemProgramPath('cmd.exe');
  const file = findProgram(name, cwd, env) ?? (/[\\/]/.test(name) && resolve(cwd, name));
  if (!file) throw Object.assign(new Error(`spawn ${name} ENOENT`), { code: 'ENOENT' });
  if (/\.(exe|com|cmd|bat)$/i.test(file)) return [file, ...args];
  const [, interpreter] = /^#! *(?:\S*\/env +)?(?:\S*\/)?(\S+)/.exec(readFileSync(file, 'latin1')) ?? [];
  return interpreter ? resolveWindowsCommand([interpreter, file, ...args], cwd, env) : [file, ...args];
}
