import type { RestoreRequest } from '../../snapshots/restore/target.js';
import type { Restored, RestoreOptions, UndoActions } from './types.js';
import type { UndoContext } from './undo-context.js';

/** Each action loads its module on first use. Those that write go through `runExclusively`. */
export function createUndoActions(
  context: UndoContext,
  runExclusively: <T>(operation: (signal: AbortSignal) => Promise<T>) => Promise<T>,
): UndoActions {
  const runRestore = (request: RestoreRequest, options: RestoreOptions = {}): Promise<Restored | null> =>
    runExclusively(async (signal) =>
      (await import('./restore.js')).restoreFiles(context, request, options, signal),
    );
  return {
    diff: async (options) => (await import('./diff.js')).readDiff(context, options?.all ? 'all' : 'latest'),
    undo: (options) => runRestore({ kind: 'undo' }, options),
    redo: (options) => runRestore({ kind: 'redo' }, options),
    recover: (operationNumber, options) => runRestore({ kind: 'recover', operationNumber }, options),
    restorePoints: async () => (await import('./restore.js')).listRestorePoints(context),
    async pastPrompts() {
      return (await (await import('./rewind.js')).readPastPrompts(context)).map(({ text }) => text);
    },
    rewind: (promptNumber, options = {}) =>
      runExclusively(async (signal) =>
        (await import('./rewind.js')).rewind(context, promptNumber, options, signal),
      ),
  };
}
