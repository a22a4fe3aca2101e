import { randomUUID } from 'node:crypto';
import { join, relative } from 'node:path';
import cmdShim from 'cmd-shim';
import { execa } from 'execa';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { installClaw } from '../../../fixtures/claw/install.js';
import { Connection, DEFAULT_TIMEOUTS } from '../../../src/claw/client/connection.js';
import { Launcher } from '../../../src/claw/client/launcher.js';
import { findProgram, resolveClawCommand } from '../../../src/claw/client/process.js';
import { useFakeClaw } from '../support/fake-claw.js';
import { createProject, isRunning } from '../support/project.js';

const home = useFakeClaw();

async function createConnection(settings = {}, timeouts = {}) {
  const project = createProject(home.home, settings);
  const launcher = new Launcher(project.directory, randomUUID(), {
    getPolicy() {},
    confine: async (argv) => argv,
  });
  const connection = new Connection(launcher, { ...DEFAULT_TIMEOUTS, closeMs: 200, ...timeouts });
  onTestFinished(() => connection.close('explicit'));
  const createPlan = (signal) => connection.request('plan.create', { title: '计划' }, signal);
  const showPlan = (signal) => connection.request('plan.show', {}, signal);
  const waitForHang = async () => {
    await expect.poll(() => project.readLog('hanging')).not.toEqual([]);
    const [{ pid, child }] = project.readLog('hanging');
    return [pid, child];
  };
  return { ...project, launcher, connection, createPlan, showPlan, waitForHang };
}

describe('a claw session', () => {
  it('runs requests in order in one process, and a failure does not block the next', async () => {
    const { connection, createPlan, showPlan, readLog } = await createConnection();
    expect(connection.getStatus()).toMatchObject({ state: 'dead', closeReason: null });
    const requests = Promise.allSettled([showPlan(), createPlan(), showPlan()]);
    expect(connection.getStatus()).toMatchObject({ state: 'active', queued: 3, requestsStarted: 3 });
    const [firstResult, , lastResult] = await requests;
    expect(firstResult.reason.code).toBe('CURRENT_PLAN_REQUIRED');
    expect(lastResult.value.output.taskName).toBe('计划');
    expect(readLog('session')).toHaveLength(1);
    expect(connection.getStatus()).toMatchObject({ state: 'idle', queued: 0 });
  });

  it("removes secret variables from claw's environment", async () => {
    const { readLog, createPlan } = await createConnection();
    await createPlan();
    expect(process.env.DEEPSEEK_API_KEY).toBeDefined();
    expect(readLog('session')[0].env).toContain('CLAW_SESSION_ID');
    expect(readLog('session')[0].env).not.toContain('DEEPSEEK_API_KEY');
  });

  it("runs the script of Windows' batch file with a node from PATH", async () => {
    const shim = join(home.home, 'shims', 'claw');
    const script = join(home.home, 'bin', 'fake-claw.mjs');
    await cmdShim(script, shim);
    expect(resolveClawCommand(`${shim}.cmd`)).toEqual([findProgram('node'), script]);
  });

  // A path on another drive cannot be made relative.
  it.skipIf(process.platform === 'win32')('ignores a claw in a relative entry of PATH', () => {
    const { PATH } = process.env;
    onTestFinished(() => vi.stubEnv('PATH', PATH));
    vi.stubEnv('PATH', relative('.', join(home.home, 'bin')));
    expect(resolveClawCommand).toThrow('is not on PATH');
  });

  it('finds the reply among log lines, and decodes characters that are split across chunks', async () => {
    const { createPlan } = await createConnection({ faults: { 'plan.create': 'noise' } });
    expect((await createPlan()).output.plan.title).toBe('计划');
  });

  it.each([
    ['fail', { code: 'PROJECT_CONFIG_INVALID', message: 'session failed with an injected fault.' }],
    ['crash', { code: 'CLAW_EXITED', message: expect.stringMatching(/code 7.*Node is too old/) }],
    ['hang', { code: 'CLAW_TIMEOUT' }],
  ])('reports a startup %s, and spawns a new process at the next request', async (fault, error) => {
    const { connection, createPlan, configureClaw } = await createConnection({ faults: { session: fault } });
    if (fault === 'hang') connection.timeouts.openMs = 300;
    await expect(createPlan()).rejects.toMatchObject(error);
    configureClaw({});
    connection.timeouts.openMs = DEFAULT_TIMEOUTS.openMs;
    expect((await createPlan()).ok).toBe(true);
  });

  it('never replays a request whose outcome is unknown', async () => {
    const { createPlan, showPlan, readLog } = await createConnection({ faults: { 'plan.create': 'exit' } });
    await expect(createPlan()).rejects.toMatchObject({ code: 'CLAW_OUTCOME_UNKNOWN' });
    expect((await showPlan()).output.taskName).toBe('计划');
    expect(readLog('plan.create')).toHaveLength(1);
  });

  it("times out on an unresponsive claw, and kills its process tree but no other session's", async () => {
    const [hung, other] = [
      await createConnection({ faults: { 'plan.show': 'hang' } }),
      await createConnection(),
    ];
    await Promise.all([hung.createPlan(), other.createPlan()]);
    hung.connection.timeouts.requestMs = 500;
    await expect(hung.showPlan()).rejects.toThrow(/may or may not.*within 500 ms/);
    const pids = await hung.waitForHang();
    await expect.poll(() => pids.filter(isRunning)).toEqual([]);
    await other.showPlan();
    expect(other.readLog('session')).toHaveLength(1);
  });

  it('rejects immediately on cancel, and does not send a queued request', async () => {
    const { connection, createPlan, showPlan, readLog, waitForHang } = await createConnection({
      faults: { 'plan.show': 'hang' },
    });
    const [sent, waiting] = [new AbortController(), new AbortController()];
    const [first, second] = [showPlan(sent.signal), createPlan(waiting.signal)];
    await waitForHang();
    waiting.abort();
    await expect(second).rejects.toMatchObject({ code: 'CLAW_CANCELLED' });
    sent.abort();
    await expect(first).rejects.toMatchObject({ code: 'CLAW_OUTCOME_UNKNOWN' });
    await connection.close('explicit');
    expect(readLog('plan.create')).toEqual([]);
  });

  it('drains before it closes, and reopens only when the old process has exited', async () => {
    const { connection, createPlan, showPlan, readLog, waitForHang, configureClaw } = await createConnection(
      { faults: { 'session.close': 'hang' } },
      { closeMs: 1000 },
    );
    const [created, closed] = [createPlan(), connection.close('explicit')];
    await waitForHang();
    expect(connection.getStatus()).toMatchObject({ state: 'reclaiming', closeReason: 'explicit' });
    configureClaw({});
    await Promise.all([created, showPlan(), closed]);
    const names = readLog().map(({ name }) => name);
    expect(names).toEqual(['session', 'plan.create', 'session.close', 'hanging', 'session', 'plan.show']);
  });

  it('is reclaimed when idle, and restores its plan', async () => {
    const { connection, createPlan, showPlan } = await createConnection({}, { idleMs: 50 });
    await createPlan();
    await expect
      .poll(() => connection.getStatus())
      .toMatchObject({ state: 'dead', closeReason: 'idle-timeout' });
    expect((await showPlan()).output.taskName).toBe('计划');
  });

  it('kills a one-shot command after timeoutMs', async () => {
    const { launcher, waitForHang } = await createConnection({ faults: { context: 'hang' } });
    await expect(launcher.runCommand(['context'], { timeoutMs: 2000 })).rejects.toMatchObject({
      code: 'CLAW_TIMEOUT',
    });
    const pids = await waitForHang();
    await expect.poll(() => pids.filter(isRunning)).toEqual([]);
  });
});

describe('the probe', () => {
  it('opens, reuses, switches, closes and reconnects', async () => {
    const env = await installClaw(join(home.home, 'probe-bin'), 'any');
    const { stdout } = await execa(process.execPath, ['dist/claw-probe.js'], { env });
    expect(stdout.replace(/: \d+ ms/g, '').split('\n')).toEqual([
      'ok open; sessions: idle',
      'ok reuse; sessions: idle',
      'ok switch; sessions: idle, idle',
      'ok close; sessions: dead, dead',
      'ok reconnect; sessions: idle, dead',
    ]);
  });
});
