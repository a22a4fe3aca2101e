/** Finds the unconfirmed changes that another session in the same, a nested or an enclosing workspace may have made. */
import { join } from 'node:path';
import { tryStat } from '../../os/files.js';
import { mayBeRunning } from '../../os/process-identity.js';
import { isPathInside } from '../../os/sandbox-paths.js';
import { tryOrUndefined } from '../../os/try.js';
import { type Change, isSameEntry } from '../entry.js';
import { decodePath, toSnapshotPath } from '../paths.js';
import { listHistoryFiles, listStores, type SnapshotStore } from '../store/store.js';
import { createForeignAttribution } from './attribution.js';
import { readHistory } from './file.js';
import type { Turn, TurnChange } from './state.js';

// A history file is written when a window opens. A file older than this is assumed to have no open window.
const MAX_WINDOW_MS = 24 * 60 * 60_000;

type Interval = Pick<TurnChange, 'startedAt' | 'endedAt'>;

interface OtherWrites {
  changesByPath: Map<string, (Change & Interval)[]>;
  /** The workspaces in which a tool is running now, each with the start of its window. */
  openWindows: { workspace: string; startedAt: number }[];
}

function readOtherWrites(
  store: SnapshotStore,
  ownFile: string,
  ownTurnIds: Set<string>,
  since: number,
): OtherWrites {
  const writes: OtherWrites = { changesByPath: new Map(), openWindows: [] };
  for (const { directory, metadata } of listStores(store.env)) {
    const { workspace } = metadata;
    if (!isPathInside(workspace, store.workspace) && !isPathInside(store.workspace, workspace)) continue;
    for (const file of listHistoryFiles(directory)) {
      if (file === ownFile || (tryStat(file)?.mtimeMs ?? 0) < since - MAX_WINDOW_MS) continue;
      const { turns = [], operations = [], openWindow } = tryOrUndefined(() => readHistory(file)) ?? {};
      if (openWindow?.canWrite && mayBeRunning(openWindow.pid))
        writes.openWindows.push({ workspace, startedAt: openWindow.baseline.startedAt });
      // A fork has copies of its source's turns.
      const turnChanges = turns
        .flatMap(({ id, changes }) => (ownTurnIds.has(id) ? [] : changes))
        .filter(({ cause }) => cause !== 'not-writable' && cause !== 'unobserved');
      const restoredChanges = operations.flatMap(({ changes, startedAt, endedAt }) =>
        changes.map((change) => ({ ...change, startedAt, endedAt })),
      );
      for (const change of [...turnChanges, ...restoredChanges]) {
        const path =
          workspace === store.workspace
            ? change.path
            : toSnapshotPath(store.workspace, join(workspace, decodePath(change.path)));
        if (path && change.endedAt > since) writes.changesByPath.getOrInsert(path, []).push(change);
      }
    }
  }
  return writes;
}

/** Two changes whose intervals overlap are still consecutive if one starts from the other's result. */
const isConcurrent = (left: Change & Interval, right: Change & Interval): boolean =>
  left.startedAt < right.endedAt &&
  right.startedAt < left.endedAt &&
  !isSameEntry(left.to, right.from) &&
  !isSameEntry(right.to, left.from);

/**
 * Returns copies of `turns` in which those changes are foreign. It runs when a turn is read, because the other session
 * may record its change later than this session. `ownTurnIds` contains the id of every turn in `ownFile`.
 */
export function markOtherSessions(
  store: SnapshotStore,
  ownFile: string,
  ownTurnIds: Set<string>,
  turns: Turn[],
): Turn[] {
  if (!turns.some(({ changes }) => changes.some(({ attribution }) => attribution === 'unconfirmed')))
    return turns;
  const since = Math.min(...turns.map(({ startedAt }) => startedAt));
  const { changesByPath, openWindows } = readOtherWrites(store, ownFile, ownTurnIds, since);
  const overlapsOtherSession = (change: TurnChange): boolean =>
    changesByPath.get(change.path)?.some((other) => isConcurrent(change, other)) ||
    openWindows.some(
      ({ workspace, startedAt }) =>
        startedAt < change.endedAt && isPathInside(workspace, join(store.workspace, decodePath(change.path))),
    );
  return turns.map((turn) => ({
    ...turn,
    changes: turn.changes.map((change) =>
      change.attribution === 'unconfirmed' && overlapsOtherSession(change)
        ? { ...change, ...createForeignAttribution('other-session') }
        : change,
    ),
  }));
}
