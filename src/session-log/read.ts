import { resolveRealPath } from '../os/sandbox-paths.js';
import type { LogEvent, LogHeader } from '../transport/records.js';
import { findLog, getSessionDirectories, type SessionAddress } from './locate.js';
import { createFallbackHeader, LogReader, type SessionLogSink } from './reader.js';

export interface SessionLog {
  header: LogHeader;
  events: LogEvent[];
  /** One message for each corrupt range. A truncated last frame is not reported. */
  gaps: string[];
}

/** Reads a session's log. Resolves with undefined if there is none for `cwd`, and rejects on an I/O error. */
export async function readSessionLog(
  address: SessionAddress,
  { chunks }: Pick<SessionLogSink, 'chunks'> = {},
): Promise<SessionLog | undefined> {
  const { sessionId, cwd } = address;
  // A session that was opened through a symlink is stored under the link's path, which cannot be derived from `cwd`.
  const file =
    findLog(getSessionDirectories(address)) ?? findLog(getSessionDirectories({ ...address, cwd: undefined }));
  if (!file) return undefined;
  const sessionLog: SessionLog = { header: createFallbackHeader(sessionId, file), events: [], gaps: [] };
  await new LogReader(sessionId, file, {
    onHeader: (header) => {
      sessionLog.header = header;
    },
    onEvents: (events) => {
      for (const event of events) sessionLog.events.push(event);
    },
    onGap: (message) => sessionLog.gaps.push(message),
    chunks,
  }).readNewEvents();
  const storedCwd = sessionLog.header.cwd;
  return cwd && storedCwd && resolveRealPath(storedCwd) !== resolveRealPath(cwd) ? undefined : sessionLog;
}
