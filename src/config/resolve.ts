/** Resolves the configuration of a directory. Precedence: flag, variable, project, file. */
import { lstatSync } from 'node:fs';
import type { LaunchOptions } from '../dsh/launch-config.js';
import { isPathInside } from '../os/sandbox-paths.js';
import { tryOrUndefined } from '../os/try.js';
import type { ConfigFile } from './document.js';
import { ConfigError, ValueError } from './error.js';
import { describeExposure, getConfigPath, resolveProject } from './paths.js';
import { CONFIG_KEYS, type ConfigKey, type ConfigLayer } from './schema.js';

/** The layers that apply to a directory, in ascending order of precedence. */
export type Config = readonly ConfigLayer[];

export const hasConfigFile = (env: NodeJS.ProcessEnv): boolean =>
  tryOrUndefined(() => lstatSync(getConfigPath(env))) !== undefined;

export const findLayer = (config: Config, key: ConfigKey): ConfigLayer | undefined =>
  config.findLast(({ values }) => values[key] !== undefined);

export function readVariableLayer(env: NodeJS.ProcessEnv): ConfigLayer {
  const entries = [...CONFIG_KEYS].flatMap(([key, { variable, parse }]) => {
    const text = variable && env[variable]?.trim();
    try {
      return text ? [[key, parse(text, env)]] : [];
    } catch (error) {
      if (!(error instanceof ValueError)) throw error;
      throw new ConfigError(`${variable} ${error.message.replace(/(?<!\?)$/, '.')}`);
    }
  });
  const getOrigin = (key = ''): string => CONFIG_KEYS.get(key)?.variable ?? key;
  return { scope: 'variable', values: Object.fromEntries(entries), getOrigin };
}

/** A project's overrides also apply to its subdirectories, and the innermost project takes precedence. */
export function selectFileLayers(
  { globalLayer, projects }: ConfigFile,
  cwd: string,
  env: NodeJS.ProcessEnv,
): ConfigLayer[] {
  const project = resolveProject(cwd, env);
  const matchingProjects = projects
    .filter(({ directory }) => isPathInside(directory, project))
    .sort((left, right) => left.directory.length - right.directory.length);
  return [globalLayer, ...matchingProjects.map(({ layer }) => layer)];
}

async function readLayers(cwd: string, env: NodeJS.ProcessEnv, usesFile: boolean): Promise<Config> {
  const variableLayer = readVariableLayer(env);
  if (!usesFile) return [variableLayer];
  const { formatProblem, readConfigFile } = await import('./document.js');
  const file = readConfigFile(env);
  if (file.problems.length > 0) throw new ConfigError(file.problems.map(formatProblem).join('\n'));
  return [...selectFileLayers(file, cwd, env), variableLayer];
}

/** Loads the configuration of a session in `cwd`. The file is skipped if that session's sandbox could write it. */
export function loadConfig(
  cwd: string,
  env: NodeJS.ProcessEnv,
  warn: (message: string) => void,
): Promise<Config> {
  const hasFile = hasConfigFile(env);
  const exposure = hasFile && describeExposure(cwd, env);
  if (exposure) warn(`${getConfigPath(env)} is not loaded: ${exposure}`);
  return readLayers(cwd, env, hasFile && !exposure);
}

/** Fills in `dsh` and `claw` where `options` has none. */
export function applyLaunchConfig<Options extends LaunchOptions>(options: Options, config: Config): Options {
  const hasCommandVariable = (options.env ?? process.env).HN_ACP_COMMAND_DEEPSEEK?.trim();
  return {
    ...options,
    dsh: options.dsh ?? (hasCommandVariable ? undefined : findLayer(config, 'dsh')?.values.dsh),
    claw: options.claw ?? findLayer(config, 'claw')?.values.claw,
  };
}

/** Like `applyLaunchConfig`, for a dsh that is started before any workspace is known. */
export async function resolveLaunchOptions<Options extends LaunchOptions>(
  options: Options,
): Promise<Options> {
  const { cwd = '.', env = process.env } = options;
  const usesFile = hasConfigFile(env) && !describeExposure(undefined, env);
  return applyLaunchConfig(options, await readLayers(cwd, env, usesFile));
}
