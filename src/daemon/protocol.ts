/**
 * The daemon's protocol: JSON-RPC, one message per line. A client lists and stops daemons of other versions, so
 * `DaemonStatus`, `StopResult` and `FeedUpdate` must keep their keys.
 */

import manifest from '../../package.json' with { type: 'json' };
import type { LaunchConfig } from '../dsh/launch-config.js';
import type { TraceFile } from '../dsh/trace.js';
import type { SessionEvent, SourceKind } from '../mapper/events.js';
import type { SessionSnapshot, SessionState, Status, UserRequest } from '../session/api.js';
import type { SessionActivity } from '../session/state/activity-tracker.js';
import type { RpcErrorBody, RpcMessage } from '../transport/json-rpc.js';

export const VERSION: string = manifest.version;

/** Control requests, which require no `Host`. */
export const STATUS_METHOD = '_hnx/status';
export const WARM_METHOD = '_hnx/warm';
export const STOP_METHOD = '_hnx/stop';
/** Subscribes the connection to `FEED_METHOD` notifications. The first one has all sessions. */
export const WATCH_METHOD = '_hnx/watch';

export const FEED_METHOD = '_hnx/feed';

export interface FeedUpdate {
  changed: SessionSummary[];
  removedIds: string[];
}

/** The notification with which a client requests a `Host`. */
export const HELLO_METHOD = '_hnx/hello';

export interface HelloParams {
  /** Omitted by a client that only attaches. */
  launch?: LaunchConfig;
  /** True if the client may reconnect, so that its sessions get a grace period after a disconnect. */
  mayReturn?: boolean;
  trace?: TraceFile;
}

/** A call of one of the `Host`'s methods or, with `sessionId`, of a session's actions. */
export const CALL_METHOD = '_hnx/call';

export interface CallParams {
  sessionId?: string;
  method: string;
  args: unknown[];
}

/** A notification from the daemon. `opened` follows a session's history, and precedes the response that it belongs to. */
export const UPDATE_METHOD = '_hnx/update';

export type UpdateParams =
  | { kind: 'history' | 'event'; sessionId: string; event: SessionEvent }
  | { kind: 'opened'; sessionId: string; snapshot: SessionSnapshot; actions: string[] }
  | { kind: 'changed'; sessionId: string; changes: Partial<SessionState> }
  | { kind: 'warn' | 'stderr'; text: string }
  | { kind: 'failed'; error: RpcErrorBody }
  | { kind: 'unknown'; message: RpcMessage };

/** A request from the daemon: a session's `UserRequest`, or a request from dsh with an unknown method. */
export const ASK_METHOD = '_hnx/ask';

export type AskParams =
  { sessionId: string; ask: UserRequest; isOwn: boolean } | { method: string; params: unknown };

export interface DaemonSession {
  sessionId: string;
  cwd: string;
  title?: string;
  state: Status;
  busy: boolean;
  source: SourceKind;
  cause?: string;
  /** The number of subscribed clients. */
  clients: number;
  detached: boolean;
  /** The pid of the session's dsh. Omitted while the session is unloaded. */
  pid?: number;
  /** In the state `waiting`: an excerpt of the oldest open request. */
  waitingFor?: string;
}

/** A daemon of version 0.2.1 or earlier reports no activity. */
export interface SessionSummary extends DaemonSession, Partial<SessionActivity> {}

export interface DaemonStatus {
  pid: number;
  version: string;
  /** See `DaemonInfo.build`. */
  build?: string;
  /** In whole seconds. */
  uptime: number;
  /** The number of booted dsh processes without a session. */
  spares: number;
  sessions: DaemonSession[];
}

export interface StopResult {
  /** The sessions whose turn or background job was cancelled, each with the prompts that never ran. */
  cancelled?: (DaemonSession & { skippedPrompts?: string[] })[];
}
