/**
 * Creates a client's `Host`: a proxy for the daemon's, or an in-process one with a private dsh. If no daemon runs, the
 * check costs one listing of the run directory.
 */
import { createLaunchConfig, type LaunchConfig, type LaunchOptions } from '../dsh/launch-config.js';
import { canShareTrace, Trace } from '../dsh/trace.js';
import type { Host, HostListener } from '../session/api.js';
import { createMethodNotFoundError, getErrorMessage, type JsonObject } from '../transport/json-rpc.js';
import { connectToDaemon, type DaemonSocket, dialDaemon, listDiscoveryFiles } from './dial.js';
import { describeInheritedState, isOwnBuild } from './discovery-file.js';
import { type DaemonStatus, type HelloParams, STATUS_METHOD } from './protocol.js';

/** Takes the listener in a second step, so that the caller can load its own modules while dsh boots. */
export type HostFactory = ((listener: HostListener) => Host) & { trace?: Trace };

export interface SharingOptions {
  /** `use` connects to a running daemon, `start` also starts one, and `require` also fails if none is available. */
  daemon: 'never' | 'use' | 'start' | 'require';
  /** See `HelloParams.mayReturn`. */
  canReconnect?: boolean;
}

/** For a caller that ignores host-level notifications. */
export const SILENT_LISTENER: HostListener = {
  warn: () => {},
  onStderr: () => {},
  onFailure: () => {},
  onUnknownRequest: (method) => Promise.reject(createMethodNotFoundError(method)),
  onUnknownNotification: () => {},
};

/** Returns an error message if a dsh spawned by the daemon would inherit different state than one spawned here. */
export function describeDaemonMismatch({ pid, inherits }: DaemonSocket): string | undefined {
  if (inherits === describeInheritedState()) return undefined;
  return `the daemon (pid ${pid}) has a different umask, group list or pid namespace than this process. Stop it with \`hnx-tap daemon stop\`, and start it again from here.`;
}

/** A newly started daemon immediately boots a dsh for `launch`. */
export async function connectOrStartDaemon(launch: LaunchConfig): Promise<DaemonSocket> {
  return (await connectToDaemon(launch.env)) ?? (await import('./start.js')).startDaemon(launch);
}

async function createDaemonHostFactory(daemon: DaemonSocket, hello: HelloParams): Promise<HostFactory> {
  const problem = hello.launch && describeDaemonMismatch(daemon);
  if (problem) {
    daemon.socket.destroy();
    throw new Error(problem);
  }
  const { DaemonClient } = await import('./client.js');
  return (listener) => new DaemonClient(daemon, hello, listener).host;
}

async function connectSharedHost(
  launch: LaunchConfig,
  { daemon: policy, canReconnect }: SharingOptions,
  trace?: Trace,
): Promise<HostFactory | undefined> {
  if (trace && !canShareTrace(trace.file.path)) {
    if (policy === 'use') return undefined;
    throw new Error(`the daemon cannot write a trace to ${trace.file.path}: not a regular file.`);
  }
  const daemon = await (policy === 'use' ? connectToDaemon(launch.env) : connectOrStartDaemon(launch));
  return daemon && createDaemonHostFactory(daemon, { launch, mayReturn: canReconnect, trace: trace?.file });
}

/** If the daemon is unusable, falls back to a private dsh and reports the reason through `listener.warn`. */
export async function connectHost(options: LaunchOptions, sharing: SharingOptions): Promise<HostFactory> {
  const launch = createLaunchConfig(options);
  const trace = options.trace ? Trace.create(options.trace) : undefined;
  let problem: string | undefined;
  try {
    const createHost =
      sharing.daemon === 'never' ? undefined : await connectSharedHost(launch, sharing, trace);
    if (createHost) return Object.assign(createHost, { trace });
  } catch (error) {
    if (sharing.daemon === 'require') throw error;
    problem = getErrorMessage(error);
  }
  const prespawnedDsh = (await import('../dsh/process/prespawn.js')).prespawnDsh(launch);
  // The host reports a spawn failure.
  await prespawnedDsh.spawned.catch(() => {});
  const { PrivateHost } = await import('../session/host/local-host.js');
  const isInDaemon = (id: string): Promise<boolean> => isInOtherDaemon(id, launch.env);
  const createHost = (listener: HostListener): Host => {
    if (problem) listener.warn(`running without the daemon: ${problem}`);
    return new PrivateHost(prespawnedDsh, listener, { trace, isInDaemon });
  };
  return Object.assign(createHost, { trace });
}

/** Connects a host that can only attach, and so boots no dsh. Resolves with `undefined` if no daemon runs. */
export async function connectAttachOnlyHost(
  env: NodeJS.ProcessEnv = process.env,
): Promise<HostFactory | undefined> {
  const daemon = await connectToDaemon(env);
  return daemon && createDaemonHostFactory(daemon, {});
}

/** Sends one control request, and closes the connection. */
export async function sendDaemonRequest<Result>(
  daemon: DaemonSocket,
  method: string,
  params?: JsonObject,
): Promise<Result> {
  const client = new (await import('./client.js')).DaemonClient(daemon, undefined, SILENT_LISTENER);
  return client.sendControlRequest<Result>(method, params).finally(() => client.close());
}

/**
 * Runs `action` on each running daemon except this process. The result for this build comes first. The error of an
 * unreachable daemon is passed to `onError`; without `onError`, the first error is thrown.
 */
export async function mapDaemons<Result>(
  env: NodeJS.ProcessEnv,
  action: (daemon: DaemonSocket) => Promise<Result>,
  onError?: (error: unknown) => void,
): Promise<Result[]> {
  const discoveryFiles = listDiscoveryFiles(env)
    .filter(({ pid }) => pid !== process.pid)
    .sort((a, b) => Number(isOwnBuild(b.info ?? {})) - Number(isOwnBuild(a.info ?? {})));
  const results = await Promise.allSettled(
    discoveryFiles.map(async (discoveryFile) => {
      const daemon = await dialDaemon(discoveryFile, env);
      return daemon ? [await action(daemon)] : [];
    }),
  );
  return results.flatMap((result) => {
    if (result.status === 'fulfilled') return result.value;
    if (!onError) throw result.reason;
    onError(result.reason);
    return [];
  });
}

export const listDaemons = (
  env: NodeJS.ProcessEnv,
  onError?: (error: unknown) => void,
): Promise<DaemonStatus[]> =>
  mapDaemons(env, (daemon) => sendDaemonRequest<DaemonStatus>(daemon, STATUS_METHOD), onError);

/** True if a daemon other than this process holds the session. */
export const isInOtherDaemon = async (id: string, env: NodeJS.ProcessEnv): Promise<boolean> =>
  (await listDaemons(env)).some(({ sessions }) => sessions.some(({ sessionId }) => sessionId === id));

/** Returns the status of this build's daemon. Throws if it is running but unreachable. */
export async function getDaemonStatus(
  env: NodeJS.ProcessEnv = process.env,
): Promise<DaemonStatus | undefined> {
  const daemon = await connectToDaemon(env);
  return daemon && sendDaemonRequest<DaemonStatus>(daemon, STATUS_METHOD);
}
