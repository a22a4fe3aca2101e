/** The checks of `hnx-tap doctor`. They send no prompt and open no session. */
import { text } from 'node:stream/consumers';
import {
  describeDaemonMismatch,
  listDaemons,
  SILENT_LISTENER,
  sendDaemonRequest,
} from '../../daemon/connect.js';
import { connectToDaemon, listDiscoveryFiles } from '../../daemon/dial.js';
import { isOwnBuild } from '../../daemon/discovery-file.js';
import { type DaemonStatus, STATUS_METHOD } from '../../daemon/protocol.js';
import { createExitFailure, getFailureCause } from '../../dsh/failures.js';
import {
  createLaunchConfig,
  type DshSettings,
  type LaunchOptions,
  resolveSettings,
} from '../../dsh/launch-config.js';
import { getAuthStatus } from '../../dsh/process/api-keys.js';
import { DshProcess } from '../../dsh/process/dsh-process.js';
import { prespawnDsh, spawnDsh } from '../../dsh/process/prespawn.js';
import { isNewerThanTested, TESTED_DSH_VERSIONS } from '../../dsh/tested-versions.js';
import { Trace } from '../../dsh/trace.js';
import { waitWithTimeout } from '../../os/async.js';
import { findLeaks } from '../../os/leaks.js';
import { assertWritable, openRunDir } from '../../os/run-dir.js';
import type { AuthStatus } from '../../session/api.js';
import type { RpcErrorBody } from '../../transport/json-rpc.js';
import { getErrorMessage } from '../exit.js';
import { formatCount } from '../terminal/text.js';
import {
  type CheckResult,
  createFailedResult,
  createOkResult,
  createSkippedResult,
  createWarningResult,
} from './check-result.js';
import { checkConfig } from './config-check.js';

const VERSION_TIMEOUT_MS = 15_000;
const BOOT_TIMEOUT_MS = 60_000;
const EXIT_TIMEOUT_MS = 3000;
const MANUAL_RUN_REMEDY =
  'Run `dsh --profile acp` manually to see the error. dsh from npm needs Node 22.19 or later.';

async function checkLeaks(runDir: string): Promise<CheckResult> {
  const { length } = await findLeaks(runDir);
  if (length === 0) return createOkResult('no leaks found');
  return createWarningResult(
    `found ${formatCount(length, 'leak')} from a killed hnx-tap process`,
    'Run `hnx-tap leaks --fix`.',
  );
}

/** The lines of `error.message` are the cause, the remedy, and then the tail of dsh's stderr. */
function toFailedResult(error: RpcErrorBody): CheckResult {
  const [summaryLine = '', remedy = MANUAL_RUN_REMEDY, ...stderrLines] = getErrorMessage(error.message).split(
    '\n',
  );
  return createFailedResult(
    [summaryLine, ...stderrLines].join('\n'),
    getFailureCause(error) === 'dsh-exited' ? MANUAL_RUN_REMEDY : remedy,
  );
}

/** Runs `dsh --version`. `version` is undefined if the output contains no version. */
export async function checkVersion(
  settings: DshSettings,
  runDir: string,
  stop: Promise<unknown>,
): Promise<{ result: CheckResult; version?: string }> {
  const { command } = settings;
  const profileIndex = command.findIndex((argument) => /^--profile(=|$)/.test(argument));
  const program = profileIndex > 0 ? command.slice(0, profileIndex) : command;
  const dsh = spawnDsh({ ...settings, command: program, args: ['--version'] }, runDir);
  const versionOutput = text(dsh.stdout).catch(() => '');
  dsh.stderr.resume();
  dsh.stdin.end();
  await waitWithTimeout(VERSION_TIMEOUT_MS, Promise.race([dsh.exited, stop]));
  await dsh.terminate();
  const exit = await dsh.exited;
  if (exit.error) return { result: toFailedResult(createExitFailure(exit, settings, '')) };
  const [version] = /\b\d{1,9}\.\d+\.\d\S*/.exec(exit.code === 0 ? await versionOutput : '') ?? [];
  if (version) return { result: createOkResult(`${version} (${program.join(' ')})`), version };
  const detail = `\`${program.join(' ')} --version\` printed no version`;
  return { result: createWarningResult(detail, 'Check that this command is dsh.') };
}

const createUntestedWarning = ({ detail }: CheckResult): CheckResult =>
  createWarningResult(
    `${detail} is newer than the tested versions: ${TESTED_DSH_VERSIONS.join(', ')}`,
    'Run `hnx-tap doctor --self-test` to check approvals, plan mode and the other guarantees on it. It needs no API key.',
  );

function checkApiKey({ state, keys }: AuthStatus): CheckResult {
  const defaultKey = keys.find(({ isDefault }) => isDefault);
  if (state === 'not_required') return createOkResult("dsh's default provider requires no API key");
  if (!defaultKey) return createSkippedResult('dsh does not report which key its default provider uses');
  if (defaultKey.place) return createOkResult(`${defaultKey.name} is set in ${defaultKey.place}`);
  const missingKeyDetail = `dsh finds no ${defaultKey.name} for ${defaultKey.provider}`;
  const remedy = `Run \`hnx-tap login\`, or export ${defaultKey.name}.`;
  const otherKey = keys.find(({ place }) => place);
  return otherKey
    ? createWarningResult(`${missingKeyDetail}, only a key for ${otherKey.provider}`, remedy)
    : createFailedResult(missingKeyDetail, remedy);
}

/** Boots dsh with the tap, as a session would. */
async function checkBoot(
  options: LaunchOptions,
  settings: DshSettings,
  stop: Promise<unknown>,
): Promise<{ profile: CheckResult; tap: CheckResult; key?: CheckResult }> {
  const startedAt = performance.now();
  let failure: RpcErrorBody | undefined;
  let isTapReady: boolean | undefined;
  const warnings: string[] = [];
  const trace = options.trace ? Trace.create(options.trace) : undefined;
  const dsh = new DshProcess(prespawnDsh(createLaunchConfig(options)));
  dsh.addSubscriber({
    ...SILENT_LISTENER,
    trace,
    warn: (message) => warnings.push(message),
    isSubscribedTo: () => false,
  });
  const exited = dsh.exited.then((error) => (failure = error));
  const warmedUp = dsh.warmUp().then(
    (program) => (isTapReady = Boolean(program)),
    () => exited,
  );
  await waitWithTimeout(BOOT_TIMEOUT_MS, Promise.race([stop, warmedUp]));
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  const tap = dsh.controlSocket.state;
  // A dsh whose boot fails answers `initialize` and unloads the tap before it exits.
  if (settings.tap && tap.kind === 'ended')
    await waitWithTimeout(EXIT_TIMEOUT_MS, Promise.race([stop, exited]));
  const bootFailure = failure
    ? toFailedResult(failure)
    : isTapReady === undefined &&
      createFailedResult(`dsh did not respond within ${seconds} s`, MANUAL_RUN_REMEDY);
  const key = isTapReady ? checkApiKey(await getAuthStatus(dsh)) : undefined;
  await dsh.terminate();
  if (bootFailure) return { profile: bootFailure, tap: createSkippedResult('dsh does not boot') };
  const profile = createOkResult('dsh boots and responds over ACP');
  if (isTapReady && warnings.length > 0)
    return { profile, key, tap: createWarningResult(warnings.join(' '), MANUAL_RUN_REMEDY) };
  if (isTapReady) return { profile, key, tap: createOkResult(`connected, ready ${seconds} s after spawn`) };
  const cause = tap.kind === 'up' ? 'the tap is connected, but dsh did not finish its boot' : tap.cause;
  if (!settings.tap)
    return { profile, tap: createWarningResult(cause, 'Unset it to stream token by token.') };
  const remedy =
    tap.kind === 'absent'
      ? 'If a wrapper starts dsh, make the wrapper forward --patch and the environment. On a slow machine, increase HN_TAP_HELLO_GRACE_MS.'
      : 'Upgrade hnx-tap, and dsh with `npm install -g @deepseek-ai/dsh`. If that does not help, report it with the trace from `hnx-tap doctor --trace <file>`.';
  return { profile, tap: createFailedResult(cause, remedy) };
}

/** Checks the daemon, and reports each session that uses a fallback text source. */
async function* checkDaemon(): AsyncIterable<[string, CheckResult]> {
  try {
    const daemon = await connectToDaemon(process.env);
    if (!daemon) return yield ['daemon', createOkResult('not running; `acp` and `chat` start it on demand')];
    const { pid, spares, sessions } = await sendDaemonRequest<DaemonStatus>(daemon, STATUS_METHOD);
    const incompatibility = describeDaemonMismatch(daemon);
    const summary = `pid ${pid}, ${formatCount(spares, 'spare')}, ${formatCount(sessions.length, 'live session')}`;
    yield [
      'daemon',
      incompatibility
        ? createWarningResult(`${summary}, but this hnx-tap does not use it`, incompatibility)
        : createOkResult(summary),
    ];
    for (const { sessionId, source, cause } of sessions.filter((session) => session.source !== 'tap')) {
      const remedy = 'Once the tap check passes, close that session and resume it in a new dsh.';
      yield [
        'session',
        createWarningResult(`${sessionId} uses the fallback source "${source}": ${cause}`, remedy),
      ];
    }
  } catch (error) {
    const remedy =
      'Until the daemon responds or is terminated, each client waits for a timeout and then starts its own dsh.';
    yield ['daemon', createFailedResult(getErrorMessage(error), remedy)];
  }
}

async function* checkOtherDaemons(): AsyncIterable<[string, CheckResult]> {
  // `checkDaemon` reports an unresponsive daemon of this build.
  if (!listDiscoveryFiles(process.env).some(({ info }) => info && !isOwnBuild(info))) return;
  const errors: unknown[] = [];
  for (const { pid, version, build, sessions } of await listDaemons(process.env, (error) =>
    errors.push(error),
  )) {
    if (isOwnBuild({ build })) continue;
    const detail = `pid ${pid}, version ${version}, ${formatCount(sessions.length, 'live session')}`;
    const remedy = 'Finish its sessions with that version, and run `hnx-tap daemon stop`.';
    yield [
      'other daemon',
      build
        ? createOkResult(`${detail}; it runs from its own copy of its build`)
        : createWarningResult(`${detail}; this hnx-tap cannot join them`, remedy),
    ];
  }
  for (const error of errors)
    yield [
      'other daemon',
      createWarningResult(
        getErrorMessage(error),
        'Its sessions cannot be listed or joined until it responds.',
      ),
    ];
}

/** Yields each check's name and result in output order. `stop` interrupts the slow checks. */
export async function* runChecks(
  flags: LaunchOptions,
  stop: Promise<unknown>,
): AsyncIterable<[string, CheckResult]> {
  const { options, result: configResult } = await checkConfig(flags);
  const settings = resolveSettings(options);
  // The executable has already rejected an unsupported Node version.
  yield ['node', createOkResult(process.version)];
  if (configResult) yield ['config', configResult];
  let runDir: string;
  try {
    runDir = assertWritable(openRunDir());
  } catch (error) {
    yield [
      'run folder',
      createFailedResult(getErrorMessage(error), 'hnx-tap requires a directory that only you can write to.'),
    ];
    for (const name of ['leaks', 'dsh', 'acp profile', 'tap', 'api key', 'daemon'])
      yield [name, createSkippedResult('requires the run directory')];
    return;
  }
  yield ['run folder', createOkResult(runDir)];
  // Check before starting dsh, which removes some stale files.
  yield ['leaks', await checkLeaks(runDir)];
  const { result, version } = await checkVersion(settings, runDir, stop);
  yield ['dsh', version && isNewerThanTested(version) ? createUntestedWarning(result) : result];
  const dshMissing = createSkippedResult('requires dsh');
  const boot =
    result.status === 'failed'
      ? { profile: dshMissing, tap: dshMissing, key: dshMissing }
      : await checkBoot(options, settings, stop);
  yield ['acp profile', boot.profile];
  yield ['tap', boot.tap];
  yield ['api key', boot.key ?? createSkippedResult('requires the tap')];
  yield* checkDaemon();
  yield* checkOtherDaemons();
}
