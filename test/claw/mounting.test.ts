import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { apply } from '../../src/claw/index.js';
import { useFakeClaw } from './support/fake-claw.js';
import { createProject, isRunning } from './support/project.js';

const home = useFakeClaw();

/** Mounts the plugin on stubs of dsh's services, with one agent. */
function mountPlugin(extraServices = {}) {
  const [register, emit] = [vi.fn(), vi.fn()];
  const services = { tools: { register }, ...extraServices };
  const listeners = {};
  let dispose: () => Promise<void>;
  const ctx = {
    ...services,
    get: (name) => services[name],
    inject: (names, use) => names.every((name) => name in services) && use(ctx),
    on(name, listener) {
      listeners[name] = listener;
      return () => {};
    },
    emit,
    extend: () => ctx,
    effect(start) {
      dispose = start();
    },
  };
  apply(ctx);
  onTestFinished(dispose);
  const project = createProject(home.home, {});
  const agent = {
    id: randomUUID(),
    session: { header: { cwd: project.directory }, append() {}, requestHeader() {} },
  };
  const callClaw = (operation, args) =>
    register.mock.calls[0][0].execute(
      { operation, args },
      { agent, callId: randomUUID(), signal: new AbortController().signal },
    );
  return { ...project, callClaw, dispose, emit, listeners, agent };
}

describe('the lifecycle report', () => {
  it.each([
    ['127.0.0.1', true],
    ['::1', true],
    ['localhost', true],
    ['0.0.0.0', false],
    ['::', false],
    ['192.0.2.1', false],
    ['127.example.com', false],
  ])('from a server bound to %s is served: %s', async (host, ok) => {
    const handle = vi.fn();
    mountPlugin({ webServer: { host }, connection: { rpc: { handle } } });
    const [channel, handler, options] = handle.mock.calls[0];
    expect(channel).toBe('/claw-session-lifecycle');
    expect(options).toEqual({ authority: 'loopback' });
    const result = await handler();
    expect(result.ok).toBe(ok);
    expect('value' in result).toBe(ok);
  });

  it('does not affect the tool when dsh rejects its registration', async () => {
    const errorSpy = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => errorSpy.mockRestore());
    const handle = () => {
      throw new Error('no such channel');
    };
    const { callClaw } = mountPlugin({ webServer: { host: '127.0.0.1' }, connection: { rpc: { handle } } });
    expect(await callClaw('context')).toMatchObject({ ok: true });
    expect(errorSpy).toHaveBeenCalledWith(expect.stringContaining('without the lifecycle report'));
  });
});

describe('a profile without a working sandbox', () => {
  it('notifies the user once that claw is unconfined, if dsh has no policy', async () => {
    const { callClaw, emit } = mountPlugin();
    await callClaw('plan.create', { title: 'Plan' });
    expect(emit.mock.calls).toEqual([
      ['hnx/notice', expect.anything(), expect.stringContaining('unconfined')],
    ]);
  });

  it("also warns on dsh's stderr, for a profile without the tap", async () => {
    const errorSpy = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => errorSpy.mockRestore());
    await mountPlugin().callClaw('plan.create', { title: 'Plan' });
    expect(errorSpy.mock.calls).toEqual([[expect.stringContaining('unconfined')]]);
  });

  it.each([undefined, { confine: () => Promise.reject(new Error('no backend')) }])(
    'spawns no process, if dsh has a policy that it cannot enforce',
    async (sandbox) => {
      const resolve = () => ({ mode: 'workspace-write', workspaceRoot: home.home });
      const { callClaw, readLog } = mountPlugin({ sandbox, sandboxPolicy: { resolve } });
      await expect(callClaw('plan.create', { title: 'Plan' })).rejects.toThrow('CLAW_SANDBOX_UNAVAILABLE');
      expect(readLog()).toEqual([]);
    },
  );
});

describe("a session's process", () => {
  it.each([
    ['is reclaimed after plan.done', [], 2],
    ['is kept after plan.done when new work has begun', ['Next'], 1],
  ])('%s', async (_, titles, processCount) => {
    const { callClaw, readLog, listeners, agent } = mountPlugin();
    await callClaw('plan.create', { title: 'First', knowledge_capture: false });
    await Promise.all([callClaw('plan.done'), ...titles.map((title) => callClaw('plan.create', { title }))]);
    await expect.poll(() => listeners['hnx/busy'](agent)).toBeUndefined();
    // A request is queued behind any pending close.
    await callClaw('plan.resume', { plan_id: 'First' });
    expect(readLog('session')).toHaveLength(processCount);
  });

  it('is closed when the plugin alone is disposed', async () => {
    const { callClaw, readLog, dispose } = mountPlugin();
    await callClaw('plan.create', { title: 'Plan' });
    await dispose();
    expect(readLog('session.close')).toHaveLength(1);
    expect(isRunning(readLog('session')[0].pid)).toBe(false);
  });
});

describe('an interrupted writer', () => {
  it('is retried at each user message, before later dispatches, and abandoned after 3 attempts', async () => {
    const result = Promise.resolve({ stopReason: 'error' });
    const start = vi.fn(async () => ({ id: randomUUID(), result, dispose() {} }));
    const { callClaw, emit, listeners, agent } = mountPlugin({ subagents: { start } });
    const waitUntilIdle = () => expect.poll(() => listeners['hnx/busy'](agent)).toBeUndefined();
    for (const title of ['First', 'Second']) {
      await callClaw('plan.create', { title });
      await callClaw('plan.done', { retrospective: 'Fine' });
      await waitUntilIdle();
    }
    listeners['session/event'](agent, { type: 'user/message', data: { source: { kind: 'user' } } });
    await waitUntilIdle();
    const titles = start.mock.calls.map(([, { prompt }]) => /Write up (\w+)/.exec(prompt[0].text)[1]);
    expect(titles).toEqual(['First', 'First', 'First', 'Second']);
    expect(emit.mock.calls.slice(-2).map(([, , text]) => text)).toEqual([
      expect.stringMatching(/"First" was not recorded.*"error"/),
      expect.stringMatching(/"Second" was interrupted.*next message/),
    ]);
  });
});

describe('a worker that never ends', () => {
  it('is stopped after 30 minutes, and its role takes the next assignment', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const dispose = vi.fn();
    const start = vi.fn(async () => ({ id: randomUUID(), result: new Promise(() => {}), dispose }));
    const { callClaw } = mountPlugin({ subagents: { start } });
    const startResearch = (brief) => callClaw('delegate.start', { role: 'researcher', brief });
    const [firstResearch, secondResearch] = [await startResearch('First'), await startResearch('Second')];
    const getStatus = async ({ assignment_id }) => {
      const result = callClaw('delegate.result', { assignment_id, wait_ms: 0 });
      await vi.advanceTimersByTimeAsync(0);
      return (await result).status;
    };
    await vi.advanceTimersByTimeAsync(30 * 60_000 - 1000);
    expect(await getStatus(firstResearch)).toBe('running');
    expect(await getStatus(secondResearch)).toBe('pending');
    expect(dispose).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(11_000);
    expect(dispose).toHaveBeenCalledOnce();
    expect(await getStatus(firstResearch)).toBe('failed');
    expect(await getStatus(secondResearch)).toBe('running');
  });
});
