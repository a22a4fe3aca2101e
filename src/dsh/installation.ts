/** Identifies the dsh that a command starts, without running the command. */
import { globSync, readSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { readJsonFile, withFile } from '../os/files.js';
import { findProgram } from '../os/find-program.js';

const NPM_PACKAGE_NAME = '@deepseek-ai/dsh';
const WHEEL_METADATA_PATTERN = 'deepseek_harness_runtime_bin-*.dist-info';
const WHEEL_EXECUTABLE_PATTERN = /^deepseek-harness-sdk-runtime-/;
const WHEEL_LAUNCHER_PATTERN =
  /^#!\/\S*python[\d.]*( -\w+)?\n.*\nfrom deepseek_harness_runtime import main\n/s;
const HEADER_BYTES = 512;

function readHeader(path: string): string {
  const buffer = Buffer.alloc(HEADER_BYTES);
  const byteCount = withFile(path, 'r', (fd) => readSync(fd, buffer));
  return buffer.toString('latin1', 0, byteCount);
}

/** False for a version manager's shim, which selects Node by the working directory. */
const isNodeExecutable = (path: string | undefined): boolean =>
  path !== undefined &&
  /^node(js|\.exe)?$/.test(basename(realpathSync(path))) &&
  !readHeader(path).startsWith('#!');

/** `script` is `lib/bin.js` in dsh's npm package. */
function readPackageVersion(script: string): string | undefined {
  const manifestPath = join(dirname(realpathSync(script)), '..', 'package.json');
  const manifest = readJsonFile<{ name?: string; version?: string }>(manifestPath);
  return manifest?.name === NPM_PACKAGE_NAME ? manifest.version : undefined;
}

/** `sitePatterns` match the directories, relative to `cwd`, in which the wheel can be installed. */
function readWheelVersion(cwd: string, sitePatterns: string[]): string | undefined {
  const patterns = sitePatterns.map((pattern) => `${pattern}/${WHEEL_METADATA_PATTERN}`);
  return globSync(patterns, { cwd })
    .map((path) => basename(path, '.dist-info').split('-')[1])
    .sort()[0];
}

/**
 * Returns the version of the dsh that `command` starts directly, or `undefined` for any other program, such as npx, a
 * shell script or a version manager's shim. `command` excludes dsh's own arguments. Throws if a file cannot be read.
 */
export function findInstalledVersion(
  command: string[],
  cwd: string,
  env: NodeJS.ProcessEnv,
): string | undefined {
  const [name = '', script, ...otherArgs] = command;
  const isRelativePath = /[\\/]/.test(name) && !isAbsolute(name);
  const foundPath = findProgram(name, cwd, env);
  if (!foundPath || isRelativePath || otherArgs.length > 0) return undefined;
  const program = realpathSync(foundPath);
  if (script !== undefined)
    return isAbsolute(script) && isNodeExecutable(program) ? readPackageVersion(script) : undefined;
  if (WHEEL_EXECUTABLE_PATTERN.test(basename(program)))
    return readWheelVersion(join(program, '..', '..', '..'), ['.']);
  const header = readHeader(program);
  if (WHEEL_LAUNCHER_PATTERN.test(header))
    return readWheelVersion(join(program, '..', '..'), ['.', 'lib/python*/site-packages']);
  const isNodeScript =
    header.startsWith('#!/usr/bin/env node\n') && isNodeExecutable(findProgram('node', cwd, env));
  return isNodeScript ? readPackageVersion(program) : undefined;
}
