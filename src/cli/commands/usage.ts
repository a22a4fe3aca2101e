import { resolve } from 'node:path';
import { listStoredSessions } from '../../session/host/stored-sessions.js';
import { getDshHome, getIndexDirectory } from '../../session-log/index.js';
import {
  readUsage,
  sumUsage,
  type UsageGroup,
  type UsageGrouping,
  type UsageTotals,
} from '../../session-log/usage.js';
import { EXIT, UsageError } from '../exit.js';
import { printWarning, writeAndFlush } from '../process.js';
import { printListing } from '../sessions/output.js';
import type { Display } from '../terminal/display.js';
import { openScreen } from '../terminal/screen.js';
import { toJsonLine, toSingleLine } from '../terminal/text.js';

interface UsageCommandOptions {
  by: UsageGrouping;
  since?: string;
  cwd?: string;
  json?: boolean;
}

type DescribedGroup = UsageGroup & { session?: { cwd: string; title?: string } };

const ID_PREFIX_LENGTH = 8;
const KEY_HEADINGS = { day: 'Day', model: 'Model', session: 'Session' };
const KEY_FIELDS = { day: 'day', model: 'model', session: 'sessionId' };
const COUNT_HEADINGS = ['Requests', 'Uncached input', 'Cached input', 'Output', 'Cache hit'];

/** Returns the start of the local day `text` in epoch ms. */
function parseSinceOption(text: string): number {
  const isValid = /^\d{4}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text);
  if (!isValid) throw new UsageError(`--since must be a date as YYYY-MM-DD, not "${toSingleLine(text)}".`);
  return Date.parse(`${text}T00:00`);
}

function formatTable(
  { applyStyle, truncateLine }: Display,
  by: UsageGrouping,
  groups: DescribedGroup[],
): string {
  const { format } = new Intl.NumberFormat('en');
  const formatCounts = (totals: UsageTotals): string[] => [
    format(totals.requests),
    format(totals.inputTokens + totals.cacheWriteTokens),
    format(totals.cacheReadTokens),
    format(totals.outputTokens),
    `${(totals.cacheHitRate * 100).toFixed(1)}%`,
  ];
  // A full id leaves no room for the title in a terminal, and every command accepts a prefix.
  const keyLength = by === 'session' && process.stdout.isTTY ? ID_PREFIX_LENGTH : undefined;
  const rows = [
    [KEY_HEADINGS[by], ...COUNT_HEADINGS],
    ...groups.map(({ key, totals }) => [toSingleLine(key).slice(0, keyLength), ...formatCounts(totals)]),
    ['Total', ...formatCounts(sumUsage(groups.map(({ totals }) => totals)))],
  ];
  const widths = rows.reduce<number[]>(
    (maxima, row) => row.map((cell, column) => Math.max(cell.length, maxima[column] ?? 0)),
    [],
  );
  const formatRow = (row: string[], index: number): string => {
    const line = row
      .map((cell, column) => cell[column === 0 ? 'padEnd' : 'padStart'](widths[column] ?? 0))
      .join('  ');
    const group = groups[index - 1];
    if (!group) return `${applyStyle('bold', line)}\n`;
    const title = toSingleLine(group.session?.title ?? '');
    if (!title) return `${line}\n`;
    return `${line}  ${process.stdout.isTTY ? truncateLine(title, line.length + 3) : title}\n`;
  };
  return rows.map(formatRow).join('');
}

async function addSessionDetails(groups: UsageGroup[], cwd?: string): Promise<DescribedGroup[]> {
  const sessions = await listStoredSessions(process.env, { cwd });
  const detailsById = new Map(sessions.map(({ sessionId, cwd, title }) => [sessionId, { cwd, title }]));
  return groups.map((group) => ({ ...group, session: detailsById.get(group.key) }));
}

/** `hnx-tap usage`. */
export async function runUsageCommand({ by, since, json, ...options }: UsageCommandOptions): Promise<number> {
  const cwd = options.cwd === undefined ? undefined : resolve(options.cwd);
  const usageGroups = await readUsage({
    dshHome: getDshHome(process.env),
    indexDirectory: getIndexDirectory(process.env),
    by,
    cwd,
    since: since === undefined ? undefined : parseSinceOption(since),
    onCorrupt: ({ path }) =>
      printWarning(`${toSingleLine(path)} is damaged or cannot be read, so the totals may be too low.`),
  });
  const groups: DescribedGroup[] = by === 'session' ? await addSessionDetails(usageGroups, cwd) : usageGroups;
  if (json)
    await printListing(
      groups
        .map(({ key, session, totals }) => toJsonLine({ [KEY_FIELDS[by]]: key, ...session, ...totals }))
        .join(''),
    );
  else if (groups.length === 0)
    await writeAndFlush(process.stderr, "No token usage was found in dsh's logs.\n");
  else await printListing(formatTable((await openScreen(process.stdout)).display, by, groups));
  return EXIT.ok;
}
