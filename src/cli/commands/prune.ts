import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import prettyBytes from 'pretty-bytes';
import { pruneBuildCopies } from '../../daemon/build-copy.js';
import { listDaemons } from '../../daemon/connect.js';
import { findLeaks, removeStaleFiles } from '../../os/leaks.js';
import { hnxHome } from '../../os/run-dir.js';
import { listRunFiles } from '../../os/run-files.js';
import { type DiskUsage, measureDiskUsage, type StorageCategory } from '../../session/storage/disk-usage.js';
import {
  pruneSnapshots,
  removeCaches,
  type SnapshotPruneOptions,
  type SnapshotPruneResult,
} from '../../session/storage/prune.js';
import { EXIT, getErrorMessage, UsageError } from '../exit.js';
import { printWarning, writeAndFlush } from '../process.js';
import { abbreviateHome } from '../sessions/format.js';
import { formatCount, toJsonLine, toSingleLine } from '../terminal/text.js';

interface PruneOptions {
  dryRun?: boolean;
  snapshots?: boolean;
  /** In days. */
  olderThan?: number;
  yes?: boolean;
  json?: boolean;
}

interface SnapshotOutcome {
  stores: SnapshotPruneResult[];
  /** The reason for each store that is in use, and therefore unchanged. */
  skipped: string[];
}

const DAY_MS = 24 * 60 * 60_000;
const CATEGORY_LABELS: Record<StorageCategory, string> = {
  snapshots: 'Snapshots',
  caches: 'Caches',
  builds: 'Daemon builds',
  sessions: 'Session records',
  other: 'Configuration and other',
};
const CATEGORIES = Object.keys(CATEGORY_LABELS) as StorageCategory[];

const { env } = process;
const getRunDirectory = (): string => join(hnxHome(env), 'run');
const formatPath = (path: string): string => toSingleLine(abbreviateHome(path));
const sumValues = (values: number[]): number => values.reduce((sum, value) => sum + value, 0);

/** Returns the pid of a running hnx-tap that owns a dsh and is not one of `daemonPids`. */
async function findStandaloneOwner(daemonPids: number[]): Promise<number | undefined> {
  const files = await listRunFiles(getRunDirectory());
  const stalePaths = (await findLeaks(getRunDirectory())).flatMap((leak) =>
    'path' in leak ? leak.path : [],
  );
  return files.find(
    ({ kind, path, ownerPid }) =>
      kind === 'ledger' && !stalePaths.includes(path) && !daemonPids.includes(ownerPid),
  )?.ownerPid;
}

/** Throws if a daemon is unreachable, because its sessions are then unknown. */
async function pruneIdleSnapshots(
  options: Omit<SnapshotPruneOptions, 'liveSessions'>,
): Promise<SnapshotOutcome> {
  const daemons = await listDaemons(env);
  const ownerPid = await findStandaloneOwner(daemons.map(({ pid }) => pid));
  if (ownerPid !== undefined)
    return {
      stores: [],
      skipped: [
        `Kept all snapshots: process ${ownerPid} runs sessions outside the daemon, and may use any of them.`,
      ],
    };
  const liveSessions = daemons.flatMap(({ sessions }) => sessions);
  const stores = await pruneSnapshots(env, { ...options, liveSessions });
  const skipped = stores
    .filter(({ isLive }) => isLive)
    .map(({ workspace }) => `Kept the snapshots of ${formatPath(workspace)}: a session is live there.`);
  return { stores, skipped };
}

const countHistory = ({ stores }: SnapshotOutcome): { turnCount: number; replacedVersionCount: number } => ({
  turnCount: sumValues(stores.map(({ turnCount }) => turnCount)),
  replacedVersionCount: sumValues(stores.map(({ replacedVersionCount }) => replacedVersionCount)),
});

function describeHistory(outcome: SnapshotOutcome): string {
  const { turnCount, replacedVersionCount } = countHistory(outcome);
  return `the snapshots of ${formatCount(turnCount, 'turn')}, and ${formatCount(replacedVersionCount, 'file version')} that an undo replaced`;
}

async function confirmDeletion(preview: SnapshotOutcome): Promise<boolean> {
  const description = describeHistory(preview);
  const warning = `--snapshots permanently deletes ${description}. They may be the only copies of your work.`;
  if (!process.stdin.isTTY || !process.stderr.isTTY)
    throw new UsageError(`${warning}\nAdd --yes to confirm.`);
  process.stderr.write(`${warning}\n`);
  using readline = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D reject the question.
  return /^y(es)?$/i.test((await readline.question('Delete them? [y/N] ').catch(() => '')).trim());
}

function formatTable(usageBefore: DiskUsage, freedBytes: DiskUsage | undefined): string[] {
  const formatRow = (label: string, cells: string[]): string =>
    label.padEnd(24) +
    cells
      .slice(0, freedBytes ? 2 : 1)
      .map((cell) => cell.padStart(10))
      .join('');
  const formatSizes = (label: string, categories: StorageCategory[]): string =>
    formatRow(
      label,
      [usageBefore, freedBytes].map((usage) =>
        prettyBytes(sumValues(categories.map((category) => usage?.[category] ?? 0))),
      ),
    );
  return [
    formatPath(hnxHome(env)),
    formatRow('', ['Size', 'Freed']),
    ...CATEGORIES.map((category) => formatSizes(CATEGORY_LABELS[category], [category])),
    formatSizes('Total', CATEGORIES),
  ];
}

/** `hnx-tap prune`. It deletes a snapshot that undo can restore only with `--snapshots` and a confirmation. */
export async function runPruneCommand({
  dryRun = false,
  snapshots,
  olderThan,
  yes,
  json,
}: PruneOptions): Promise<number> {
  if (olderThan !== undefined && !snapshots) throw new UsageError('--older-than requires --snapshots.');
  const cutoff = snapshots ? Date.now() - (olderThan ?? 0) * DAY_MS : undefined;
  let confirmedWorkspaces: string[] | undefined;
  if (cutoff !== undefined && !dryRun && !yes) {
    const preview = await pruneIdleSnapshots({ cutoff, isDryRun: true });
    // A store that becomes idle after the preview is not part of the confirmation, and keeps its history.
    confirmedWorkspaces = preview.stores
      .filter(({ turnCount, replacedVersionCount }) => turnCount + replacedVersionCount > 0)
      .map(({ workspace }) => workspace);
    if (confirmedWorkspaces.length > 0 && !(await confirmDeletion(preview))) {
      printWarning('nothing was deleted.');
      return EXIT.cancelled;
    }
  }

  const errors: string[] = [];
  const recordError = (error: unknown): undefined => void errors.push(getErrorMessage(error));
  const usageBefore = measureDiskUsage(env);
  const outcome = (await pruneIdleSnapshots({ cutoff, confirmedWorkspaces, isDryRun: dryRun }).catch(
    (error) => recordError(`cannot prune snapshots: ${getErrorMessage(error)}`),
  )) ?? { stores: [], skipped: [] };
  for (const { workspace, error } of outcome.stores)
    if (error) recordError(`cannot prune the snapshots of ${formatPath(workspace)}: ${error}`);
  if (!dryRun) {
    await Promise.try(removeCaches, env).catch(recordError);
    await pruneBuildCopies(env).catch(recordError);
    await removeStaleFiles(getRunDirectory());
  }
  const usageAfter = dryRun ? usageBefore : measureDiskUsage(env);
  // A live session can make a category grow meanwhile.
  const freedBytes = Object.fromEntries(
    CATEGORIES.map((category) => [category, Math.max(0, usageBefore[category] - usageAfter[category])]),
  ) as DiskUsage;

  const notes = [...outcome.skipped];
  if (snapshots) notes.push(`${dryRun ? 'Would delete' : 'Deleted'} ${describeHistory(outcome)}.`);
  else if (outcome.stores.length > 0 && usageAfter.snapshots > 0)
    notes.push('`hnx-tap prune --snapshots` also deletes the snapshots that /undo and /recover restore.');
  if (dryRun) notes.push('Nothing was deleted, because of --dry-run.');
  const report = {
    directory: hnxHome(env),
    dryRun,
    bytes: usageBefore,
    freedBytes,
    ...countHistory(outcome),
    skipped: outcome.skipped,
    errors,
  };
  const text = [formatTable(usageBefore, dryRun ? undefined : freedBytes), notes]
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
  await writeAndFlush(process.stdout, json ? toJsonLine(report) : text);
  for (const error of errors) printWarning(error);
  return errors.length > 0 ? EXIT.failed : EXIT.ok;
}
