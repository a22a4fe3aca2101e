import { writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { SessionEvent } from '../../mapper/events.js';
import type { Session } from '../../session/api.js';
import { getErrorMessage, UsageError } from '../exit.js';
import { getShortSessionId } from '../terminal/text.js';
import type { Card } from '../terminal/view.js';
import { formatTranscript } from './transcript-markdown.js';

/** dsh's result has only the tail of a long output, whereas `cards` have the output that was streamed. */
function restoreFullOutput(events: SessionEvent[], cards: Card[]): SessionEvent[] {
  const callsById = new Map(cards.filter(({ owner }) => !owner).map(({ call }) => [call.id, call]));
  return events.map((event) =>
    (event.type === 'tool_result' && event.call.background !== 'running') || event.type === 'job_end'
      ? { ...event, call: callsById.get(event.call.id) ?? event.call }
      : event,
  );
}

function resolveExportPath({ id, cwd }: Pick<Session, 'id' | 'cwd'>, argument: string | undefined): string {
  const timestamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '');
  const path =
    argument?.replace(/^(["'])(.*)\1$/, '$2') ??
    `session-${getShortSessionId(id).replace(/\W/g, '_')}-${timestamp}.md`;
  return path.startsWith('~/') ? join(homedir(), path.slice(2)) : resolve(cwd, path);
}

/** Writes the conversation to a new file that only the user can read, and resolves with its path. */
export async function exportConversation(
  session: Pick<Session, 'id' | 'cwd'>,
  { events, cards }: { events: SessionEvent[]; cards: Card[] },
  argument: string | undefined,
): Promise<string> {
  const path = resolveExportPath(session, argument);
  const markdown = formatTranscript(session, restoreFullOutput(events, cards));
  try {
    await writeFile(path, markdown, { flag: 'wx', mode: 0o600 });
  } catch (error) {
    const isExisting = (error as NodeJS.ErrnoException).code === 'EEXIST';
    const cause = isExisting ? 'it already exists. Pass another file name' : getErrorMessage(error);
    throw new UsageError(`cannot export to ${path}: ${cause}.`);
  }
  return path;
}
