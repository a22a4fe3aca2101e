/**
 * Determines whether a session could observe the working directory of its dsh process. dsh resolves instructions,
 * skills, tool paths and the sandbox root from the session's directory. It uses its own only for the inputs checked
 * here. Anything that is not recognized counts as a dependency.
 */
import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { delimiter, isAbsolute, join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { parseDocument } from 'yaml';
import { readJsonFile, tryStat } from '../os/files.js';
import { getDshHome } from '../session-log/locate.js';
import { findInstalledVersion } from './installation.js';
import { type DshSettings, type LaunchConfig, resolveSettings } from './launch-config.js';
import { isSharableAcrossDirectories } from './versions.js';

/** `dotenv` means that nothing else depends on the directory. dsh reads `.env` only during its boot. */
export type DirectoryDependency = 'command' | 'environment' | 'settings' | 'unreadable' | 'dotenv';

const PROFILE_ARGS = ['--profile', 'acp'];
const STANDARD_BUNDLES = new Set(['@deepseek-ai/dsh-base', '@deepseek-ai/dsh-acp-app']);
const MCP_CLIENT_PACKAGE = '@deepseek-ai/dsh-mcp-client';
/** The variables in which dsh, its runtime or a provider's SDK can read a path. */
const PATH_VARIABLE_PATTERN =
  /^(PATH|HOME|TMPDIR|TMP|TEMP|SHELL|NODE_(?!ENV$).*|(DSH_|XDG_|SSL_|OPENSSL_|LD_|DYLD_|PYTHON).*|(AWS|GOOGLE)_.*(FILE|BUNDLE|CREDENTIALS))$/i;
const URL_PATTERN = /^\w+:\/\//;
/** Options that name no file or module, such as `--max-old-space-size=4096`. */
const PLAIN_NODE_OPTIONS_PATTERN = /^(\s*--[\w-]+(=\d+)?)*\s*$/;
const PATH_KEY_PATTERN = /(path|root|dir|directory|directories|file|filename|cwd|home|command)s?$/i;

function hasDependentCommand({ command, args, cwd, env }: DshSettings): boolean {
  const hasStandardArgs = args.length === 0 && command.slice(-2).join(' ') === PROFILE_ARGS.join(' ');
  const version = hasStandardArgs && findInstalledVersion(command.slice(0, -2), cwd, env);
  return !version || !isSharableAcrossDirectories(version);
}

/** True if the variable `name` has an entry that dsh could resolve against `cwd`, now or after the path is created. */
function hasRelativePath(name: string, value: string, cwd: string): boolean {
  if (!PATH_VARIABLE_PATTERN.test(name) || URL_PATTERN.test(value)) return false;
  return value.split(delimiter).some((entry) => {
    if (isAbsolute(entry)) return false;
    // An unexpanded `~/bin` is common in PATH, and names nothing in `cwd`.
    const looksLikePath = !entry.startsWith('~') && (PATH_KEY_PATTERN.test(name) || /^\.|[\\/]/.test(entry));
    return looksLikePath || existsSync(resolve(cwd, entry));
  });
}

/** dsh adds the variables of two `.env` files to its environment. */
function hasDependentEnvironment({ cwd, env }: DshSettings): boolean {
  if (!PLAIN_NODE_OPTIONS_PATTERN.test(env.NODE_OPTIONS ?? '')) return true;
  const dotenvLayers = [cwd, getDshHome(env)]
    .map((directory) => join(directory, '.env'))
    .filter((path) => tryStat(path)?.isFile())
    .map((path) => parseEnv(readFileSync(path, 'utf8')));
  return [env, ...dotenvLayers]
    .flatMap((variables) => Object.entries(variables))
    .some(([name, value]) => value && hasRelativePath(name, value, cwd));
}

function isRemoteMcpServer(row: unknown): boolean {
  const { name, config } = (row ?? {}) as { name?: unknown; config?: { transport?: unknown } };
  return name === MCP_CLIENT_PACKAGE && config?.transport === 'streamable-http';
}

/** True if `value`, the setting named `key`, adds a plugin or has a relative path. */
function isDependentSetting(value: unknown, key = ''): boolean {
  if (key === 'insert') return !Array.isArray(value) || !value.every(isRemoteMcpServer);
  if (typeof value === 'string')
    return /^\.\.?([\\/]|$)/.test(value) || (PATH_KEY_PATTERN.test(key) && !isAbsolute(value));
  if (Array.isArray(value)) return value.some((item) => isDependentSetting(item, key));
  return (
    value instanceof Object && Object.entries(value).some(([name, item]) => isDependentSetting(item, name))
  );
}

function isDependentSettingsFile(path: string): boolean {
  if (!existsSync(path)) return false;
  const document = parseDocument(readFileSync(path, 'utf8'));
  // A `!!js` expression, which can call `process.cwd()`, causes a warning about its unknown tag.
  return document.errors.length > 0 || document.warnings.length > 0 || isDependentSetting(document.toJS());
}

function hasDependentSettings({ env }: DshSettings): boolean {
  const home = getDshHome(env);
  const profileDirectory = join(home, 'profiles', 'acp');
  const manifest = readJsonFile<{ dsh?: { profile?: { bundles?: string[] } } }>(
    join(profileDirectory, 'package.json'),
  );
  if (manifest?.dsh?.profile?.bundles?.some((bundle) => !STANDARD_BUNDLES.has(bundle))) return true;
  const paths = [home, profileDirectory].map((directory) => join(directory, 'cordis.patch.yml'));
  return [...paths, join(home, 'settings.yaml')].some(isDependentSettingsFile);
}

/** Returns the reason why a dsh for `launch` must start in `launch.cwd`, or `undefined` if any directory will do. */
export function findDirectoryDependency(launch: LaunchConfig): DirectoryDependency | undefined {
  const settings = resolveSettings(launch);
  try {
    if (!tryStat(settings.cwd)?.isDirectory()) return 'unreadable';
    if (hasDependentCommand(settings)) return 'command';
    if (hasDependentEnvironment(settings)) return 'environment';
    if (hasDependentSettings(settings)) return 'settings';
    return lstatSync(join(settings.cwd, '.env'), { throwIfNoEntry: false }) ? 'dotenv' : undefined;
  } catch {
    return 'unreadable';
  }
}
