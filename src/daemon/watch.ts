/** The client side of the session feed. A watcher is no client of any session, and starts no daemon. */
import { watch } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { openRunDir } from '../os/run-dir.js';
import { readMessages, toLine } from '../transport/json-lines.js';
import { createClosedError, RpcPeer, toErrorBody } from '../transport/json-rpc.js';
import { type DaemonSocket, dialDaemon, listDiscoveryFiles } from './dial.js';
import { type DiscoveryFile, isOwnBuild } from './discovery-file.js';
import {
  type DaemonStatus,
  FEED_METHOD,
  type FeedUpdate,
  type SessionSummary,
  STATUS_METHOD,
  WATCH_METHOD,
} from './protocol.js';

const RECONNECT_DELAY_MS = 1000;
const STATUS_POLL_INTERVAL_MS = 1000;

export type WatchedSession = SessionSummary & { daemon: Pick<DaemonStatus, 'pid' | 'version' | 'build'> };

/** Calls `onChange` with all sessions of `daemon` after each change. Resolves when the connection has closed. */
async function readFeed(
  { socket, pid, version, build }: DaemonSocket,
  onChange: (sessions: WatchedSession[]) => void,
  signal: AbortSignal,
): Promise<void> {
  if (socket.closed) return;
  const daemon = { pid, version, build };
  const sessions = new Map<string, WatchedSession>();
  function applyUpdate({ changed, removedIds }: FeedUpdate): void {
    for (const id of removedIds) sessions.delete(id);
    for (const summary of changed) sessions.set(summary.sessionId, { ...summary, daemon });
    onChange([...sessions.values()]);
  }
  const peer = new RpcPeer((message) => socket.writable && socket.write(toLine(message)), {
    onRequest: () => undefined,
    onNotification: ({ method, params }) => method === FEED_METHOD && applyUpdate(params as FeedUpdate),
  });
  /** A daemon of version 0.2.1 or earlier has no feed. */
  async function pollStatus(): Promise<never> {
    for (; ; await sleep(STATUS_POLL_INTERVAL_MS, undefined, { signal })) {
      const status = await peer.request<DaemonStatus>(STATUS_METHOD);
      applyUpdate({ changed: status.sessions, removedIds: [...sessions.keys()] });
    }
  }
  const disconnect = (): void => void socket.destroy();
  const closed = new Promise((resolve) => socket.once('close', resolve));
  // A killed daemon can leave a truncated last line.
  readMessages(socket, { onMessage: (message) => peer.receive(message), onInvalid: () => {} });
  signal.addEventListener('abort', disconnect);
  if (signal.aborted) disconnect();
  peer.request(WATCH_METHOD).catch(pollStatus).catch(disconnect);
  await closed;
  signal.removeEventListener('abort', disconnect);
  peer.fail(toErrorBody(createClosedError()));
}

/** A session can be open in several daemons. Prefers the one where it is busy, then this build's. */
export function mergeInstances<T extends WatchedSession>(sessions: T[]): T[] {
  const getRank = ({ busy, daemon }: T): number => Number(busy) * 2 + Number(isOwnBuild(daemon));
  return Map.groupBy(sessions, ({ sessionId }) => sessionId)
    .values()
    .map((instances) => instances.reduce((best, next) => (getRank(next) > getRank(best) ? next : best)))
    .toArray();
}

/**
 * Calls `onChange` with the live sessions of all daemons: first when every running daemon has responded or
 * failed to, and then after each change. Follows the daemons that start later. Resolves when `signal` aborts.
 *
 * @param onChange `isComplete` is false while a running daemon has never responded, so `sessions` may lack its sessions.
 *   A daemon that becomes unreachable keeps its last reported sessions.
 * @param onError Receives the error of each failed attempt to connect to a running daemon. The attempt is repeated.
 */
export async function watchSessions(
  env: NodeJS.ProcessEnv,
  onChange: (sessions: WatchedSession[], isComplete: boolean) => void,
  signal: AbortSignal,
  onError: (error: unknown) => void = () => {},
): Promise<void> {
  if (signal.aborted) return;
  /** By the path of the discovery file. `undefined` until that daemon has responded. */
  const sessionsByDaemon = new Map<string, WatchedSession[] | undefined>();
  /** The paths of the daemons whose first connection attempt has no result yet. */
  const connectingPaths = new Set<string>();
  const finished = Promise.withResolvers<void>();
  const failureController = new AbortController();
  const stopSignal = AbortSignal.any([signal, failureController.signal]);
  let hasPublished = false;

  function publishSessions(): void {
    const lists = [...sessionsByDaemon.values()];
    if (stopSignal.aborted || (!hasPublished && connectingPaths.size > 0)) return;
    hasPublished = true;
    onChange(mergeInstances(lists.flatMap((sessions) => sessions ?? [])), !lists.includes(undefined));
  }

  async function followDaemon(discoveryFile: DiscoveryFile): Promise<void> {
    function setSessions(sessions: WatchedSession[]): void {
      sessionsByDaemon.set(discoveryFile.path, sessions);
      connectingPaths.delete(discoveryFile.path);
      publishSessions();
    }
    sessionsByDaemon.set(discoveryFile.path, undefined);
    connectingPaths.add(discoveryFile.path);
    for (; ; await sleep(RECONNECT_DELAY_MS, undefined, { signal: stopSignal })) {
      try {
        const daemon = await dialDaemon(discoveryFile, env);
        if (!daemon) break;
        await readFeed(daemon, setSessions, stopSignal);
      } catch (error) {
        onError(error);
      }
      // A failed or closed connection does not imply that the daemon has exited, so its entry is unchanged.
      if (connectingPaths.delete(discoveryFile.path)) publishSessions();
    }
    sessionsByDaemon.delete(discoveryFile.path);
    connectingPaths.delete(discoveryFile.path);
    publishSessions();
  }

  function discoverDaemons(): void {
    for (const discoveryFile of listDiscoveryFiles(env))
      if (discoveryFile.info && !sessionsByDaemon.has(discoveryFile.path))
        followDaemon(discoveryFile).catch(finished.reject);
  }

  const watcher = watch(openRunDir(env), (_event, name) => {
    if (name?.endsWith('.daemon') !== false) discoverDaemons();
  }).on('error', finished.reject);
  stopSignal.addEventListener('abort', () => finished.resolve());
  try {
    discoverDaemons();
    publishSessions();
    await finished.promise;
  } finally {
    watcher.close();
    failureController.abort();
  }
}
