import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { loadRecording, RECORDED_VERSIONS } from '../../fixtures/recordings.js';
import { acquireLock } from '../../src/os/lock.js';
import { getIndexDirectory, listSessionLogs } from '../../src/session-log/index.js';
import { scanProjectLogs } from '../../src/session-log/scan.js';
import { deleteFromIndex, visitIndexEntries } from '../../src/session-log/search-index/store.js';
import { createEvent, createLogStore, createUserMessage, encodeFrame } from './log-store.js';

const createReply = (seq, ...content) => createEvent(seq, 'assistant/message', { message: { content } });

function createSearchFixture() {
  const store = createLogStore();
  const indexDirectory = getIndexDirectory(store.env);
  const listIndexFiles = () => readdirSync(indexDirectory).map((name) => join(indexDirectory, name));
  return {
    indexDirectory,
    listIndexFiles,
    readIndexBytes: () => Buffer.concat(listIndexFiles().map((path) => readFileSync(path))),
    writeLog(sessionId, events, fields = {}) {
      const log = store.createLog({ sessionId, ...fields });
      log.write(encodeFrame(log.header), encodeFrame(...events));
      return log;
    },
    async findSnippets(search, options = {}) {
      const sessions = await listSessionLogs({ dshHome: store.dshHome, indexDirectory, search, ...options });
      return Object.fromEntries(sessions.map(({ sessionId, snippet }) => [sessionId, snippet]));
    },
  };
}

describe('search', () => {
  it.each([
    ['a different case', 'Fix the CART total', 'cart'],
    ['a different case outside ASCII', 'Проверь ОТЧЁТ', 'отчёт'],
    ['two CJK characters', '请修复购物车的错误', '购物'],
    ['pattern syntax', 'call f(a.*b) [now]', '(a.*b) ['],
    ['characters that JSON escapes', 'open "C:\\tmp" now', '"c:\\tmp"'],
    ['another normalization form', 'caf\u00e9', 'cafe\u0301'],
  ])('matches %s, with and without the index', async (_name, text, query) => {
    const { writeLog, findSnippets } = createSearchFixture();
    writeLog('match', [createUserMessage(0, text)]);
    writeLog('other', [createUserMessage(0, 'call f(aXb) n')]);
    expect(await findSnippets(query)).toEqual({ match: text });
    expect(await findSnippets(query)).toEqual({ match: text });
  });

  it('searches only the messages and the latest title of top-level sessions', async () => {
    const { writeLog, findSnippets, readIndexBytes } = createSearchFixture();
    writeLog('s', [
      createUserMessage(0, 'question @a\n\n⟦@a is the path "/a"⟧\n```\nexcluded\n```'),
      createUserMessage(1, 'excluded', 'runtime-context'),
      createEvent(2, 'system/message', { message: { content: [{ type: 'text', text: 'excluded' }] } }),
      createReply(3, { type: 'reasoning', text: 'excluded' }, { type: 'text', text: 'answer' }),
      createEvent(4, 'tool/result', { message: { content: [{ type: 'text', text: 'excluded' }] } }),
      createEvent(5, 'session/title', { title: 'excluded' }),
      createEvent(6, 'session/title', { title: 'Renamed' }),
    ]);
    writeLog('child', [createUserMessage(0, 'excluded')], { origin: 'subagent', parentSession: 's' });
    expect(await findSnippets('answer')).toEqual({ s: 'answer' });
    expect(await findSnippets('renamed')).toEqual({ s: 'Renamed' });
    expect(await findSnippets('excluded')).toEqual({});
    expect(readIndexBytes().includes('excluded')).toBe(false);
  });

  it.each(RECORDED_VERSIONS)('finds a reply in a log of dsh %s', async (version) => {
    const { dshHome, sessionIds } = loadRecording(version, 'reasoning');
    expect(await listSessionLogs({ dshHome, search: 'IS 42' })).toMatchObject([
      { sessionId: sessionIds[0], snippet: 'It is 42.' },
    ]);
  });

  it('truncates a snippet to one line without splitting a surrogate pair', async () => {
    const { writeLog, findSnippets } = createSearchFixture();
    writeLog('s', [createUserMessage(0, `${'😀'.repeat(50)}\nquery\n${'😀'.repeat(50)}`)]);
    expect(await findSnippets('query')).toEqual({ s: `…${'😀'.repeat(11)} query ${'😀'.repeat(31)}…` });
  });

  it('reports a corrupt log once per search, and searches its readable part', async () => {
    const { writeLog, findSnippets } = createSearchFixture();
    const { path } = writeLog('s', [createUserMessage(0, 'first')]);
    appendFileSync(path, Buffer.concat([Buffer.from('garbage'), encodeFrame(createUserMessage(2, 'last'))]));
    const onCorrupt = vi.fn();
    expect(await findSnippets('last', { onCorrupt })).toEqual({ s: 'last' });
    expect(await findSnippets('absent', { onCorrupt })).toEqual({});
    expect(onCorrupt.mock.calls).toMatchObject([[{ path }], [{ path }]]);
  });
});

describe('the search index', () => {
  it('follows a log that grows, is rewritten and is removed', async () => {
    const { writeLog, findSnippets, readIndexBytes } = createSearchFixture();
    const { path, directory } = writeLog('s', [createUserMessage(0, 'first')]);
    expect(await findSnippets('second')).toEqual({});
    appendFileSync(path, encodeFrame(createUserMessage(1, 'second')));
    expect(await findSnippets('second')).toEqual({ s: 'second' });
    writeLog('s', [createUserMessage(0, 'third')]);
    expect(await findSnippets('second')).toEqual({});
    rmSync(directory, { recursive: true });
    expect(await findSnippets('third')).toEqual({});
    expect(readIndexBytes().includes('third')).toBe(false);
  });

  it('is not rewritten by a search of unchanged logs, or of one directory', async () => {
    const { writeLog, findSnippets, listIndexFiles } = createSearchFixture();
    for (const name of ['a', 'b']) writeLog(name, [createUserMessage(0, 'text')], { cwd: `/${name}` });
    await findSnippets('text');
    const getInodes = () => listIndexFiles().map((path) => statSync(path).ino);
    const inodes = getInodes();
    expect(await findSnippets('text', { cwd: '/a' })).toEqual({ a: 'text' });
    expect(getInodes()).toEqual(inodes);
  });

  it.skipIf(process.platform === 'win32')('is accessible only to the user', async () => {
    const { writeLog, findSnippets, listIndexFiles, indexDirectory } = createSearchFixture();
    writeLog('s', [createUserMessage(0, 'text')]);
    await findSnippets('text');
    const modes = [indexDirectory, ...listIndexFiles()].map((path) => statSync(path).mode & 0o777);
    expect(modes).toEqual([0o700, 0o600]);
  });

  it.each([
    ['empty', () => ''],
    ['truncated', (bytes) => bytes.subarray(0, -10)],
    ['modified', (bytes) => Buffer.from(bytes).fill('x', bytes.indexOf('query'), bytes.indexOf('query') + 1)],
  ])('rebuilds a shard that is %s', async (_name, corruptBytes) => {
    const { writeLog, findSnippets, listIndexFiles, readIndexBytes } = createSearchFixture();
    writeLog('s', [createUserMessage(0, 'query')]);
    await findSnippets('query');
    const intactBytes = readIndexBytes();
    writeFileSync(listIndexFiles()[0], corruptBytes(intactBytes));
    expect(await findSnippets('query')).toEqual({ s: 'query' });
    expect(readIndexBytes()).toEqual(intactBytes);
  });

  it('is not required for a search while another writer holds the lock', async () => {
    const { writeLog, findSnippets, listIndexFiles, indexDirectory } = createSearchFixture();
    writeLog('s', [createUserMessage(0, 'query')]);
    mkdirSync(indexDirectory, { recursive: true });
    using _lock = await acquireLock(`${indexDirectory}.lock`);
    expect(await findSnippets('query')).toEqual({ s: 'query' });
    expect(listIndexFiles()).toEqual([]);
  });

  it("removes a deleted session's bytes, also from a temporary file and another version", async () => {
    const { writeLog, findSnippets, listIndexFiles, readIndexBytes, indexDirectory } = createSearchFixture();
    const { directory } = writeLog('会话/1', [createUserMessage(0, 'private text')]);
    for (let index = 0; index < 64; index++) writeLog(`s${index}`, [createUserMessage(0, 'other text')]);
    await findSnippets('text');
    const bytes = readIndexBytes();
    expect(bytes.includes('private')).toBe(true);
    for (const path of [`${listIndexFiles()[0]}.new`, join(indexDirectory, 'v99-0.shard')])
      writeFileSync(path, bytes);
    rmSync(directory, { recursive: true });
    await deleteFromIndex(indexDirectory, '会话/1');
    expect(readIndexBytes().includes('private')).toBe(false);
    expect(Object.keys(await findSnippets('text'))).toHaveLength(64);
  });

  it('does not store a session that is deleted during a search', async () => {
    const { writeLog, readIndexBytes, indexDirectory } = createSearchFixture();
    const { directory } = writeLog('s', [createUserMessage(0, 'private text')]);
    const logs = [...scanProjectLogs(dirname(directory))];
    await visitIndexEntries(logs, { indexDirectory }, () => rmSync(directory, { recursive: true }));
    expect(readIndexBytes().includes('private')).toBe(false);
  });
});
