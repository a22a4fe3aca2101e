/**
 * Reports which paths a session's running tools can write, and blocks each call until the host has taken a snapshot.
 */

import type { FileEdit } from '../../os/blob-id.js';
import { tryOrUndefined } from '../../os/try.js';
import type { ToolsReport } from '../../transport/records.js';
import { needsSnapshot } from '../../transport/tool-kinds.js';
import type { Agent, Context, Session } from '../dsh.js';
import { findEditedPaths, observeEdit } from '../files/file-edits.js';
import type { FileSemantics } from '../files/file-semantics.js';
import type { HostRequests } from '../stream/host-requests.js';
import { isSandboxed } from './tool-guard.js';

// The host's own timeout is shorter. This one applies if the host process is suspended.
const GATE_TIMEOUT_MS = 25_000;

interface RunningCall {
  name: string;
  args: unknown;
  /** The paths that the call can write: empty in a read-only sandbox, and undefined if it can write anywhere. */
  paths: string[] | undefined;
  finishEdit?(): FileEdit[];
}

/** Calls are tracked per tap, so a session and its subagents share one report. */
export function gateTools(
  ctx: Context,
  hostRequests: HostRequests,
  getTap: (session: Session) => object | undefined,
  fileSemantics: FileSemantics,
): void {
  const callsByTap = new WeakMap<object, Map<string, RunningCall>>();

  function getCalls(agent: Agent | undefined): Map<string, RunningCall> | undefined {
    const tap = agent && tryOrUndefined(() => getTap(agent.session));
    if (tap && !callsByTap.has(tap)) callsByTap.set(tap, new Map());
    return tap && callsByTap.get(tap);
  }

  function sendReport(
    calls: Map<string, RunningCall>,
    { session }: Agent,
    fields: Partial<ToolsReport>,
    signal?: AbortSignal,
  ): Promise<unknown> {
    const running = [...calls.values()];
    const report: ToolsReport = {
      running: running.length > 0,
      canWriteAnywhere: running.some(({ paths }) => !paths),
      editedPaths: running.flatMap(({ paths = [] }) => paths),
      ...fields,
    };
    return hostRequests.sendRequest(session, { kind: 'tools', ...report }, signal);
  }

  const isReadOnly = (agent: Agent, name: string): boolean =>
    tryOrUndefined(
      () =>
        isSandboxed(ctx, agent, name) &&
        ctx.get('sandboxPolicy')?.resolve({ session: agent.session }).mode === 'read-only',
    ) === true;

  async function startCall(
    calls: Map<string, RunningCall>,
    agent: Agent,
    key: string,
    call: RunningCall,
    signal?: AbortSignal,
  ): Promise<void> {
    calls.set(key, call);
    const timeout = AbortSignal.timeout(GATE_TIMEOUT_MS);
    await sendReport(calls, agent, {}, AbortSignal.any([timeout, ...(signal ? [signal] : [])]));
    if (timeout.aborted) void sendReport(calls, agent, { hasTimedOut: true });
    call.finishEdit = call.paths && observeEdit(call.paths);
  }

  function endCall(calls: Map<string, RunningCall>, agent: Agent, key: string): void {
    const call = calls.get(key);
    if (calls.delete(key)) void sendReport(calls, agent, { edits: call?.finishEdit?.() });
  }

  ctx.on(
    'tools/execute',
    async ({ agent, name, arguments: args, callId, signal }, next) => {
      const calls = getCalls(agent);
      if (!agent || !calls || !needsSnapshot(name)) return next();
      const key = `${agent.session.id} ${callId}`;
      // A call that runs concurrently with an approved one, as in `run_code`, may inherit its permission.
      const isConfined = calls.values().every(({ paths }) => paths) && isReadOnly(agent, name);
      const paths = isConfined ? [] : findEditedPaths(ctx, agent.session, name, args, fileSemantics);
      try {
        await startCall(calls, agent, key, { name, args, paths }, signal);
        return await next();
      } finally {
        endCall(calls, agent, key);
      }
    },
    // The wait must not count against the tool's timeout.
    { prepend: true },
  );
  // A call writes nothing while it waits for approval.
  ctx.on(
    'approval/request',
    async ({ agent, callId, signal }, next) => {
      const [calls, key] = [getCalls(agent), `${agent?.session.id} ${callId}`];
      const call = calls?.get(key);
      if (!calls || !call) return next();
      endCall(calls, agent, key);
      const outcome = await next();
      if (outcome === 'rejected' || outcome === 'cancelled') return outcome;
      const { name, args } = call;
      const paths = findEditedPaths(ctx, agent.session, name, args, fileSemantics);
      await startCall(calls, agent, key, { name, args, paths }, signal);
      return outcome;
    },
    { prepend: true },
  );
}
