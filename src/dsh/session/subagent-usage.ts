/** Reads the token usage of a stored session's subagents, each of which has its own log. */

import { statSync } from 'node:fs';
import { join } from 'node:path';
import type { SessionEvent } from '../../mapper/events.js';
import { mapHistory } from '../../mapper/session-mapper.js';
import { tryOrUndefined } from '../../os/try.js';
import {
  findLogInDirectory,
  getDshHome,
  getProjectDirectories,
  listDirectory,
} from '../../session-log/locate.js';
import { readSessionLog } from '../../session-log/read.js';
import { readHeader } from '../../session-log/summary.js';
import type { HistoryRow, LogEvent, LogHeader } from '../../transport/records.js';

// A file's modification time can be coarser than an event's time.
const MTIME_TOLERANCE_MS = 2000;

/** Epoch ms of the latest message of the user, or of a later command that has started a turn. */
function getTaskStartTime(events: LogEvent[]): number | undefined {
  const lastTurnIndex = events.findLastIndex(({ type }) => type === 'turn/start');
  return events.findLast(({ type, data }, index) =>
    type === 'command/run'
      ? index < lastTurnIndex
      : type === 'user/message' && (data as { source?: { kind?: string } })?.source?.kind === 'user',
  )?.time;
}

/**
 * The headers of the subagent logs modified since `startTime`, in all projects: a subagent can have a different cwd
 * than its parent.
 */
function listSubagentHeaders(home: string, startTime: number): LogHeader[] {
  const readRecentHeader = (directory: string): LogHeader | undefined => {
    const file = findLogInDirectory(directory);
    return file && statSync(file.path).mtimeMs >= startTime - MTIME_TOLERANCE_MS
      ? readHeader(file)
      : undefined;
  };
  return getProjectDirectories(home)
    .flatMap((project) =>
      (tryOrUndefined(() => listDirectory(project)) ?? []).map((name) => join(project, name)),
    )
    .flatMap((directory) => tryOrUndefined(() => readRecentHeader(directory)) ?? [])
    .filter(({ origin }) => origin === 'subagent');
}

/** The `usage` events of the subagents of the session's latest task, at any depth, each inside a `subagent` event. */
export async function readSubagentUsage(
  env: NodeJS.ProcessEnv,
  { id, cwd }: { id: string; cwd: string },
): Promise<SessionEvent[]> {
  const home = getDshHome(env);
  const readEvents = async (sessionId: string, directory?: string): Promise<LogEvent[]> =>
    (await readSessionLog({ dshHome: home, sessionId, cwd: directory }, { chunks: false }))?.events ?? [];
  const startTime = getTaskStartTime(await readEvents(id, cwd));
  if (startTime === undefined) return [];
  const headers = listSubagentHeaders(home, startTime);
  const usage: SessionEvent[] = [];
  // The loop also visits the ids that it adds.
  const sessionIds = new Set([id]);
  for (const parentId of sessionIds) {
    for (const child of headers.filter(({ parentSession }) => parentSession === parentId)) {
      sessionIds.add(child.id);
      // A forked subagent's log starts with its parent's events.
      const rows = (await readEvents(child.id, child.cwd))
        .filter(({ time }) => time >= Math.max(startTime, child.createdAt))
        .map((event): HistoryRow => [event]);
      for (const event of mapHistory(rows, { cwd, idPrefix: '', onUnreadable: () => {} }))
        if (event.type === 'usage')
          usage.push({ type: 'subagent', sessionId: child.id, title: 'Subagent', event });
    }
  }
  return usage;
}
