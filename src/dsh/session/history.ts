/** Reads a session's history from dsh's log. */

import { newIdPrefix, type SessionEvent } from '../../mapper/events.js';
import type { JobTracker } from '../../mapper/job-tracker.js';
import type { KnownEvent } from '../../mapper/log-data.js';
import { mapHistory } from '../../mapper/session-mapper.js';
import { getStringArgument, parseArguments, SHELL_TOOLS } from '../../mapper/tool-presentation.js';
import { tryOrUndefined } from '../../os/try.js';
import { normalizeNestedCall } from '../../transport/nested-calls.js';
import type { HistoryRow } from '../../transport/records.js';
import { formatUnreadableRowWarning } from '../failures.js';
import type { DshProcess } from '../process/dsh-process.js';
import type { DshSession } from './dsh-session.js';

const MAIN_ARGUMENTS = ['command', 'file_path', 'pattern', 'url', 'query', 'description'];

type Warn = (message: string) => void;

interface SessionLocation {
  id: string;
  cwd: string;
}

/**
 * Returns the variables that locate dsh's logs. A wrapper can change them, so the plugin is queried if it is connected.
 */
export const getDshHomeEnv = ({
  controlSocket,
  settings: { env },
}: DshProcess): Promise<NodeJS.ProcessEnv> =>
  controlSocket.state.kind === 'up' ? controlSocket.request('home').catch(() => env) : Promise.resolve(env);

async function readLogRows(
  env: NodeJS.ProcessEnv,
  { id, cwd }: SessionLocation,
  warn: Warn,
): Promise<HistoryRow[]> {
  const { getDshHome, readSessionLog } = await import('../../session-log/index.js');
  const home = getDshHome(env);
  // A history needs only commits, and most of a log is deltas.
  const log = await readSessionLog({ dshHome: home, sessionId: id, cwd }, { chunks: false });
  const gaps = log?.gaps ?? [`the history of session ${id} is not shown: its log is not in ${home}.`];
  for (const gap of gaps) warn(gap);
  return log?.events.map((event) => [event]) ?? [];
}

const mapRows = (
  rows: HistoryRow[],
  { id, cwd }: SessionLocation,
  warn: Warn,
  runningJobs?: JobTracker['running'],
): SessionEvent[] =>
  mapHistory(rows, {
    cwd,
    idPrefix: newIdPrefix(),
    runningJobs,
    onUnreadable: (row) => warn(formatUnreadableRowWarning(id, row)),
  });

/** Drops all `mode` events, and all but the latestEvents `title` and `context` event. */
function selectVisibleEvents(events: SessionEvent[]): SessionEvent[] {
  const latestEvents = ['title', 'context'].flatMap(
    (kind) => events.findLast(({ type }) => type === kind) ?? [],
  );
  return [...events.filter(({ type }) => !['mode', 'title', 'context'].includes(type)), ...latestEvents];
}

/** Tool views require a running dsh. Without one, the title of a call is its main argument. */
function addFallbackView([event]: HistoryRow): HistoryRow {
  // The mapper reports a row that cannot be converted.
  const { type, data } = (tryOrUndefined(() => normalizeNestedCall(event)) ?? event) as KnownEvent;
  if (type !== 'tool/call' || !data) return [event];
  const input = parseArguments(data.arguments);
  const subject = MAIN_ARGUMENTS.map((name) => getStringArgument(input, name)).find(Boolean);
  if (!subject) return [event];
  return [
    event,
    SHELL_TOOLS.includes(data.name)
      ? { card: 'terminal', title: subject }
      : { card: 'generic', title: `${data.name} ${subject}` },
  ];
}

/** The history of a session that no dsh has open. */
export async function readStoredHistory(
  env: NodeJS.ProcessEnv,
  session: SessionLocation,
  warn: Warn,
): Promise<SessionEvent[]> {
  return selectVisibleEvents(
    mapRows((await readLogRows(env, session, warn)).map(addFallbackView), session, warn),
  );
}

export async function readHistory(session: DshSession, warn: Warn): Promise<SessionEvent[]> {
  const { id, tap, dsh, mapper } = session;
  const rows = await tap
    .request('history', id)
    .catch(async () => readLogRows(await getDshHomeEnv(dsh), session, warn));
  if (tap.isConnected) await (await import('./history-images.js')).loadImageData(tap, rows);
  const events = mapRows(rows, session, warn, mapper.cards.jobs.running);
  let isInPlanMode = false;
  for (const event of events) {
    if (event.type === 'mode') isInPlanMode = event.plan ?? isInPlanMode;
    if (event.type === 'tool_result') mapper.cards.reserve(event.call.id);
  }
  if (isInPlanMode && !tap.isConnected)
    warn(
      `session ${id} is in plan mode, which it can leave only with the tap. Without the tap, its prompts are rejected. Run \`hnx-tap doctor\`.`,
    );
  return selectVisibleEvents(events);
}
