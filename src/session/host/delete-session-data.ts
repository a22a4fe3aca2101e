/** Deletes the data that hnx-tap itself stores for a session. */
import { hash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { DshProcess } from '../../dsh/process/dsh-process.js';
import { getDshHomeEnv } from '../../dsh/session/history.js';
import { deleteMcpServerNames } from '../../dsh/session/mcp-name-store.js';
import { deleteSettings } from '../../dsh/session/settings-store.js';
import { getTextContent } from '../../mapper/tool-presentation.js';
import { hnxHome } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';
import { getDshHome, getIndexDirectory, readSessionLog } from '../../session-log/index.js';
import { deleteFromIndex } from '../../session-log/search-index/store.js';
import { createInternalError, getErrorMessage } from '../../transport/json-rpc.js';
import { NOTE_START } from '../../transport/records.js';
import { IdempotencyStore } from '../prompts/idempotency-store.js';
import { PromptHistoryStore } from '../prompts/prompt-history-store.js';
import { removeTaskRecord } from '../prompts/task-store.js';
import { deleteCachedSummary } from './stored-sessions.js';

const CLAW_RECORD_KINDS = ['delegation', 'closeout'];

interface PromptData {
  name?: string;
  args?: string;
  source?: { kind?: string };
  content?: unknown[];
}

/** Reads the session's prompt texts from dsh's log. They identify the prompt history entries that lack a `sessionId`. */
export async function readTypedPromptTexts(dsh: DshProcess, sessionId: string): Promise<Set<string>> {
  const entries = tryOrUndefined(() => new PromptHistoryStore(dsh.launchConfig.env).read()) ?? [];
  if (entries.every((entry) => entry.sessionId !== undefined)) return new Set();
  const address = { dshHome: getDshHome(await getDshHomeEnv(dsh)), sessionId };
  // A session whose log is unreadable must still be deletable.
  const log = await readSessionLog(address, { chunks: false }).catch(() => undefined);
  const texts = (log?.events ?? []).flatMap(({ type, data }) => {
    const { name, args = '', source, content } = (data ?? {}) as PromptData;
    if (type === 'command/run') return `/${name} ${String(args).trim()}`;
    if (type !== 'user/message' || source?.kind !== 'user') return [];
    // Attached files follow the typed text, as labels and then as notes.
    const [text = '', ...notes] = getTextContent(content, '').split(NOTE_START);
    const words = text.split(/(?= @)/);
    return Array.from({ length: notes.length + 1 }, (_, count) =>
      words.slice(0, words.length - count).join(''),
    );
  });
  return new Set(texts.map((text) => text.trim()));
}

/** The directory names are those of `RecordStore` in the claw plugin. */
function deleteClawRecords(sessionId: string, env: NodeJS.ProcessEnv): void {
  for (const kind of CLAW_RECORD_KINDS)
    rmSync(join(hnxHome(env), 'claw', kind, hash('sha256', JSON.stringify([sessionId]))), {
      recursive: true,
      force: true,
    });
}

/** A failure in one store does not prevent the deletion from the others. */
export async function deleteSessionData(
  sessionId: string,
  env: NodeJS.ProcessEnv,
  loggedPrompts: ReadonlySet<string>,
): Promise<void> {
  const deletions = [
    () => deleteCachedSummary(env, sessionId),
    () => deleteFromIndex(getIndexDirectory(env), sessionId),
    () => new IdempotencyStore(sessionId, env).deleteFile(),
    () => removeTaskRecord(sessionId, env),
    () => deleteSettings(sessionId, env),
    () => deleteMcpServerNames(sessionId, env),
    () => deleteClawRecords(sessionId, env),
    () => new PromptHistoryStore(env).deleteSession(sessionId, loggedPrompts),
    async () => (await import('../../snapshots/index.js')).deleteSessionSnapshots(sessionId, env),
  ];
  const results = await Promise.allSettled(deletions.map((deletion) => Promise.try<unknown, []>(deletion)));
  const causes = results.flatMap((result) =>
    result.status === 'rejected' ? getErrorMessage(result.reason) : [],
  );
  if (causes.length > 0)
    throw createInternalError(
      `session ${sessionId} is deleted, but some of its data remains: ${causes.join('; ')}`,
    );
}
