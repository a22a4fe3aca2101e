/** Spawns dsh. This module has few imports, so that the rest of hnx-tap can load while dsh boots. */

import { join } from 'node:path';
import { type OwnedProcess, spawnOwnedProcess } from '../../os/owned-process.js';
import { assertBuildInstalled } from '../../os/package-dir.js';
import { assertWritable, getCompileCacheDirectory, openRunDir } from '../../os/run-dir.js';
import { getDshHome } from '../../session-log/locate.js';
import {
  type Endpoint,
  getTapVariables,
  openEndpoint,
  PER_SESSION_VARIABLE,
  TAP_VARIABLES,
} from '../../transport/endpoint.js';
import { type DshSettings, type LaunchConfig, resolveSettings } from '../launch-config.js';
import { protectLegacySettings } from './legacy-settings.js';
import { writeOverlay } from './overlay.js';

export interface InitialSpawn {
  process: OwnedProcess;
  runDir: string;
  /** True if dsh was baseEnv at least one `--patch` overlay. */
  hasOverlay: boolean;
  /** The endpoint that the plugin connects to, or the reason why there is no tap. */
  tap: Endpoint | Error;
}

/** The owner must pass this to a `DshProcess`, which is responsible for terminating the process. */
export interface PrespawnedDsh {
  settings: DshSettings;
  launchConfig: LaunchConfig;
  spawned: Promise<InitialSpawn>;
}

export function spawnDsh(
  { command, args, cwd, env: baseEnv }: DshSettings,
  runDir: string,
  overlays: string[] = [],
  tapEnv: NodeJS.ProcessEnv = {},
): OwnedProcess {
  const argv = [...command, ...overlays.flatMap((file) => ['--patch', file]), ...args];
  const env = { ...baseEnv };
  for (const variable of TAP_VARIABLES) delete env[variable];
  // The npm package defaults to this value, and the Python wheel's launcher exits if the variable is unset.
  if (!env.DSH_HOME?.trim()) env.DSH_HOME = getDshHome(env);
  const restoreLegacySettings = protectLegacySettings(
    getDshHome(env),
    join(runDir, '..', 'tap'),
    Object.keys(tapEnv).length > 0,
  );
  const dsh = spawnOwnedProcess({ argv, cwd, env: { ...env, ...tapEnv }, runDir });
  void dsh.exited.then(restoreLegacySettings);
  return dsh;
}

async function spawnWithOverlays(settings: DshSettings): Promise<InitialSpawn> {
  const { env } = settings;
  assertBuildInstalled();
  const runDir = assertWritable(openRunDir(env));
  const overlays = settings.claw ? [writeOverlay('claw', env)] : [];
  let tap: InitialSpawn['tap'];
  let tapEnv: NodeJS.ProcessEnv | undefined;
  try {
    if (!settings.tap) throw new Error('HN_DISABLE_DSH_TAP=1 disables the tap');
    const overlay = writeOverlay('plugin', env);
    tap = await openEndpoint(runDir);
    overlays.unshift(overlay);
    // The compile cache is enabled only with the plugin, which hides the variable from the model's commands.
    tapEnv = {
      ...getTapVariables(tap),
      [PER_SESSION_VARIABLE]: '1',
      NODE_COMPILE_CACHE: env.NODE_COMPILE_CACHE ?? getCompileCacheDirectory(runDir),
    };
  } catch (error) {
    tap = error as Error;
  }
  return {
    process: spawnDsh(settings, runDir, overlays, tapEnv),
    runDir,
    hasOverlay: overlays.length > 0,
    tap,
  };
}

/** Throws only for an invalid setting. Any later failure rejects `spawned`, and so fails the client's requests. */
export function prespawnDsh(launchConfig: LaunchConfig): PrespawnedDsh {
  const settings = resolveSettings(launchConfig);
  return { settings, launchConfig, spawned: spawnWithOverlays(settings) };
}
