import { resolveLaunchOptions } from '../../config/resolve.js';
import {
  connectOrStartDaemon,
  describeDaemonMismatch,
  listDaemons,
  mapDaemons,
  sendDaemonRequest,
} from '../../daemon/connect.js';
import { type DaemonSocket, listDiscoveryFiles } from '../../daemon/dial.js';
import { isOwnBuild } from '../../daemon/discovery-file.js';
import { type DaemonStatus, STOP_METHOD, type StopResult, WARM_METHOD } from '../../daemon/protocol.js';
import { createLaunchConfig, type LaunchOptions } from '../../dsh/launch-config.js';
import { EXIT, getErrorMessage } from '../exit.js';
import { printWarning, writeAndFlush } from '../process.js';
import { quotePrompt } from '../sessions/interruption.js';
import { toJsonLine, toSingleLine } from '../terminal/text.js';

const NOT_RUNNING_EXIT_CODE = 3;
const NOT_RUNNING = 'The daemon is not running.';

interface ActionResult {
  exitCode?: number;
  text: string;
  json: object;
}

function describeStop(daemons: (StopResult & { pid: number })[]): ActionResult {
  const pid = daemons[0]?.pid;
  const cancelled = daemons.flatMap((daemon) => daemon.cancelled ?? []);
  const cancelledLines = cancelled.flatMap(({ sessionId, title, cwd, busy, skippedPrompts = [] }) => {
    const name = toSingleLine(`${sessionId} (${title ?? cwd})`);
    return [
      busy
        ? `Cancelled the turn of ${name}. dsh has saved its partial output.`
        : `Ended the background job of ${name}.`,
      ...skippedPrompts.map((text) => `  Never ran: ${quotePrompt(text)}`),
    ];
  });
  const stopLines = daemons.map((daemon) => `The daemon (pid ${daemon.pid}) has stopped.`);
  const text = [...cancelledLines, ...stopLines].join('\n') || NOT_RUNNING;
  return { text, json: { running: false, pid, cancelled: pid && cancelled } };
}

async function startDaemon(options: LaunchOptions): Promise<ActionResult> {
  const launch = createLaunchConfig(await resolveLaunchOptions(options));
  const daemon = await connectOrStartDaemon(launch);
  const incompatibility = describeDaemonMismatch(daemon);
  if (incompatibility) throw new Error(incompatibility);
  const { cause } = await sendDaemonRequest<{ cause?: string }>(daemon, WARM_METHOD, { launch });
  if (cause) printWarning(`no spare dsh is ready: ${cause}`);
  return {
    text: `The daemon is running (pid ${daemon.pid})${cause ? '' : ', with a spare dsh'}.`,
    json: { running: true, pid: daemon.pid, spare: !cause },
  };
}

async function stopDaemon(daemon: DaemonSocket): Promise<StopResult & { pid: number }> {
  const response = await sendDaemonRequest<StopResult>(daemon, STOP_METHOD).catch(
    async (error): Promise<undefined> => {
      // A concurrent `stop` may already have stopped this daemon.
      if (listDiscoveryFiles(process.env).some(({ pid }) => pid === daemon.pid)) throw error;
    },
  );
  return { ...response, pid: daemon.pid };
}

/** Stops the daemon of every build. */
async function stopAllDaemons(): Promise<ActionResult> {
  const errors: unknown[] = [];
  const results = await mapDaemons(process.env, stopDaemon, (error) => errors.push(error));
  if (results.length === 0 && errors.length > 0) throw errors[0];
  for (const error of errors) printWarning(getErrorMessage(error));
  return { ...describeStop(results), exitCode: errors.length > 0 ? EXIT.failed : EXIT.ok };
}

function formatStatus({ pid, version, build, uptime, spares, sessions }: DaemonStatus): string {
  const rows = sessions.map(({ sessionId, state: status, detached, clients, source, cause, cwd }) => {
    const state = `${status}${detached ? ', detached' : ''}, clients: ${clients}`;
    return `  ${toSingleLine(sessionId)}  ${toSingleLine(JSON.stringify(cwd))}  ${state}, source: ${source}${cause ? ` (${toSingleLine(cause)})` : ''}`;
  });
  const name = isOwnBuild({ build }) ? 'The daemon' : 'A daemon of another build';
  const heading = `${name} is running (pid ${pid}, version ${version}, up ${uptime} s).`;
  return [heading, `Spares: ${spares}`, `Sessions: ${sessions.length}`, ...rows].join('\n');
}

async function getStatus(): Promise<ActionResult> {
  const daemons = await listDaemons(process.env);
  const [first, ...others] = daemons;
  if (!first) return { exitCode: NOT_RUNNING_EXIT_CODE, text: NOT_RUNNING, json: { running: false } };
  return { text: daemons.map(formatStatus).join('\n\n'), json: { running: true, ...first, others } };
}

async function runInForeground(options: LaunchOptions): Promise<ActionResult> {
  await (await import('./daemon-run.js')).runDaemon(await resolveLaunchOptions(options));
  return describeStop([{ pid: process.pid }]);
}

/** `hnx-tap daemon <action>`. Resolves with the exit code. */
export async function runDaemonCommand(
  action: 'start' | 'stop' | 'status' | 'run',
  options: LaunchOptions & { json?: boolean },
): Promise<number> {
  const actions = { start: startDaemon, stop: stopAllDaemons, status: getStatus, run: runInForeground };
  const { exitCode = EXIT.ok, text, json } = await actions[action](options);
  await writeAndFlush(process.stdout, options.json ? toJsonLine(json) : `${text}\n`);
  return exitCode;
}
