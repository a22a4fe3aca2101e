/** Reads one log or lists all logs once, in a new process, and prints the duration and the result. */
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import type { Json } from '../../fixtures/raw-client.js';
import { mapHistory } from '../../src/mapper/index.js';
import { listSessionLogs, readSessionLog } from '../../src/session-log/index.js';
import { measureTime } from '../report.js';

export interface ReaderJob {
  dshHome: string;
  /** The session to read. Without one, all are listed. */
  sessionId?: string;
  cacheFile?: string;
  limit?: number;
  /** The directory of harness-nexus's daemon modules. If set, harness-nexus is measured. */
  nexus?: string;
}

/** `value` is the session's replies, or the titles. */
export interface ReaderSample {
  ms: number;
  value: string[];
}

const { dshHome, sessionId, cacheFile, limit, nexus } = (await json(process.stdin)) as ReaderJob;

async function runCandidate(): Promise<string[]> {
  if (!sessionId)
    return (await listSessionLogs({ dshHome, cacheFile, limit })).map(({ title = '' }) => title);
  const { events = [] } = (await readSessionLog({ dshHome, sessionId }, { chunks: false })) ?? {};
  return mapHistory(
    events.map((event) => [event]),
    { cwd: '/project', idPrefix: 'b', onUnreadable: console.error },
  ).flatMap((event) => (event.type === 'text' ? event.text : []));
}

const peer = nexus && (await import(pathToFileURL(join(nexus, 'dsh-sessions.js')).href));

const decodeRows = (path: string): Json[] =>
  peer.decodeTranscript(readFileSync(path), peer.nativeZstd(), Infinity);

/** The peer's limits on sessions and rows are disabled, so that both variants process all the input. */
function runBaseline(): string[] {
  const root = join(dshHome, 'sessions');
  if (!sessionId) {
    const fs = { readdir: readdirSync, readFile: readFileSync, stat: statSync };
    const listedSessions = peer.dshListSessions(root, fs, peer.nativeZstd(), { maxSessions: Infinity });
    return listedSessions.map(({ title }: { title: string }) => title);
  }
  return peer
    .dshHistoryItems(decodeRows(peer.findTranscript(root, sessionId, readdirSync)))
    .flatMap(({ event }: { event?: { kind: string; delta: string } }) =>
      event?.kind === 'message_delta' ? event.delta : [],
    );
}

console.log(JSON.stringify(await measureTime(peer ? runBaseline : runCandidate)));
