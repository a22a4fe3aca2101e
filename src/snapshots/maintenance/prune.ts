/** Frees the disk space of snapshot stores on the user's request. */
import { existsSync } from 'node:fs';
import { readJsonFile } from '../../os/files.js';
import { mayBeRunning } from '../../os/process-identity.js';
import { resolveRealPath } from '../../os/sandbox-paths.js';
import { readHistory } from '../history/file.js';
import { dropRecordsBefore } from '../history/state.js';
import {
  getHistoryFile,
  listHistoryFiles,
  listStores,
  SnapshotStore,
  type StoreSummary,
} from '../store/store.js';
import { collectGarbage, pruneStore } from './retention.js';

const LOCK_TIMEOUT_MS = 2000;

export interface SnapshotPruneOptions {
  liveSessions: { sessionId: string; cwd: string }[];
  /** Turns and operations that ended before this time are deleted. If it is unset, every history is kept. */
  cutoff?: number;
  /** If set, `cutoff` applies only to these workspaces. */
  confirmedWorkspaces?: string[];
  isDryRun?: boolean;
}

export interface SnapshotPruneResult {
  workspace: string;
  /** The number of turns before `cutoff`. */
  turnCount: number;
  /** The number of file versions that an undo, redo or recovery before `cutoff` has replaced. */
  replacedVersionCount: number;
  /** Set if the store is unchanged because a live session uses it. */
  isLive?: true;
  error?: string;
}

function isStoreLive({ directory, metadata }: StoreSummary, { liveSessions }: SnapshotPruneOptions): boolean {
  return (
    liveSessions.some(
      ({ sessionId, cwd }) =>
        resolveRealPath(cwd) === metadata.workspace || existsSync(getHistoryFile(directory, sessionId)),
    ) ||
    listHistoryFiles(directory)
      .map(readHistory)
      .some(({ openWindow }) => openWindow && mayBeRunning(openWindow.pid))
  );
}

async function pruneWorkspace(
  summary: StoreSummary,
  env: NodeJS.ProcessEnv,
  options: SnapshotPruneOptions,
): Promise<Partial<SnapshotPruneResult>> {
  const { directory, metadata } = summary;
  const { confirmedWorkspaces, isDryRun } = options;
  const cutoff = (confirmedWorkspaces?.includes(metadata.workspace) ?? true) ? options.cutoff : undefined;
  if (isStoreLive(summary, options)) return { isLive: true };
  using store = isDryRun
    ? undefined
    : await SnapshotStore.open(metadata.workspace, env, { timeoutMs: LOCK_TIMEOUT_MS });
  const historyFiles = listHistoryFiles(directory);
  // `readHistory` returns an empty history for such a file, so its content would be collected as garbage.
  const damagedFile = historyFiles.find((file) => !readJsonFile(file));
  if (damagedFile) throw new Error(`${damagedFile} is damaged or cannot be read`);
  const histories = historyFiles.map(readHistory);
  const isBeforeCutoff = ({ endedAt }: { endedAt: number }): boolean => endedAt < (cutoff ?? -Infinity);
  const counts = {
    turnCount: histories.flatMap(({ turns }) => turns).filter(isBeforeCutoff).length,
    replacedVersionCount: histories
      .flatMap(({ operations }) => operations.filter(isBeforeCutoff))
      .flatMap(({ changes }) => changes)
      .filter(({ from }) => from?.blob).length,
  };
  if (!store) return counts;
  // The index duplicates the workspace's files. If the workspace is missing, it may be their only copy.
  const isIndexExpired = isBeforeCutoff({ endedAt: store.metadata.scannedAt ?? 0 });
  const hasWorkspace = existsSync(store.workspace);
  if (hasWorkspace || isIndexExpired) store.deleteIndex();
  if (cutoff !== undefined) await pruneStore(store, (history) => dropRecordsBefore(history, cutoff));
  else if (hasWorkspace) await collectGarbage(store);
  return counts;
}

/** Deletes each store's index and garbage, and its records before `options.cutoff`. A failure affects only its store. */
export async function pruneSnapshots(
  env: NodeJS.ProcessEnv,
  options: SnapshotPruneOptions,
): Promise<SnapshotPruneResult[]> {
  const results: SnapshotPruneResult[] = [];
  for (const summary of listStores(env)) {
    const result = await pruneWorkspace(summary, env, options).catch(({ message }: Error) => ({
      error: message,
    }));
    results.push({ workspace: summary.metadata.workspace, turnCount: 0, replacedVersionCount: 0, ...result });
  }
  return results;
}
