import { resolve } from 'node:path';
import { resolveRealPath } from '../../os/sandbox-paths.js';
import { listStoredSessions } from '../../session/host/stored-sessions.js';
import type { Conversation } from '../conversation/conversation.js';
import { UsageError } from '../exit.js';
import { abbreviateHome, describeDamagedLog, formatAge } from '../sessions/format.js';
import { hasActivity, listKnownSessions } from '../sessions/known-sessions.js';
import { pickChoice } from './picker.js';

async function searchSessions(search: string): Promise<Map<string, string>> {
  const sessions = await listStoredSessions(process.env, { search });
  return new Map(sessions.map(({ sessionId, snippet = '' }) => [sessionId, snippet]));
}

/** Lists the sessions of `cwd` before the others, newest first. Resolves with the selected id. */
export async function pickSession(
  conversation: Conversation,
  cwd: string,
  excludedId?: string,
): Promise<string | undefined> {
  const sessions = await listKnownSessions({
    onCorrupt: (log) => conversation.printMessage('yellow', describeDamagedLog(log)),
  });
  const candidates = sessions.filter((session) => session.sessionId !== excludedId && hasActivity(session));
  if (candidates.length === 0) throw new UsageError('there is no earlier session to resume.');
  const realCwd = resolveRealPath(resolve(cwd));
  const isCurrentDirectory = new Map(
    [...new Set(candidates.map((session) => session.cwd))].map((path) => [
      path,
      resolveRealPath(path) === realCwd,
    ]),
  );
  const choices = candidates
    .toSorted((a, b) => Number(isCurrentDirectory.get(b.cwd)) - Number(isCurrentDirectory.get(a.cwd)))
    .map(({ sessionId, title, updatedAt, state, cwd: directory }) => ({
      note: formatAge(updatedAt).padStart(8),
      label: [
        title || sessionId,
        state !== 'stored' && state,
        !isCurrentDirectory.get(directory) && abbreviateHome(directory),
      ]
        .filter(Boolean)
        .join(' · '),
      value: sessionId,
    }));
  return pickChoice(conversation, 'Resume a session', choices, searchSessions);
}
