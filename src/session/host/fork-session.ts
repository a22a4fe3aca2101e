import type { DshProcess } from '../../dsh/process/dsh-process.js';
import { runStoreOperation, throwSessionNotFound } from '../../dsh/session/store-operations.js';
import type { ForkOptions } from '../api.js';

/** Stores a fork in `cwd` of a session whose directory was `previousCwd`. The snapshots belong to that path, and are not copied. */
export async function forkIntoDirectory(
  dsh: DshProcess,
  sessionId: string,
  previousCwd: string,
  cwd: string,
): Promise<string> {
  const note = `The working directory has moved from ${JSON.stringify(previousCwd)} to ${JSON.stringify(cwd)}. Use the new path from now on.`;
  return (
    (await runStoreOperation(dsh, 'fork', sessionId, undefined, note, cwd)) ?? throwSessionNotFound(sessionId)
  );
}

/** Stores a fork without opening it, and resolves with its id. If `afterFork` rejects, the fork is deleted. */
export async function forkInDsh(
  dsh: DshProcess,
  sessionId: string,
  { before, note }: ForkOptions = {},
  afterFork?: () => Promise<void>,
): Promise<string> {
  const id =
    (await runStoreOperation(dsh, 'fork', sessionId, before, note)) ?? throwSessionNotFound(sessionId);
  try {
    await afterFork?.();
  } catch (error) {
    await runStoreOperation(dsh, 'delete', id).catch(() => {});
    throw error;
  }
  // A fork without the snapshots still works, but can undo only its own turns.
  await (await import('../../snapshots/index.js'))
    .copySessionSnapshots(sessionId, id, dsh.launchConfig.env)
    .catch(() => {});
  return id;
}
