import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createFixtureEnv } from '../../fixtures/agent/command.js';
import { RawClient } from '../../fixtures/raw-client.js';
import { loadRecording, parseRows } from '../../fixtures/recordings.js';
import { MAX_LINE_CHARS } from '../../src/transport/json-lines.js';
import { cliCommand, createTestEnvironment } from '../support/environment.js';

async function openFixtureSession(variables = {}, args = []) {
  const testEnv = await createTestEnvironment({ name: '家 #1' });
  const argvFile = join(testEnv.home, 'argv');
  const env = createFixtureEnv({ FIXTURE_ARGV_FILE: argvFile, ...variables });
  const readSpawnArgs = () => parseRows(readFileSync(argvFile, 'utf8'));
  return {
    testEnv,
    readSpawnArgs,
    ...(await testEnv.openSession({ command: [...cliCommand, 'acp', ...args], env })),
  };
}

/** Opens a session without schema validation, for messages that the current ACP schema does not define. */
async function openUnvalidatedSession() {
  const testEnv = await createTestEnvironment();
  const client = new RawClient([...cliCommand, 'acp'], {
    cwd: testEnv.project,
    env: { ...testEnv.env, ...createFixtureEnv() },
  });
  onTestFinished(() => client.stop());
  await client.initialize();
  const id = await client.newSession(testEnv.project);
  const sendFromAgent = (...messages) =>
    client.request('_fixture/send', {
      lines: messages.map((message) => JSON.stringify({ jsonrpc: '2.0', ...message })),
    });
  return { client, id, sendFromAgent };
}

it('rejects _hnx/detach without the daemon', async () => {
  const { client, id } = await openFixtureSession();
  await expect(client.request('_hnx/detach', { sessionId: id })).rejects.toThrow('only in the daemon');
});

describe('starting dsh', () => {
  it('passes an overlay under ~/.hnx with a file URL, and the arguments after --', async () => {
    const { readSpawnArgs, testEnv, id } = await openFixtureSession({ FIXTURE_SESSION_ID: 'chosen' }, [
      '--',
      '--more',
      'a b',
    ]);
    const [[, , , overlay, ...extraArgs]] = readSpawnArgs();
    expect(readSpawnArgs()).toEqual([['--profile', 'acp', '--patch', overlay, ...extraArgs]]);
    expect(id).toBe('chosen');
    expect(extraArgs).toEqual(['--more', 'a b']);
    expect(overlay.startsWith(join(testEnv.home, '.hnx'))).toBe(true);
    expect(JSON.parse(readFileSync(overlay, 'utf8'))[0].insert[0].name).toMatch(/^file:\/\/\/.*plugin\.mjs$/);
    expect(readdirSync(testEnv.dshHome)).toEqual([]);
  });

  it('passes no overlay with HN_DISABLE_DSH_TAP', async () => {
    expect((await openFixtureSession({ HN_DISABLE_DSH_TAP: '1' })).readSpawnArgs()).toEqual([
      ['--profile', 'acp'],
      ['--profile', 'acp', '--dump-config'],
    ]);
  });

  it('responds as soon as the plugin connects, before the grace period expires', async () => {
    const { client, id } = await openFixtureSession({
      HN_TAP_HELLO_GRACE_MS: '999999999',
      FIXTURE_TAP_DELAY_MS: '300',
    });
    await client.prompt(id, 'count 5 5');
    expect(client.getUpdates(id, 'agent_message_chunk').length).toBeGreaterThan(1);
    expect(client.stderr).toBe('');
  });

  it.each(['refuse', 'crash'])(
    'restarts dsh without the overlay if --patch fails (%s)',
    async (failureMode) => {
      const { client, id, readSpawnArgs } = await openFixtureSession({
        FIXTURE_PATCH: failureMode,
        HN_TAP_HELLO_GRACE_MS: '60000',
      });
      await client.prompt(id, 'one two');
      expect(client.getText(id)).toBe('one two');
      expect(readSpawnArgs().map((argv) => argv.includes('--patch'))).toEqual([true, false, false]);
      expect(readSpawnArgs()[2]).toContain('--dump-config');
      await expect
        .poll(() => client.stderr.match(/failed to start with the --patch overlay/g))
        .toHaveLength(1);
    },
  );

  it('retries session/new a limited number of times while no model adapter is registered', async () => {
    expect((await openFixtureSession({ FIXTURE_ADAPTER_FAILURES: '2' })).id).toBeTypeOf('string');
    await expect(openFixtureSession({ FIXTURE_ADAPTER_FAILURES: '99' })).rejects.toThrow(
      /no adapter registered/,
    );
  });

  it.each([
    [{ auth: { terminal: true } }, { type: 'terminal', args: ['--login'] }],
    [{}, { id: 'hnx-tap-login' }],
  ])(
    'offers a login method without dsh, and reports dsh at session/new (%j)',
    async (capabilities, method) => {
      const testEnv = await createTestEnvironment();
      const client = testEnv.startAgent([...cliCommand, 'acp', '--dsh', 'no-such-dsh']);
      expect((await client.initialize(capabilities)).authMethods).toMatchObject([method]);
      await expect(client.newSession(testEnv.project)).rejects.toThrow(
        /"no-such-dsh" is not on PATH.\nInstall it with/,
      );
      expect(await client.exited).toMatchObject({ code: 1 });
    },
  );

  it('rejects an invalid HN_TAP_HELLO_GRACE_MS', async () => {
    await expect(openFixtureSession({ HN_TAP_HELLO_GRACE_MS: '2s' })).rejects.toThrow(
      /HN_TAP_HELLO_GRACE_MS must be a non-negative integer/,
    );
  });

  it('stops dsh when stdin closes, and leaves the run directory empty', async () => {
    const testEnv = await createTestEnvironment();
    const exitFile = join(testEnv.home, 'exited');
    const { client } = await testEnv.openSession({ env: createFixtureEnv({ FIXTURE_EXIT_FILE: exitFile }) });
    client.child.stdin.end();
    expect(await client.exited).toEqual({ code: 0, signal: null });
    expect(existsSync(exitFile)).toBe(true);
    expect(readdirSync(testEnv.runDir)).toEqual([]);
  });
});

describe('the relay', () => {
  it('warns once if the tap delivers committed messages but no deltas', async () => {
    const { client, id } = await openFixtureSession({ FIXTURE_TAP_SPEAKER: 'blind' });
    for (const text of ['a b', 'a b']) await client.prompt(id, text);
    expect(client.getText(id)).toBe('a ba b');
    await expect
      .poll(() => client.stderr)
      .toMatch(/^hnx-tap: this dsh commits text without sending its deltas.*\n$/);
  });

  it('buffers an update until the response that contains its session id', async () => {
    const { client, id } = await openFixtureSession({ FIXTURE_EARLY_UPDATE: '1' });
    await expect.poll(() => client.getUpdates(id)).toHaveLength(1);
    expect(client.messages.map(({ method }) => method)).toEqual([undefined, undefined, 'session/update']);
  });

  it('forwards unknown methods, fields and update kinds unchanged', async () => {
    const { client, id, sendFromAgent } = await openUnvalidatedSession();
    const params = JSON.parse('{"__proto__":{"a":1},"text":"\\ud83d\u2028"}');
    expect(JSON.stringify(await client.request('_fixture/echo', params))).toBe(JSON.stringify(params));
    await expect(client.request('future/method', {})).rejects.toMatchObject({
      error: { code: -32601, data: { method: 'future/method' } },
    });
    const messages = [
      {
        method: 'session/update',
        params: { sessionId: id, update: { sessionUpdate: 'future_kind', a: 1 }, _meta: { b: 2 } },
      },
      { method: 'future/notice', params: { c: 3 }, d: 4 },
    ];
    await sendFromAgent(...messages);
    expect(client.messages.slice(-3, -1)).toEqual(
      messages.map((message) => ({ jsonrpc: '2.0', ...message })),
    );
  });

  it('preserves unknown fields of a tool call', async () => {
    const { client, id, sendFromAgent } = await openUnvalidatedSession();
    const update = {
      sessionUpdate: 'tool_call',
      toolCallId: 'c',
      title: 'Reading a',
      kind: 'read',
      future: 1,
    };
    await sendFromAgent({ method: 'session/update', params: { sessionId: id, update } });
    expect(client.getUpdates(id)).toMatchObject([
      { sessionUpdate: 'tool_call' },
      { ...update, sessionUpdate: 'tool_call_update' },
    ]);
  });

  it('translates the id in a cancelled request of the agent', async () => {
    const { client, sendFromAgent } = await openUnvalidatedSession();
    client.onRequest = () => new Promise(() => {});
    await sendFromAgent(
      { id: 'x', method: 'future/ask' },
      { method: '$/cancel_request', params: { requestId: 'x' } },
    );
    const [request, cancellation] = client.messages.filter(({ method }) => method);
    expect(cancellation.params.requestId).toBe(request.id);
  });

  it('accepts a BOM, CRLF and blank lines, rejects invalid lines, and redirects non-JSON output to stderr', async () => {
    const { client } = await openFixtureSession();
    const echo = JSON.stringify({ jsonrpc: '2.0', id: 'text id', method: '_fixture/echo', params: {} });
    client.child.stdin.write(
      `\ufeff${echo}\r\n\r\nnot json\n[1]\nnull\n{"method":"deep","params":${'['.repeat(20_000)}${']'.repeat(20_000)}}\n${'x'.repeat(MAX_LINE_CHARS + 100_000)}\n`,
    );
    await client.request('_fixture/send', { lines: ['a plugin’s console.log'] });
    expect(client.messages.flatMap(({ error }) => error?.code ?? [])).toEqual([
      -32700, -32600, -32600, -32700, -32600,
    ]);
    expect(client.messages).toContainEqual({ jsonrpc: '2.0', id: 'text id', result: {} });
    await expect.poll(() => client.stderr).toBe('a plugin’s console.log\n');
  });

  it('traces both streams with timings, and no text', async () => {
    const { client, id, testEnv } = await openFixtureSession({}, ['--trace', 'trace.jsonl']);
    await client.prompt(id, 'private words');
    const trace = readFileSync(join(testEnv.project, 'trace.jsonl'), 'utf8');
    expect(new Set(parseRows(trace).map(({ stream }) => stream))).toEqual(
      new Set(['from-client', 'to-dsh', 'from-dsh', 'tap', 'event', 'to-client']),
    );
    expect(trace).not.toMatch(/private|words|fake-key/);
  });

  it('buffers a whole turn while the client does not read', async () => {
    const { client, id, testEnv } = await openFixtureSession({}, ['--trace', 'trace.jsonl']);
    client.child.stdout.pause();
    const turn = client.prompt(id, 'count 300000');
    await expect
      .poll(() => readFileSync(join(testEnv.project, 'trace.jsonl'), 'utf8'), { interval: 100 })
      .toContain('turn_end');
    client.child.stdout.resume();
    await turn;
    expect(client.getText(id)).toBe(Array.from({ length: 300_000 }, (_, index) => `${index + 1} `).join(''));
  });

  it('does not replay a resumed session’s history from the log tail', async () => {
    const testEnv = await createTestEnvironment();
    const {
      dshHome,
      sessionIds: [sessionId],
    } = loadRecording('rc8', 'text');
    const client = testEnv.startAgent(
      undefined,
      createFixtureEnv({ HN_DISABLE_DSH_TAP: '1', DSH_HOME: dshHome }),
    );
    await client.initialize();
    await client.request('session/resume', { sessionId, cwd: '/project' });
    await client.prompt(sessionId, 'new');
    expect(client.getText(sessionId)).toBe('new');
    expect(client.stderr).toContain('source: tail');
  });

  it('paginates session/list without duplicates, and rejects an invalid cursor', async () => {
    const testEnv = await createTestEnvironment();
    for (let index = 0; index < 250; index++) {
      const directory = join(testEnv.dshHome, 'sessions/--p--', `s${index}`);
      const header = { type: 'session', version: 3, id: `s${index}`, createdAt: 1, cwd: '/p' };
      const message = {
        type: 'user/message',
        seq: 0,
        time: 1,
        data: { content: [{ type: 'text', text: 'hi' }], source: { kind: 'user' } },
      };
      mkdirSync(directory, { recursive: true });
      writeFileSync(
        join(directory, 'session.v3.jsonl'),
        `${JSON.stringify(header)}\n${JSON.stringify(message)}\n`,
      );
    }
    const { client } = await testEnv.openSession({ env: createFixtureEnv() });
    const pages = [await client.request('session/list', {})];
    while (pages.at(-1).nextCursor)
      pages.push(await client.request('session/list', { cursor: pages.at(-1).nextCursor }));
    expect(pages.map(({ sessions }) => sessions.length)).toEqual([100, 100, 50]);
    expect(new Set(pages.flatMap(({ sessions }) => sessions.map(({ sessionId }) => sessionId))).size).toBe(
      250,
    );
    await expect(client.request('session/list', { cursor: 'x' })).rejects.toThrow(
      /cursor .* was not returned by session\/list/,
    );
  });
});
