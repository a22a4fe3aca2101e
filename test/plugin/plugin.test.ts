import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { StubContext } from '../../fixtures/agent/context.js';
import * as plugin from '../../src/plugin/index.js';
import { openListener } from '../support/tap.js';

const bundleUrl = new URL('../../dist/plugin.mjs', import.meta.url);
const createSession = (id) => ({
  id,
  header: { id, version: 3, createdAt: 0 },
});

async function mountPlugin(services = {}) {
  const tap = await openListener();
  const ctx = new StubContext(services);
  vi.stubEnv('HNX_TAP_SOCKET', tap.address);
  vi.stubEnv('HNX_TAP_RUN_DIR', tap.runDir);
  plugin.apply(ctx);
  onTestFinished(() => ctx.dispose());
  const readRecords = async () => {
    await tap.listener.request('sync');
    return tap.received.records.map(({ record }) => record);
  };
  return { ...tap, ctx, readRecords };
}

describe('the plugin', () => {
  it('forwards the events and stream frames of all sessions, including those before it connects', async () => {
    const { ctx, readRecords, received } = await mountPlugin();
    const [firstSession, secondSession] = [createSession('a'), createSession('b')];
    const chunk = { type: 'text-delta', index: 0, text: 'hi' };
    ctx.emit('session/event', firstSession, { type: 'assistant/chunk', seq: 4, time: 1, data: { chunk } });
    for (const frame of [{ type: 'start' }, { type: 'chunk', chunk }, { type: 'end' }])
      ctx.emit('agent/assistant-stream', { agent: { session: secondSession }, frame });
    expect(await readRecords()).toEqual([
      ['text', 0, 0, 'hi', 4, 1],
      ['start', 1],
      ['text', 1, 0, 'hi'],
      ['end', 1],
    ]);
    expect(received.records.map((row) => row.session)).toEqual(['a', 'b', 'b', 'b']);
  });

  it.each(['session/event', 'agent/assistant-stream'])(
    'sends the first delta on %s after an idle period without waiting for the end of the tick',
    async (bus) => {
      const { ctx, readRecords } = await mountPlugin();
      const agent = { session: createSession('a') };
      await readRecords();
      // The idle period is the input of this test.
      await sleep(5);
      for (const [seq, text] of ['a', 'b', 'c'].entries()) {
        const chunk = { type: 'text-delta', index: 0, text };
        if (bus === 'session/event')
          ctx.emit(bus, agent.session, { type: 'assistant/chunk', seq, time: 1, data: { chunk } });
        else ctx.emit(bus, { agent, frame: { type: 'chunk', chunk } });
      }
      expect((await readRecords()).map((record) => record[3])).toEqual(['a', 'bc']);
    },
  );

  it.each([
    ['is idle', {}, [['settled', 0]]],
    ['is running', { status: 'running' }, []],
    ['has a goal', { goal: { phase: 'active', activation: 'armed' } }, []],
    ['has work in the background', { busy: true }, []],
    ['has an unfinished plan', { unfinished: 'The plan is unfinished.' }, []],
  ])('sends `settled` only if nothing is pending, for an agent that %s', async (_, state, expected) => {
    const { ctx, readRecords } = await mountPlugin({ goals: { get: (agent) => agent.goal } });
    ctx.on('hnx/busy', (agent) => agent.busy);
    ctx.on('hnx/unfinished', (agent) => agent.unfinished);
    // A later listener can still give the agent more work.
    ctx.on('agent/status', ({ agent }) => Object.assign(agent, state));
    ctx.emit('agent/status', { agent: { session: createSession('a'), status: 'idle' } });
    expect(await readRecords()).toEqual(expected);
  });

  it('omits large unused data, and still sends the events', async () => {
    const { ctx, readRecords } = await mountPlugin();
    const session = createSession('a');
    ctx.emit('session/event', session, { type: 'request/header', seq: 0, time: 1, data: { system: 'long' } });
    ctx.emit('session/event', session, {
      type: 'assistant/message',
      seq: 1,
      time: 1,
      data: { message: {}, stream: ['long'] },
    });
    expect((await readRecords()).map((record) => record[2])).toEqual([
      { type: 'request/header', seq: 0, time: 1 },
      { type: 'assistant/message', seq: 1, time: 1, data: { message: {} } },
    ]);
  });

  it('deletes its variables from the environment, and does nothing without them', async () => {
    await mountPlugin();
    expect(process.env.HNX_TAP_SOCKET).toBeUndefined();
    const accessedKeys = [];
    plugin.apply(new Proxy({}, { get: (_, key) => accessedKeys.push(key) }));
    expect(accessedKeys).toEqual([]);
  });

  it('flushes its records and closes when its context is disposed', async () => {
    const { ctx, readRecords, received } = await mountPlugin();
    await readRecords();
    ctx.emit('session/event', createSession('a'), { type: 'turn/end', seq: 0, time: 1, data: {} });
    ctx.dispose();
    await expect.poll(() => received.downs).toEqual([{ cause: 'dsh unloaded the plugin', final: true }]);
    expect(received.records).toHaveLength(1);
  });

  it('omits the view if a tool’s presenter throws or returns a cyclic value', async () => {
    const cyclic = { card: 'generic', content: [] };
    cyclic.content.push(cyclic);
    const tools = { get: (name) => ({ presentCall: () => (name === 'cyclic' ? cyclic : JSON.parse('{')) }) };
    const { ctx, readRecords } = await mountPlugin({ tools });
    const session = createSession('a');
    for (const name of ['cyclic', 'throws'])
      ctx.emit('session/event', session, {
        type: 'tool/call',
        seq: 0,
        time: 1,
        data: { name, callId: name, arguments: '{}' },
      });
    expect((await readRecords()).map((record) => record.length)).toEqual([3, 3]);
  });

  it.each([
    ['it cannot read', { type: 'assistant/chunk', seq: 0 }],
    ['it cannot encode', { type: 'x', seq: 0, data: { big: 2n ** 80n } }],
  ])('sends `unreadable` for an event that %s, and does not throw', async (_, event) => {
    const { ctx, readRecords, received } = await mountPlugin();
    await readRecords();
    ctx.emit('session/event', createSession('a'), event);
    expect(JSON.stringify(await readRecords())).toContain('unreadable');
    expect(received.downs).toEqual([]);
  });

  it('withdraws the question of a cancelled tool, and fails a pending one when the tap closes', async () => {
    const { ctx, received, listener } = await mountPlugin();
    const controller = new AbortController();
    const askQuestion = (signal) =>
      ctx
        .emit('user-questions/request', { questions: [], agent: { session: createSession('a') }, signal })
        .catch((error) => error.message);
    const outcomes = [askQuestion(controller.signal), askQuestion()];
    controller.abort();
    await expect.poll(() => received.withdrawn).toEqual([1]);
    listener.close();
    for (const outcome of await Promise.all(outcomes)) expect(outcome).toMatch(/no answer/);
  });

  it('is bundled into one file that imports only Node’s built-in modules, and declares no inject', async () => {
    const code = readFileSync(bundleUrl, 'utf8');
    const specifiers = [...code.matchAll(/(?:^import .*?from |require\()['"]([^'"]+)/gm)].map(
      (match) => match[1],
    );
    expect(specifiers.filter((name) => !name.startsWith('node:'))).toEqual([]);
    expect(Object.keys(await import(bundleUrl.href)).sort()).toEqual(['apply', 'name']);
  });

  it.each(['connected', 'unreachable', 'given a broken ctx'])(
    'writes nothing and lets its process exit when %s',
    async (state) => {
      const { listener } = await openListener();
      const { env } = listener;
      if (state === 'unreachable') listener.close();
      const ctx = state.includes('broken') ? '{}' : '{ get() {}, on() {}, effect: (start) => start() }';
      const script = `(await import(${JSON.stringify(bundleUrl.href)})).apply(${ctx}); setTimeout(() => {}, 200)`;
      const { all, exitCode } = await execa(process.execPath, ['--input-type=module', '-e', script], {
        env,
        all: true,
      });
      expect({ output: all, exitCode }).toEqual({ output: '', exitCode: 0 });
    },
  );
});
