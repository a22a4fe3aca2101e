/** The rows of `hnx-tap agents`: their order and their text. */

import prettyMs from 'pretty-ms';
import { escapeInvisible } from '../../mapper/escape.js';
import type { WorktreeTask } from '../../worktrees/task-record.js';
import type { TrackedSession } from '../terminal/attention-tracker.js';
import type { Style } from '../terminal/display.js';
import { getShortSessionId } from '../terminal/text.js';

const MAX_CELL_CHARS = 500;

export interface ChangedLines {
  added: number;
  removed: number;
}

export interface AgentRow extends TrackedSession {
  cwd: string;
  /** True if a daemon has the session open. */
  isLive: boolean;
  /** True if that daemon runs this build. */
  isOwnBuild?: boolean;
  /** Set if the session works in a worktree. */
  task?: WorktreeTask;
  /** In milliseconds since the epoch. */
  createdAt?: number;
  tokens?: number;
  changedLines?: ChangedLines;
  /** The running tool call. */
  activity?: string;
}

export const COLUMN_NAMES = ['id', 'state', 'name', 'branch', 'age', 'tokens', 'lines', 'activity'] as const;

export type ColumnName = (typeof COLUMN_NAMES)[number];

const STATE_ORDER: AgentRow['state'][] = [
  'waiting',
  'failed',
  'interrupted',
  'busy',
  'idle',
  'stored',
  'closed',
];

export const STATE_STYLES: Record<AgentRow['state'], Style> = {
  waiting: 'yellow',
  failed: 'red',
  interrupted: 'red',
  busy: 'cyan',
  idle: 'green',
  stored: 'dim',
  closed: 'dim',
};

const compactNumberFormat = new Intl.NumberFormat('en', { notation: 'compact' });

/** Sorts by state, and then newest first. A session's activity never moves its row. */
export const sortRows = (rows: AgentRow[]): AgentRow[] =>
  rows.toSorted(
    (a, b) =>
      STATE_ORDER.indexOf(a.state) - STATE_ORDER.indexOf(b.state) ||
      (b.createdAt ?? 0) - (a.createdAt ?? 0) ||
      a.sessionId.localeCompare(b.sessionId),
  );

export const toCellText = (text = ''): string =>
  escapeInvisible(text.slice(0, MAX_CELL_CHARS).toWellFormed().replace(/\s+/g, ' ').trim());

/** False for a task whose start was interrupted. Its row has the worktree's directory in place of a session id. */
export const hasSession = ({ sessionId, cwd }: AgentRow): boolean => sessionId !== cwd;

const formatId = (row: AgentRow): string => (hasSession(row) ? getShortSessionId(row.sessionId) : '-');

export const describeRow = (row: AgentRow): string => `${toCellText(row.name)} (${formatId(row)})`;

export const formatChangedLines = ({ changedLines }: AgentRow): string =>
  changedLines ? `+${changedLines.added} -${changedLines.removed}` : '';

export const formatCells = (row: AgentRow): Record<ColumnName, string> => ({
  id: formatId(row),
  state: row.state,
  name: toCellText(row.name),
  branch: toCellText(row.task?.branch),
  age: row.createdAt ? prettyMs(Math.max(1000, Date.now() - row.createdAt), { compact: true }) : '',
  tokens: row.tokens ? compactNumberFormat.format(row.tokens) : '',
  lines: formatChangedLines(row),
  activity: toCellText(row.request ?? row.activity),
});

/** Returns, for example, `1 waiting · 2 busy`. */
export const formatStateCounts = (rows: AgentRow[]): string =>
  [...Map.groupBy(rows, ({ state }) => state)]
    .map(([state, group]) => `${group.length} ${state}`)
    .join(' · ');
