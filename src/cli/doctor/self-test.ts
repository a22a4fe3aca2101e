/** `hnx-tap doctor --self-test`. No other command loads this module, or the scripted model. */
import { type LaunchOptions, resolveSettings } from '../../dsh/launch-config.js';
import { waitWithTimeout } from '../../os/async.js';
import { openRunDir } from '../../os/run-dir.js';
import { SELF_TEST_CHECKS } from '../../self-test/checks/index.js';
import { SelfTestEnvironment } from '../../self-test/environment.js';
import { getErrorMessage } from '../exit.js';
import { type CheckResult, createFailedResult, createOkResult, createSkippedResult } from './check-result.js';
import { checkVersion } from './checks.js';
import { checkConfig } from './config-check.js';

const CHECK_TIMEOUT_MS = 90_000;
const BOOT_REMEDY = 'Run `hnx-tap doctor` with the same options.';
const CHECK_REMEDY =
  'Do not rely on this feature. Remove any --patch, upgrade hnx-tap, or use another dsh version.';

async function runCheck(
  check: Promise<string>,
  defaultRemedy: string,
  stop: Promise<unknown>,
): Promise<CheckResult> {
  try {
    const detail = await waitWithTimeout(CHECK_TIMEOUT_MS, Promise.race([check, stop.then(() => undefined)]));
    return detail
      ? createOkResult(detail)
      : createFailedResult(`timed out after ${CHECK_TIMEOUT_MS / 1000} s`, defaultRemedy);
  } catch (error) {
    const [cause = '', remedy = defaultRemedy, ...stderrLines] = getErrorMessage(error).split('\n');
    return createFailedResult([cause, ...stderrLines].join('\n'), remedy);
  }
}

/** Yields each check's name and result. `stop` interrupts the running check; the caller then ends the iteration. */
export async function* runSelfTest(
  flags: LaunchOptions,
  stop: Promise<unknown>,
): AsyncIterable<[string, CheckResult]> {
  const { options, result: configResult } = await checkConfig(flags);
  if (configResult?.status === 'failed') yield ['config', configResult];
  await using environment = await SelfTestEnvironment.create(options);
  const { launch } = environment;
  const { result, version } = await checkVersion(resolveSettings(launch), openRunDir(launch.env), stop);
  environment.dshVersion = version;
  yield ['dsh', result];

  const bootDsh = async (): Promise<string> => {
    await environment.getSharedHost();
    return 'dsh runs with the tap in a temporary home, on a scripted model';
  };
  const boot =
    result.status === 'failed'
      ? createSkippedResult('requires dsh')
      : await runCheck(bootDsh(), BOOT_REMEDY, stop);
  yield ['boot', boot];

  for (const { name, minimumDshVersion, run } of SELF_TEST_CHECKS) {
    if (boot.status !== 'ok') yield [name, createSkippedResult('requires the boot check to pass')];
    else if (minimumDshVersion && !environment.isDshAtLeast(minimumDshVersion))
      yield [name, createSkippedResult(`requires dsh ${minimumDshVersion} or later`)];
    else yield [name, await runCheck(run(environment), CHECK_REMEDY, stop)];
  }
}
