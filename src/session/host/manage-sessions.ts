/** Forks, renames and deletes a session by its id, whether it is live or only stored. */

import type { DshProcess } from '../../dsh/process/dsh-process.js';
import { runStoreOperation, throwSessionNotFound } from '../../dsh/session/store-operations.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { Client } from '../client/client.js';
import { readTaskRecord } from '../prompts/task-store.js';
import { deleteSessionData, readTypedPromptTexts } from './delete-session-data.js';
import { forkInDsh, forkIntoDirectory } from './fork-session.js';
import type { SessionRegistry } from './session-registry.js';
import { readStoredCwd } from './stored-sessions.js';
import { isDirectory, validateSessionCwd, validateWorkingDirectory } from './working-directory.js';

function validateSessionId(sessionId: unknown): void {
  if (typeof sessionId !== 'string' || !sessionId)
    throw createInvalidParamsError('sessionId must be a non-empty string.');
}

const createInUseError = (sessionId: string): Error =>
  createInvalidParamsError(
    `session ${sessionId} is open in another client, or is still working, so it was not deleted.\nClose it there, or end it with \`hnx-tap close ${sessionId}\`.`,
  );

/** A fork has its source's working directory. `cwd` can be another directory only if that one no longer exists. */
export async function forkSession(
  registry: SessionRegistry,
  client: Client,
  sessionId: string,
  cwd?: string,
): Promise<string> {
  validateSessionId(sessionId);
  const liveSession = registry.sessions.get(sessionId);
  using leases = new DisposableStack();
  const acquireDsh = async (): Promise<DshProcess> => leases.use(await client.acquireLease()).dsh;
  const clientDsh = liveSession ? undefined : await acquireDsh();
  const sessionCwd = clientDsh ? await readStoredCwd(clientDsh, sessionId) : liveSession?.cwd;
  if (cwd !== undefined && sessionCwd !== undefined && !isDirectory(sessionCwd)) {
    validateWorkingDirectory(cwd);
    // An unloaded session cannot be resumed without its directory.
    const dsh = clientDsh ?? liveSession?.dshSession?.dsh ?? (await acquireDsh());
    return await forkIntoDirectory(dsh, sessionId, sessionCwd, cwd);
  }
  if (cwd !== undefined) validateSessionCwd(sessionId, sessionCwd, cwd);
  const dsh = (await liveSession?.ensureDshSession())?.dsh ?? (clientDsh as DshProcess);
  return await forkInDsh(dsh, sessionId);
}

export function renameSession(
  registry: SessionRegistry,
  client: Client,
  sessionId: string,
  title: string,
): Promise<string> {
  validateSessionId(sessionId);
  if (typeof title !== 'string') throw createInvalidParamsError('title must be a string.');
  return registry.withSessionLock(sessionId, async () => {
    const dshSession = await registry.sessions.get(sessionId)?.ensureDshSession();
    using leases = new DisposableStack();
    const { dsh } = dshSession ?? leases.use(await client.acquireLease());
    const storedTitle = await runStoreOperation(dsh, 'rename', sessionId, title);
    // The session's clients receive the `title` event before the caller receives the result.
    await dshSession?.tap.request('sync').catch(() => {});
    return storedTitle ?? throwSessionNotFound(sessionId);
  });
}

export async function deleteSession(
  registry: SessionRegistry,
  client: Client,
  sessionId: string,
): Promise<boolean> {
  validateSessionId(sessionId);
  if (await client.isInDaemon?.(sessionId)) throw createInUseError(sessionId);
  using lease = await client.acquireLease();
  const { dsh } = lease;
  const liveSession = registry.sessions.get(sessionId);
  const canDelete = dsh.supportsStoreOperation('delete');
  if (liveSession && canDelete)
    await registry.closeSession(liveSession, {
      reason: 'the session is being deleted',
      unless: () =>
        liveSession.hasClient(client)
          ? liveSession.clientCount > 1
          : liveSession.clientCount > 0 || liveSession.isWorking,
    });
  return await registry.withSessionLock(sessionId, async () => {
    if (canDelete && registry.sessions.has(sessionId)) throw createInUseError(sessionId);
    const loggedPrompts = await readTypedPromptTexts(dsh, sessionId);
    // An interrupted session is listed even if dsh has no log of it.
    const existed =
      (await runStoreOperation(dsh, 'delete', sessionId)) ||
      Boolean(readTaskRecord(sessionId, dsh.launchConfig.env));
    if (existed) await deleteSessionData(sessionId, dsh.launchConfig.env, loggedPrompts);
    return existed;
  });
}
