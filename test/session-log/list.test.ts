import {
  appendFileSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { loadRecording, RECORDED_VERSIONS } from '../../fixtures/recordings.js';
import { listSessionLogs } from '../../src/session-log/index.js';
import {
  createEvent,
  createLogStore,
  createOversizedFrame,
  createUserMessage,
  encodeFrame,
  encodeLines,
} from './log-store.js';

const createTitleEvent = (seq, title) => createEvent(seq, 'session/title', { title });

function createListableStore() {
  const store = createLogStore();
  function addSession(
    sessionId,
    { rows = [createUserMessage(0, sessionId)], mtimeSeconds = 1, ...options } = {},
  ) {
    const log = store.createLog({ sessionId, ...options });
    log.write(encodeFrame(log.header), ...rows.map((row) => (Buffer.isBuffer(row) ? row : encodeFrame(row))));
    utimesSync(log.path, mtimeSeconds, mtimeSeconds);
    return log;
  }
  const list = (options) => listSessionLogs({ dshHome: store.dshHome, ...options });
  const createFieldLister = (key) => async (options) => (await list(options)).map((session) => session[key]);
  return {
    ...store,
    addSession,
    list,
    listIds: createFieldLister('sessionId'),
    listTitles: createFieldLister('title'),
  };
}

describe('the list of sessions', () => {
  it('is empty before dsh has stored anything', async () => {
    expect(await createListableStore().list()).toEqual([]);
  });

  it('is sorted by updatedAt descending, then by id', async () => {
    const store = createListableStore();
    store.addSession('c', { cwd: '/a' });
    store.addSession('b', { cwd: '/z' });
    store.addSession('d', { mtimeSeconds: 2 });
    expect(await store.listIds()).toEqual(['d', 'b', 'c']);
    const expectedSummary = { sessionId: 'd', cwd: '/project', title: 'd', createdAt: 7, updatedAt: 2000 };
    expect((await store.list())[0]).toEqual(expectedSummary);
  });

  it('uses the last title event, even in the middle of a long log, and ignores nested title objects', async () => {
    const store = createListableStore();
    const createLargeMessage = (seq) => createUserMessage(seq, 'x'.repeat(500_000));
    const nestedTitleEvent = createEvent(5, 'tool/result', { title: 'no', meta: createTitleEvent(0, 'no') });
    store.addSession('s', {
      rows: [
        createUserMessage(0, 'hi'),
        createTitleEvent(1, 'Old'),
        createLargeMessage(2),
        createTitleEvent(3, 'New'),
        createLargeMessage(4),
        nestedTitleEvent,
      ],
    });
    expect(await store.listTitles()).toEqual(['New']);
  });

  it('falls back to the first user message, on one line and truncated at a code point boundary', async () => {
    const store = createListableStore();
    store.addSession('a', {
      rows: [
        createUserMessage(0, 'context', 'plugin'),
        createUserMessage(1, ` a\n\nb${'😀'.repeat(99)}`),
        createUserMessage(2, 'c'),
      ],
    });
    store.addSession('b', { rows: [createUserMessage(0, '')] });
    expect(await store.listTitles()).toEqual([`a b${'😀'.repeat(77)}`, undefined]);
  });

  it('sets `failed` only if the last turn failed', async () => {
    const store = createListableStore();
    const createTurnEvents = (kind) => [
      createEvent(1, 'turn/start'),
      createEvent(2, 'turn/end', { reason: { kind } }),
    ];
    store.addSession('failed', {
      rows: [
        createUserMessage(0, 'hi'),
        ...createTurnEvents('completed'),
        ...createTurnEvents('error'),
        createTitleEvent(3, 'T'),
      ],
    });
    store.addSession('recovered', {
      rows: [createUserMessage(0, 'hi'), ...createTurnEvents('error'), ...createTurnEvents('completed')],
    });
    store.addSession('running', {
      rows: [createUserMessage(0, 'hi'), ...createTurnEvents('error'), createEvent(3, 'turn/start')],
    });
    expect((await store.list()).map(({ failed }) => failed)).toEqual([true, undefined, undefined]);
  });

  it('omits a session without a user message', async () => {
    const store = createListableStore();
    store.addSession('empty', {
      rows: [createUserMessage(0, 'context', 'plugin'), createTitleEvent(1, 'T')],
    });
    expect(await store.listIds()).toEqual([]);
  });

  it.each(RECORDED_VERSIONS)('omits the subagent session of dsh %s', async (version) => {
    const { dshHome, sessionIds } = loadRecording(version, 'subagent');
    expect(sessionIds).toHaveLength(2);
    expect(await listSessionLogs({ dshHome })).toMatchObject([{ sessionId: sessionIds[0], cwd: '/project' }]);
  });

  it('reads an uncompressed log with a BOM, CRLF and blank lines', async () => {
    const store = createListableStore();
    const log = store.createLog({ name: 'session.jsonl' });
    log.write(
      `\ufeff\n${encodeLines(log.header, createUserMessage(0, 'hi'), createTitleEvent(1, 'T'))}`.replaceAll(
        '\n',
        '\r\n\r\n',
      ),
    );
    expect(await store.listTitles()).toEqual(['T']);
  });

  it('tolerates corrupt logs and unrelated files', async () => {
    const store = createListableStore();
    store.addSession('large', {
      rows: [createUserMessage(0, 'hi'), ...Array(9).fill(createOversizedFrame(200, 'x'))],
    });
    store.addSession('partial', { rows: [Buffer.alloc(50), createUserMessage(1, 'hi')] });
    store.createLog({ sessionId: 'noise' }).write('noise');
    mkdirSync(store.createLog({ sessionId: 'directory' }).path, { recursive: true });
    writeFileSync(join(store.dshHome, 'sessions', '.DS_Store'), '');
    expect(await store.listIds()).toEqual(['large', 'partial']);
  });

  it('distinguishes projects that map to the same directory name', async () => {
    const store = createListableStore();
    store.addSession('dash', { cwd: '/a-b' });
    store.addSession('slash', { cwd: '/a/b' });
    expect(await store.listIds({ cwd: '/a-b' })).toEqual(['dash']);
    expect(await store.listIds({ cwd: '/a/b' })).toEqual(['slash']);
  });

  it('treats a trailing slash or a symlink, in the filter or in the log, as the same project', async () => {
    const store = createListableStore();
    const link = join(store.home, 'link');
    symlinkSync(store.project, link, 'junction');
    const pathVariants = { link, plain: store.project, slash: `${store.project}/` };
    for (const [id, cwd] of Object.entries({ ...pathVariants, other: store.home }))
      store.addSession(id, { cwd });
    for (const cwd of Object.values(pathVariants))
      expect(await store.listIds({ cwd })).toEqual(Object.keys(pathVariants));
  });
});

describe("dsh's checkpoint of a session", () => {
  const turnEnd = createEvent(2, 'turn/end', { reason: { kind: 'error' } });
  const rows = [
    createUserMessage(0, 'hi'),
    createTitleEvent(1, 'From the log'),
    turnEnd,
    createEvent(3),
    createEvent(4),
    createEvent(5),
  ];

  it.each([
    ['provides the title if it covers the whole log', {}, 'From the checkpoint'],
    ['is ignored if its seq is behind the log', { seq: 4 }, 'From the log'],
    ['is ignored if its seq is ahead of the log', { seq: 6 }, 'From the log'],
    ['is ignored if it is older than the log', { mtimeSeconds: 0 }, 'From the log'],
    ['is ignored if it belongs to an earlier session with the same id', { createdAt: 6 }, 'From the log'],
    ['is ignored if its title row has another version', { ver: 2 }, 'From the log'],
  ])('%s', async (_name, { seq = 5, mtimeSeconds = 2, createdAt = 7, ver = 1 }, title) => {
    const store = createListableStore();
    store.addSession('s', { rows });
    const path = join(store.dshHome, 'storages', 'session_projcache', 'sessions', 's.json');
    const record = {
      identity: { formatVersion: 0, createdAt },
      rows: { title: { ver, seq, val: 'From the checkpoint' }, titleInput: { val: { first: {} } } },
    };
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, JSON.stringify({ record }));
    utimesSync(path, mtimeSeconds, mtimeSeconds);
    expect(await store.list()).toMatchObject([{ title, failed: true }]);
  });
});

describe('a filtered list', () => {
  /** Returns the listed ids, and the ids of the decoded logs, which are the entries of the new cache. */
  async function listWithEmptyCache(store, filter) {
    const cacheFile = join(store.home, 'titles.json');
    rmSync(cacheFile, { force: true });
    const ids = await store.listIds({ ...filter, cacheFile });
    const { entries } = JSON.parse(readFileSync(cacheFile, 'utf8'));
    return { ids, decoded: entries.map(([path]) => basename(dirname(path))).sort() };
  }

  it('decodes only the logs of its page, and fills the page past an empty session', async () => {
    const store = createListableStore();
    for (const [index, id] of [...'abcdef'].entries())
      store.addSession(id, { mtimeSeconds: 9 - index, ...(id === 'd' && { rows: [] }) });
    expect(await listWithEmptyCache(store, { limit: 2 })).toEqual({ ids: ['a', 'b'], decoded: ['a', 'b'] });
    const after = { updatedAt: 8000, sessionId: 'b' };
    expect(await listWithEmptyCache(store, { limit: 2, after })).toEqual({
      ids: ['c', 'e'],
      decoded: [...'bcde'],
    });
  });

  it('has each session once for any page size, even if timestamps are equal', async () => {
    const store = createListableStore();
    for (const [index, id] of [...'qwertyuiop'].entries())
      store.addSession(id, { mtimeSeconds: index % 3, cwd: `/${index % 4}` });
    const allSessions = await store.list();
    for (const limit of [1, 2, 3, 7]) {
      const pagedSessions = [];
      while (pagedSessions.length < allSessions.length)
        pagedSessions.push(...(await store.list({ limit, after: pagedSessions.at(-1) })));
      expect(pagedSessions).toEqual(allSessions);
      expect(await store.list({ limit, after: pagedSessions.at(-1) })).toEqual([]);
    }
  });

  it('decodes only the logs that match idPrefix', async () => {
    const store = createListableStore();
    for (const id of ['ab', 'ac', 'b', '会话 1']) store.addSession(id);
    expect(await listWithEmptyCache(store, { idPrefix: 'a' })).toEqual({
      ids: ['ab', 'ac'],
      decoded: ['ab', 'ac'],
    });
    expect(await store.listIds({ idPrefix: '会话 ' })).toEqual(['会话 1']);
  });

  it('retains the cache entries of the sessions that it omits', async () => {
    const store = createListableStore();
    const cacheFile = join(store.home, 'titles.json');
    store.addSession('a');
    store.addSession('b', { mtimeSeconds: 2, cwd: '/other' });
    for (const filter of [{}, { limit: 1 }, { idPrefix: 'b' }, { cwd: '/other' }]) {
      await store.list({ ...filter, cacheFile });
      expect(JSON.parse(readFileSync(cacheFile, 'utf8')).entries).toHaveLength(2);
    }
  });
});

describe('the summary cache', () => {
  async function createCachedStore() {
    const store = createListableStore();
    const log = store.addSession('a');
    const cacheFile = join(store.home, 'cache', 'titles.json');
    expect(await store.listTitles({ cacheFile })).toEqual(['a']);
    return { store, log, cacheFile };
  }

  it('is used until the log’s size or mtime changes', async () => {
    const { store, log, cacheFile } = await createCachedStore();
    store.addSession('a', { rows: [createUserMessage(0, 'b')] });
    expect(await store.listTitles({ cacheFile })).toEqual(['a']);
    appendFileSync(log.path, encodeFrame(createTitleEvent(1, 'Renamed')));
    expect(await store.listTitles({ cacheFile })).toEqual(['Renamed']);
  });

  it('reads and writes format 3', async () => {
    const store = createListableStore();
    const cacheFile = join(store.home, 'titles.json');
    const listedLog = store.addSession('listed', { mtimeSeconds: 3 });
    const hiddenLog = store.addSession('hidden', { mtimeSeconds: 2, rows: [] });
    const headerlessLog = store.createLog({ sessionId: 'headerless' });
    headerlessLog.write('invalid');
    utimesSync(headerlessLog.path, 1, 1);
    const createEntry = ({ path }, summary) => [
      path,
      `${statSync(path).size} ${statSync(path).mtimeMs}`,
      summary,
    ];
    const formatCache = (title) =>
      JSON.stringify({
        format: 3,
        entries: [
          createEntry(listedLog, {
            kind: 'listed',
            sessionId: 'listed',
            cwd: '/project',
            createdAt: 7,
            title,
            failed: false,
            damaged: false,
          }),
          createEntry(hiddenLog, { kind: 'hidden', cwd: '/project', damaged: false }),
          createEntry(headerlessLog, { kind: 'unnamed', damaged: true }),
        ],
      });
    await store.list({ cacheFile });
    expect(readFileSync(cacheFile, 'utf8')).toBe(formatCache('listed'));

    writeFileSync(cacheFile, formatCache('Cached'));
    const corruptPaths = [];
    const onCorrupt = ({ path }) => corruptPaths.push(path);
    const sessions = await listSessionLogs({ dshHome: store.dshHome, cacheFile, onCorrupt });
    expect(sessions).toMatchObject([{ title: 'Cached' }]);
    expect(corruptPaths).toEqual([headerlessLog.path]);
  });

  it('removes the entry of a deleted session', async () => {
    const { store, log, cacheFile } = await createCachedStore();
    rmSync(log.directory, { recursive: true });
    expect(await store.list({ cacheFile })).toEqual([]);
    expect(JSON.parse(readFileSync(cacheFile, 'utf8')).entries).toEqual([]);
  });

  it('is ignored if it is corrupt or unwritable', async () => {
    const { store, cacheFile } = await createCachedStore();
    const validCache = readFileSync(cacheFile, 'utf8');
    for (const text of [validCache.slice(0, 40), 'null', validCache.replace('"title":"a"', '"title":5')]) {
      writeFileSync(cacheFile, text);
      expect(await store.listTitles({ cacheFile })).toEqual(['a']);
    }
    expect(await store.listTitles({ cacheFile: join(cacheFile, 'below-a-file') })).toEqual(['a']);
  });
});
