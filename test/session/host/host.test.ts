/** The contract of `Host` and `Session`, which the in-process host and the daemon's client must both satisfy. */
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connectHost, SILENT_LISTENER } from '../../../src/daemon/connect.js';
import { KeptText } from '../../../src/mapper/transcript.js';
import { MAX_LINE_CHARS } from '../../../src/transport/json-lines.js';
import { createDaemonEnvironment, getCountOutput } from '../../daemon/support.js';

const createTextPrompt = (text) => ({ id: crypto.randomUUID(), content: [{ type: 'text', text }] });

describe.each([
  ['in this process', 'never'],
  ['in the daemon', 'require'],
])('a host %s', (_name, daemon) => {
  async function openSession(variables = {}) {
    const testEnv = await createDaemonEnvironment({ variables });
    const hostEvents = { errors: [], unknownMessages: [] };
    const host = (await connectHost({ cwd: testEnv.project, env: testEnv.env }, { daemon }))({
      ...SILENT_LISTENER,
      onFailure: (error) => hostEvents.errors.push(error),
      onUnknownNotification: (message) => hostEvents.unknownMessages.push(message),
      onUnknownRequest: async (method) => hostEvents.unknownMessages.push(method),
    });
    onTestFinished(() => host.close());
    const session = await host.open({ kind: 'new', cwd: testEnv.project });
    const received = { text: new KeptText(), events: [], statuses: [], requests: [] };
    const subscribeToSession = () =>
      session.subscribe({
        handleEvent: (event) =>
          received.text.add(event) ?? received.events.push([session.state.promptId, event.type]),
        handleStateChange: ({ status }) => status && received.statuses.push(status),
        handleUserRequest: (request, context) =>
          new Promise((respond) => received.requests.push({ ...request, ...context, respond })),
      });
    return { testEnv, host, session, received, hostEvents, subscribeToSession };
  }

  it('reports its capabilities in addition to those of dsh’s ACP server', async () => {
    expect(await (await openSession()).host.start()).toMatchObject({
      protocolVersion: 1,
      agentCapabilities: { loadSession: true, promptCapabilities: { embeddedContext: true } },
    });
  });

  it('emits all of a turn’s events with the prompt’s id, before its result', async () => {
    const { session, received, subscribeToSession } = await openSession();
    subscribeToSession();
    const prompt = createTextPrompt('count 5000');
    expect(await session.prompt(prompt)).toMatchObject({ stopReason: 'end_turn' });
    expect(`${received.text}`).toBe(getCountOutput(5000));
    expect(received.statuses).toEqual(['busy', 'idle']);
    expect(new Set(received.events.map(([id]) => id))).toEqual(new Set([prompt.id]));
    expect(session.state).toMatchObject({
      promptId: null,
      outcome: { reason: 'end_turn' },
      source: 'tap',
      clients: 1,
    });
  });

  it('buffers events until the client subscribes', async () => {
    const { session, received, subscribeToSession } = await openSession();
    await session.prompt(createTextPrompt('early words'));
    subscribeToSession();
    expect(`${received.text}`).toBe('early words');
  });

  it('sends a permission request with the tool call and the reason, and waits for the response', async () => {
    const { session, received, subscribeToSession } = await openSession();
    subscribeToSession();
    const result = session.prompt(createTextPrompt('permission'));
    await expect
      .poll(() => received.requests)
      .toMatchObject([
        { kind: 'permission', call: { name: 'bash' }, reason: 'the fixture asks', isOwn: true },
      ]);
    received.requests[0].respond({ optionId: 'allow-once' });
    await result;
    expect(`${received.text}`).toBe('allowed');
    expect(received.statuses).toEqual(['busy', 'waiting', 'busy', 'idle']);
  });

  it('cancels only the specified prompt, and aborts its permission request', async () => {
    const { session, received, subscribeToSession } = await openSession();
    subscribeToSession();
    const prompt = createTextPrompt('permission');
    const result = session.prompt(prompt);
    await expect.poll(() => received.requests).toHaveLength(1);
    await session.cancel('another');
    expect(session.state.status).toBe('waiting');
    await session.cancel(prompt.id);
    expect((await result).stopReason).toBe('cancelled');
    expect(received.requests[0].signal.aborted).toBe(true);
  });

  it('passes unknown messages through in both directions', async () => {
    const { host, session, hostEvents } = await openSession();
    expect(await host.passThrough('_fixture/echo', { a: [null] })).toEqual({ a: [null] });
    await expect(host.passThrough('future/method', {})).rejects.toMatchObject({ code: -32601 });
    const notification = {
      jsonrpc: '2.0',
      method: 'future/notice',
      params: { sessionId: session.id },
      more: 1,
    };
    const lines = [notification, { jsonrpc: '2.0', id: 1, method: 'future/ask' }].map((message) =>
      JSON.stringify(message),
    );
    await host.passThrough('_fixture/send', { lines });
    expect(hostEvents.unknownMessages).toEqual([notification, 'future/ask']);
  });

  it('rejects a missing directory, and a live session of another directory', async () => {
    const { host, session, testEnv } = await openSession();
    const otherDirectory = join(testEnv.home, 'other');
    await expect(host.open({ kind: 'new', cwd: otherDirectory })).rejects.toThrow(
      `invalid cwd ${otherDirectory}: no such directory`,
    );
    await expect(host.open({ kind: 'new', cwd: 'project' })).rejects.toThrow('must be an absolute path');
    mkdirSync(otherDirectory);
    for (const kind of ['load', 'resume'])
      await expect(host.open({ kind, sessionId: session.id, cwd: otherDirectory })).rejects.toThrow(
        `belongs to ${testEnv.project}, not to ${otherDirectory}`,
      );
  });

  it('rejects a prompt over the size limit, and accepts the next one', async () => {
    const { session } = await openSession();
    await expect(session.prompt(createTextPrompt('x'.repeat(MAX_LINE_CHARS)))).rejects.toThrow(
      'over the limit',
    );
    expect(await session.prompt(createTextPrompt('hello'))).toMatchObject({ stopReason: 'end_turn' });
  });

  it('creates a socket for each session, and removes it on close', async () => {
    const { host, session, testEnv } = await openSession();
    const countSockets = () => readdirSync(testEnv.runDir).filter((name) => name.endsWith('.sock')).length;
    const initialCount = countSockets();
    const secondSession = await host.open({ kind: 'new', cwd: testEnv.project });
    expect(countSockets()).toBe(initialCount + 1);
    await Promise.all([secondSession.close(), session.close()]);
    expect(countSockets()).toBe(initialCount - 1);
    expect(host.sessions.size).toBe(0);
    expect(session.state.status).toBe('closed');
    await expect(session.prompt(createTextPrompt('hello'))).rejects.toThrow('closed');
  });

  it('rejects a running prompt on close, and reports no host failure', async () => {
    const { host, session, received, hostEvents, subscribeToSession } = await openSession();
    subscribeToSession();
    const result = expect(session.prompt(createTextPrompt('count 100000 10'))).rejects.toThrow(
      'the channel was closed',
    );
    await expect.poll(() => `${received.text}`).not.toBe('');
    await Promise.all([host.close(), result]);
    expect(hostEvents.errors).toEqual([]);
  });

  it('rejects an unsupported ACP version', async () => {
    await expect(openSession({ FIXTURE_PROTOCOL_VERSION: '2' })).rejects.toThrow(
      'this dsh uses ACP version 2',
    );
  });
});
