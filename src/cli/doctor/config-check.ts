import { ConfigError } from '../../config/error.js';
import { describeExposure, getConfigPath } from '../../config/paths.js';
import { hasConfigFile, resolveLaunchOptions } from '../../config/resolve.js';
import type { LaunchOptions } from '../../dsh/launch-config.js';
import { tryStat } from '../../os/files.js';
import { type CheckResult, createFailedResult, createOkResult, createWarningResult } from './check-result.js';

function checkConfigFile(env: NodeJS.ProcessEnv): CheckResult {
  const path = getConfigPath(env);
  const exposure = describeExposure(process.cwd(), env);
  if (exposure) return createWarningResult(`sessions in this directory do not load ${path}`, exposure);
  const mode = (tryStat(path)?.mode ?? 0) & 0o777;
  return process.getuid && mode & 0o077
    ? createWarningResult(
        `${path} has mode ${mode.toString(8)}, and may contain secrets`,
        'Run `chmod 600` on it.',
      )
    : createOkResult(path);
}

/** Resolves with the options for the other checks, and with a result if a configuration exists. */
export async function checkConfig(
  flags: LaunchOptions,
): Promise<{ options: LaunchOptions; result?: CheckResult }> {
  try {
    const options = await resolveLaunchOptions(flags);
    return { options, result: hasConfigFile(process.env) ? checkConfigFile(process.env) : undefined };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const remedy = 'Correct it with `hnx-tap config` or a text editor. The other checks run without it.';
    return { options: flags, result: createFailedResult(error.message, remedy) };
  }
}
