/**
 * Every operation whose API differs between dsh versions. Each one detects the API, and never reads a version number.
 */

import { readdir, rm } from 'node:fs/promises';
import { dirname, join, sep } from 'node:path';
import { tryOrUndefined } from '../os/try.js';
import type { LogEvent, LogHeader, StoreFeatures } from '../transport/records.js';
import type { Agent, AgentHandle, ApprovalRequest, Context, QuestionRequest, Session, Tool } from './dsh.js';
import type { FileSemantics, PatchLibrary } from './files/file-semantics.js';
import { requireService } from './lookup.js';

const LOCK_FILE = 'session.lock';

/** Resolves when dsh has loaded all plugins. rc.8 has no `appReady` service. */
export async function waitForPlugins(ctx: Context): Promise<void> {
  const app = ctx.get('appReady');
  await (app ? new Promise<void>((resolve) => app.onReady(resolve)) : ctx.get('loader')?.await());
}

/** Probes how this dsh resolves paths, and imports its patch library if it has one. */
export async function detectFileSemantics(ctx: Context): Promise<FileSemantics> {
  const getDisplayPath = async (path: string): Promise<string | undefined> =>
    (await ctx.get('fs')?.resolve(path, { cwd: sep }))?.displayPath;
  const importPatchLibrary = async (): Promise<PatchLibrary | undefined> =>
    ctx.get('loader')?.import('@deepseek-ai/dsh-fs-patch');
  const [homePath, parentPath, patchLibrary] = await Promise.all([
    getDisplayPath('~').catch(() => undefined),
    getDisplayPath('..').catch(() => undefined),
    importPatchLibrary().catch(() => undefined),
  ]);
  return {
    expandsHome: homePath ? !homePath.endsWith('~') : undefined,
    hasPhysicalParents: parentPath ? parentPath.endsWith('..') : undefined,
    patchLibrary,
  };
}

/** From 0.1.5 on, loading this native addon takes most of the time of the first `session/new`. */
export async function preloadLockAddon(ctx: Context): Promise<void> {
  type Addon = { tryLockExclusive(fd: number): Promise<void> };
  try {
    const addon = await requireService(ctx, 'loader').import<Addon>('@deepseek-ai/node-addon-system/flock');
    await addon.tryLockExclusive(-1);
  } catch {
    // The invalid descriptor loads the addon and locks nothing. On rc.8, which has no locks, the import fails.
  }
}

/** rc.8 has no `user-questions/request` event. It accepts one provider instead, and throws for a second one. */
export function registerQuestionProvider(
  ctx: Context,
  ask: (request: QuestionRequest) => Promise<unknown>,
): void {
  tryOrUndefined(() => ctx.get('userQuestions')?.registerProvider?.({ ask }));
}

/** Rereads the credential store, if this dsh has an API for that. */
export async function refreshCredentials(ctx: Context): Promise<void> {
  const credentials = requireService(ctx, 'credentials');
  await credentials.enqueue?.(() => credentials.refresh?.()).catch(() => {});
}

/** True from 0.2 on, where each command is a job with readable output. */
export const supportsJobOutput = (ctx: Context): boolean => Boolean(ctx.get('jobs')?.readAt);

/** The session's current directory. Undefined on a dsh in which it is always the `cwd` of the session's header. */
export const getWorkingDirectory = (ctx: Context, session: Session): string | undefined =>
  ctx.get('workingDirectory')?.get(session);

/** The size of the model's context window in tokens. Undefined on rc.8. */
export const getContextWindow = (session: Session): number | undefined =>
  session.requestContext?.()?.contextWindow;

/** The reason to show for a permission request. Only newer versions have the localized `displayReason`. */
export const getDisplayReason = ({ displayReason, reason }: ApprovalRequest): string | undefined =>
  displayReason?.en ?? reason;

/** The result in a `tool/result` message. Older versions wrap it in a `tool-result` block. */
export const unwrapToolResult = (message: { content: { type: string }[] }): object =>
  message.content[0]?.type === 'tool-result' ? message.content[0] : message;

/** The store operations for which the loaded services have an API. */
export function getStoreFeatures(ctx: Context): StoreFeatures {
  const agents = ctx.get('agents');
  const query = ctx.get('sessionQuery');
  const persistence = ctx.get('sessionPersistence');
  const canFindSession = Boolean(agents && persistence?.stat);
  const canFlush = canFindSession && Boolean(ctx.get('sessions')?.flush);
  const canCopyEvents = agents?.createFromData ? query?.observeSession : agents?.create;
  return {
    fork: canFlush && Boolean(query?.readSession && canCopyEvents),
    rename: canFlush && Boolean(agents?.resume && ctx.get('sessionTitle')?.rename),
    delete: canFindSession && (persistence?.capabilities?.().delete ?? Boolean(persistence?.locate)),
  };
}

/**
 * Reads a session's log. An open session is read from memory, since `readSession` copies and validates each event
 * twice.
 */
export async function readSessionEvents(ctx: Context, sessionId: string): Promise<readonly LogEvent[]> {
  const session = ctx.get('agents')?.get(sessionId)?.session;
  const openEvents = session?.readEvents?.() ?? session?.snapshotEvents?.();
  return openEvents ?? (await requireService(ctx, 'sessionQuery').readSession(sessionId)).events;
}

/** Finds a session's tool. From 0.4 on, `get` returns only `run_code` in `ptc` mode, not the tools that it calls. */
export function findTool(ctx: Context, sessionId: string, name: string): Tool | undefined {
  const tools = ctx.get('tools');
  const agent = ctx.get('agents')?.get(sessionId);
  return tools?.get(name, agent) ?? tools?.getRegistration?.(name, agent);
}

/** The names of an agent's tools. Undefined in `ptc` mode, where the tools that `run_code` calls may be unlisted. */
export function listToolNames(ctx: Context, agent: Agent): string[] | undefined {
  const tools = requireService(ctx, 'tools');
  const names = (tools.getAll?.(agent) ?? tools.schemas?.(agent))?.map(({ name }) => name);
  return names?.includes('run_code') ? undefined : names;
}

/** The name of the session's permission preset. rc.8 takes the session's events, and later versions the session. */
export function getCurrentPreset(ctx: Context, session: Session): string {
  const presets = requireService(ctx, 'permissionPresets');
  return tryOrUndefined(() => presets.current(session)) ?? presets.current(session.events);
}

/**
 * The top-level session that `session` belongs to, or `undefined` if it cannot be determined. From 0.3 on, a subagent
 * can outlive its parent, so the chain of open parents can have a gap.
 */
export function findRootSession(ctx: Context, session: Session): Session | undefined {
  const { origin, parentSession = '' } = session.header;
  if (origin !== 'subagent') return session;
  const agents = ctx.get('agents');
  const agent = agents?.get(session.id);
  const root = agent && tryOrUndefined(() => ctx.get('subagents')?.rootOf?.(agent).session);
  const parent = agents?.get(parentSession)?.session;
  return root ?? (parent && findRootSession(ctx, parent));
}

/** Stores a session `forkId` with the first `eventCount` of the `events` of `source`, and starts its agent. */
export async function createFork(
  ctx: Context,
  source: LogHeader,
  events: LogEvent[],
  eventCount: number,
  forkId: string,
): Promise<AgentHandle> {
  const agents = requireService(ctx, 'agents');
  // Before 0.4, dsh's ACP server does not resume a session whose header names a parent.
  const meta = { cwd: source.cwd };
  if (!agents.createFromData) {
    // 0.1.5 has no `buildForkSeed`, and marks the end of a seed itself.
    const { buildForkSeed } = await requireService(ctx, 'loader').import<{
      buildForkSeed?(events: LogEvent[], lastIndex: number): LogEvent[];
    }>('@deepseek-ai/dsh-session');
    return agents.create({
      sessionId: forkId,
      seed:
        eventCount > 0 && buildForkSeed ? buildForkSeed(events, eventCount - 1) : events.slice(0, eventCount),
      inheritedEventCount: eventCount,
      meta: { ...meta, isSeeded: true },
    });
  }
  if (eventCount === 0) return agents.create({ sessionId: forkId, meta });
  using observation = await requireService(ctx, 'sessionQuery').observeSession?.(source.id);
  if (!observation) throw new Error('this dsh has no sessionQuery.observeSession');
  // The events that close an interrupted turn exist only in memory, and `fork` adds its own.
  const storedCount = Math.min(eventCount, observation.persistedEventCount ?? eventCount);
  return await agents.createFromData(await observation.data.fork(forkId, { at: storedCount - 1, meta }));
}

/** Deletes a stored session while holding its write lock. It rejects if another writer holds the lock. */
export async function deleteStoredSession(ctx: Context, header: LogHeader): Promise<void> {
  const persistence = requireService(ctx, 'sessionPersistence');
  if (persistence.reserveDeletion) {
    await using reservation = await persistence.reserveDeletion(header.id);
    return await reservation.delete();
  }
  const log = persistence.locate?.(header);
  if (log?.kind !== 'jsonl') throw new Error('this dsh does not store each session in its own directory');
  const directory = dirname(log.path);
  // `open` takes the same lock, but then reads the whole log, and rejects a corrupt one.
  const lock = await (persistence.acquireLease?.(header.id, header.cwd, directory) ??
    persistence.open(header.id, 'write'));
  try {
    // Without its lock file, another dsh could open a log that still exists.
    for (const name of await readdir(directory))
      if (name !== LOCK_FILE) await rm(join(directory, name), { recursive: true, force: true });
    await rm(directory, { recursive: true, force: true });
  } finally {
    await ('release' in lock ? lock.release() : lock.close());
  }
}
