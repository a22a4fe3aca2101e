/** Restores files for undo, redo, rewind and recover. The slash commands and the session actions share it. */

import type { LoggedPrompt } from '../../snapshots/history/undo-history.js';
import { executeRestore, SnapshotsUnavailableError, type UndoHistory } from '../../snapshots/index.js';
import type { RestoreOptions as ExecutionOptions, RestoreOutcome } from '../../snapshots/restore/restore.js';
import type { RestoreRequest } from '../../snapshots/restore/target.js';
import { createInternalError, createInvalidParamsError } from '../../transport/json-rpc.js';
import { type Confirmation, createConfirmation, requestConsent } from './confirmation.js';
import { formatModelNote } from './format-undo.js';
import { describeUncovered, formatPath, sortByPath, toFileChange, toLoggedPrompt } from './summary.js';
import type { Restored, RestoreOptions, RestorePoint } from './types.js';
import type { UndoContext } from './undo-context.js';

export function throwUndoError(error: NodeJS.ErrnoException): never {
  // A failed write in the workspace is reported per file, so this error comes from the snapshot store.
  if (error.code === 'ENOSPC')
    throw createInternalError(
      'the disk that holds the snapshots (HNX_HOME, by default ~/.hnx) is full. Free some space there.',
    );
  throw error instanceof SnapshotsUnavailableError
    ? createInvalidParamsError(`undo is unavailable: ${error.message}.`)
    : error;
}

/** dsh's log shows which turns called tools, so that a turn without a snapshot record is not skipped. */
export async function readLoggedPrompts(context: UndoContext): Promise<LoggedPrompt[]> {
  const { tap, id } = await context.ensureDshSession();
  if (!tap.isConnected)
    throw createInvalidParamsError('undo is unavailable: it needs the tap.\nRun `hnx-tap doctor`.');
  return (await tap.request('prompts', id)).map(toLoggedPrompt);
}

export function assertAgentIdle({ getDshSession, recorder }: UndoContext): void {
  if (getDshSession()?.isInTurn)
    throw createInvalidParamsError('a turn is running.\nWait for it or cancel it.');
  if (recorder.areToolsRunning)
    throw createInvalidParamsError('a subagent is still running.\nWait for it or stop it.');
}

function summarizeOutcome({ history }: UndoHistory, outcome: RestoreOutcome): Restored | null {
  if (outcome.status === 'nothing-to-restore') return null;
  const { target } = outcome;
  const summary: Restored = {
    prompts: history.turns.filter(({ id }) => target.turnIds.includes(id)).map(({ label }) => label),
    files: [],
    left: [],
    notCovered: describeUncovered(target),
  };
  if (outcome.status === 'blocked') return { ...summary, blocked: outcome.reason };
  if (outcome.status === 'needs-consent')
    return { ...summary, blocked: 'the confirmation was dismissed', isDismissed: true };
  const { operation, laterTurn } = outcome;
  if (laterTurn)
    summary.notCovered.push(
      `the later turn “${laterTurn.label}” changed no file that a snapshot covers, so this is the turn before it`,
    );
  const skippedFiles = operation.skipped.map((change) => ({
    path: formatPath(change),
    why: change.reason,
    forceable: change.requires !== undefined,
    ...(change.requires === 'consent' && { unconfirmed: true as const }),
  }));
  return {
    ...summary,
    files: sortByPath(operation.changes.map(toFileChange)),
    left: sortByPath(skippedFiles),
    ...(operation.changes.length > 0 && { restorePoint: operation.number }),
  };
}

/** Restores the files and notifies the model. Call it from a running prompt or inside `runExclusively`. */
export async function restoreFiles(
  context: UndoContext,
  request: RestoreRequest,
  options: RestoreOptions,
  signal: AbortSignal,
): Promise<Restored | null> {
  const force = options.force === true;
  const all = force || options.all === true;
  // This throws without the tap, so no file is changed if the model cannot be notified.
  const prompts = await readLoggedPrompts(context);

  async function tryRestore(
    consent: ExecutionOptions['consent'],
  ): Promise<{ restored: Restored | null; pending?: { confirmation: Confirmation; paths: string[] } }> {
    assertAgentIdle(context);
    await context.recorder.flush();
    const runLocked = async (undoHistory: UndoHistory) => {
      await undoHistory.purgeIgnoredContent();
      undoHistory.addUnrecordedTurns(prompts);
      const outcome = await executeRestore(undoHistory, request, { force, all, consent });
      const restored = summarizeOutcome(undoHistory, outcome);
      if (outcome.status === 'done') context.recorder.endTurn();
      if (outcome.status !== 'needs-consent') return { restored };
      const { unconfirmed, confirmed } = outcome;
      const confirmation = await createConfirmation(
        undoHistory.store,
        unconfirmed,
        confirmed.length,
        context.cwd,
      );
      return { restored, pending: { confirmation, paths: unconfirmed.map(({ path }) => path) } };
    };
    return context.recorder.withUndoHistory(runLocked, signal).catch(throwUndoError);
  }

  let { restored, pending } = await tryRestore(undefined);
  // The store is not locked while the user decides, so the second attempt compares every file with the disk again.
  const consent = pending && (await requestConsent(context, pending.confirmation, pending.paths, signal));
  if (consent) ({ restored } = await tryRestore(consent));
  if (!restored?.files.length) return restored;
  try {
    const { tap, id } = await context.ensureDshSession();
    await tap.request('tell', id, formatModelNote(request.kind, restored));
  } catch (error) {
    context.eventBus.emitNotice(`The model could not be notified: ${(error as Error).message}.`);
  }
  return restored;
}

export function listRestorePoints(context: UndoContext, signal?: AbortSignal): Promise<RestorePoint[]> {
  const listOperations = ({ history }: UndoHistory): RestorePoint[] =>
    history.operations
      .filter(({ changes }) => changes.length > 0)
      .map(({ number, kind, endedAt, changes }) => ({
        number,
        kind,
        time: new Date(endedAt).toISOString(),
        files: sortByPath(changes.map(toFileChange)),
      }));
  return context.recorder.withUndoHistory(listOperations, signal).catch(throwUndoError);
}
