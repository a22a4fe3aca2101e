import { resolve } from 'node:path';
import { createQueryPattern, describeInvalidQuery } from '../../session-log/search.js';
import { EXIT, UsageError } from '../exit.js';
import { printWarning, writeAndFlush } from '../process.js';
import { abbreviateHome, describeDamagedLog, formatAge } from '../sessions/format.js';
import { type KnownSession, listKnownSessions } from '../sessions/known-sessions.js';
import { printListing } from '../sessions/output.js';
import type { Display, Style } from '../terminal/display.js';
import { openScreen } from '../terminal/screen.js';
import { toJsonLine, toSingleLine } from '../terminal/text.js';

const { stdout } = process;
const INDENT = '  ';
const STATE_STYLES: Partial<Record<KnownSession['state'], Style>> = {
  stored: 'dim',
  waiting: 'yellow',
  failed: 'red',
  interrupted: 'red',
};

function formatSessionRow(
  { applyStyle, truncateLine }: Display,
  { sessionId, state, updatedAt, title = '' }: KnownSession,
  stateWidth: number,
): string {
  const idColumn = `${INDENT}${toSingleLine(sessionId)}  `;
  const stateColumns = `${state.padEnd(stateWidth)}  ${formatAge(updatedAt).padStart(8)}  `;
  const titleColumn = stdout.isTTY
    ? truncateLine(toSingleLine(title), idColumn.length + stateColumns.length + 1)
    : toSingleLine(title);
  return `${idColumn}${applyStyle(STATE_STYLES[state] ?? 'green', stateColumns)}${titleColumn}\n`;
}

function formatSnippetRow({ applyStyle, truncateLine }: Display, snippet: string, pattern: RegExp): string {
  const indent = INDENT.repeat(2);
  const line = stdout.isTTY ? truncateLine(toSingleLine(snippet), indent.length + 1) : toSingleLine(snippet);
  return `${indent}${line.replace(pattern, (match) => applyStyle('yellow', match))}\n`;
}

function formatRequestRow({ applyStyle, truncateLine }: Display, waitingFor: string): string {
  const indent = INDENT.repeat(2);
  const line = `Waiting for: ${toSingleLine(waitingFor)}`;
  return `${indent}${applyStyle('yellow', stdout.isTTY ? truncateLine(line, indent.length + 1) : line)}\n`;
}

function formatByDirectory(display: Display, sessions: KnownSession[], search = ''): string {
  const stateWidth = sessions.reduce((width, { state }) => Math.max(width, state.length), 'waiting'.length);
  const pattern = createQueryPattern(toSingleLine(search));
  const formatRow = (session: KnownSession): string =>
    formatSessionRow(display, session, stateWidth) +
    (session.waitingFor ? formatRequestRow(display, session.waitingFor) : '') +
    (session.snippet ? formatSnippetRow(display, session.snippet, pattern) : '');
  return [...Map.groupBy(sessions, ({ cwd }) => cwd)]
    .map(
      ([cwd, group]) =>
        `${display.applyStyle('bold', toSingleLine(abbreviateHome(cwd)))}\n${group.map(formatRow).join('')}`,
    )
    .join('\n');
}

interface SessionsCommandOptions {
  cwd?: string;
  search?: string;
  state?: KnownSession['state'];
  json?: boolean;
}

/** `hnx-tap sessions`. */
export async function runSessionsCommand({
  cwd,
  search,
  state,
  json,
}: SessionsCommandOptions): Promise<number> {
  const invalidQueryCause = search === undefined ? undefined : describeInvalidQuery(search);
  if (invalidQueryCause) throw new UsageError(invalidQueryCause);
  const knownSessions = await listKnownSessions({
    cwd: cwd === undefined ? undefined : resolve(cwd),
    search,
    onCorrupt: (log) => printWarning(describeDamagedLog(log)),
  });
  const sessions = knownSessions.filter((session) => !state || session.state === state);
  if (json) await printListing(sessions.map(toJsonLine).join(''));
  else if (sessions.length > 0)
    await printListing(formatByDirectory((await openScreen(stdout)).display, sessions, search));
  else if (state) await writeAndFlush(process.stderr, `No matching session has the state ${state}.\n`);
  else
    await writeAndFlush(
      process.stderr,
      search === undefined
        ? 'No sessions yet. `hnx-tap chat` or `hnx-tap run <prompt>` starts one.\n'
        : `No session contains "${toSingleLine(search)}".\n`,
    );
  return EXIT.ok;
}
