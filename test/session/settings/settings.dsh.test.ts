import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { getDaemonStatus } from '../../../src/daemon/connect.js';
import { openChannel } from '../../../src/index.js';
import { createBashStep, createEscalatedBashStep, selectOption } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { createGate } from '../../support/environment.js';
import { describeDsh, dsh } from '../../support/real-dsh.js';

const OTHER_MODEL = 'deepseek-v4-pro';

/** Returns the model and effort of the latest model request, and whether the system prompt PELICAN applies to it. */
function getLastSettings({ model }) {
  const { messages, tools: _tools, ...fields } = model.requests.at(-1);
  const text = JSON.stringify([fields.system, messages]);
  // dsh 0.4 keeps an earlier system prompt in the conversation, and appends its withdrawal.
  const withdrawalIndex = text.lastIndexOf('instructions from hnx_system_prompt no longer apply');
  return {
    model: fields.model,
    effort: /effort":"(\w+)"/.exec(JSON.stringify(fields))?.[1],
    hasMarker: text.lastIndexOf('PELICAN') > withdrawalIndex,
  };
}

/** A model reply that pauses until `release` is called. `started` resolves when the model receives the request. */
function createPause() {
  const { wait, open: release } = createGate();
  const { promise: started, resolve } = Promise.withResolvers<void>();
  const step = () => {
    resolve();
    return wait();
  };
  return { step, started, release };
}

/**
 * Opens an editor's session in the daemon, and a library client that watches it. The editor rejects every request.
 * `ownDaemon` holds the environment variables of a private daemon, for a test that terminates dsh or the daemon.
 */
async function openWatchedSession({ ownDaemon } = {}) {
  const testEnv = await createCliFixture({ dsh, shared: !ownDaemon });
  testEnv.useDaemon();
  Object.assign(testEnv.env, ownDaemon);
  const { client, id, created } = await testEnv.openSession();
  client.onRequest = () => selectOption('reject-once');
  const channel = await openChannel({ cwd: testEnv.project, env: testEnv.env, daemon: true, onWarning() {} });
  onTestFinished(() => channel.close());
  const watcher = await channel.attachSession(id, { watch: true });
  const modelOptions = created.configOptions.find((option) => option.id === 'model').options;
  const { value } = modelOptions
    .flatMap(({ options }) => options)
    .find(({ value }) => value.includes(OTHER_MODEL));
  const getDshPid = async () =>
    (await getDaemonStatus(testEnv.env)).sessions.find(({ sessionId }) => sessionId === id).pid;
  return {
    testEnv,
    client,
    id,
    channel,
    watcher,
    script: testEnv.model.script,
    fileExists: (path) => existsSync(join(testEnv.project, path)),
    setMode: (modeId) => client.request('session/set_mode', { sessionId: id, modeId }),
    setOtherModel: () =>
      client.request('session/set_config_option', { sessionId: id, configId: 'model', value }),
    runCli: (...args) => testEnv.runPiped(['run', '--resume', id, ...args], { stripFinalNewline: true }),
    getDshPid,
    killDsh: async () => process.kill(await getDshPid(), 'SIGKILL'),
  };
}

describeDsh('settings on a shared session', () => {
  it.skipIf(isRc8)('apply only to their queued prompt, when it runs', async () => {
    const { testEnv, client, id, watcher, script, fileExists, setMode, runCli } = await openWatchedSession();
    await setMode('plan');
    let pause = createPause();
    let editorSettings: unknown;
    const recordSettings = () => {
      editorSettings = getLastSettings(testEnv);
      return ['Done.'];
    };
    let editorTurn = client.prompt(
      id,
      script([pause.step, createBashStep('touch ../editor')], recordSettings),
    );
    await pause.started;
    const defaults = getLastSettings(testEnv);
    const flags = ['--model', OTHER_MODEL, '--effort', 'max', '--system-prompt', 'PELICAN'];
    const queued = runCli(
      '--mode',
      'danger-full-access',
      ...flags,
      script([createBashStep('touch ../terminal')], ['Done.']),
    );
    await expect.poll(() => watcher.queued).toBe(1);
    pause.release();
    await editorTurn;
    expect(await queued).toMatchObject({ exitCode: 0 });
    expect(fileExists('../editor')).toBe(false);
    expect(editorSettings).toEqual(defaults);
    expect(fileExists('../terminal')).toBe(true);
    expect(getLastSettings(testEnv)).toEqual({ model: OTHER_MODEL, effort: 'max', hasMarker: true });
    expect(watcher.mode).toBe('plan');

    const fork = await watcher.fork();
    expect(fork.mode).toBe('plan');
    await fork.prompt(script(['Done.'])).result;
    expect(getLastSettings(testEnv)).toEqual(defaults);

    await client.prompt(id, '/plan off');
    expect(watcher.mode).toBe('workspace-write');
    pause = createPause();
    editorTurn = client.prompt(id, script([pause.step, createBashStep('touch editor')], ['Done.']));
    await pause.started;
    expect(getLastSettings(testEnv)).toEqual(defaults);
    const detached = await runCli(
      '--detach',
      '--mode',
      'read-only',
      script([createBashStep('touch detached')], ['Done.']),
    );
    expect(detached.exitCode).toBe(0);
    await setMode('danger-full-access');
    pause.release();
    await editorTurn;
    await expect.poll(() => watcher.status).toBe('idle');
    expect(fileExists('editor')).toBe(true);
    expect(fileExists('detached')).toBe(false);
    expect(watcher.mode).toBe('danger-full-access');
  });

  it.skipIf(isRc8)(
    "are unaffected by another client's changes and steering until the prompt ends",
    async () => {
      const { testEnv, client, watcher, script, fileExists, setMode, setOtherModel, runCli, id } =
        await openWatchedSession();
      const schemaPath = join(testEnv.home, 'schema.json');
      writeFileSync(schemaPath, '{"type": "array"}');
      let secondRequestSettings: unknown;
      const answerInvalidly = () => {
        secondRequestSettings = getLastSettings(testEnv);
        return ['Invalid.'];
      };
      const pause = createPause();
      const prompt = script(
        [pause.step, createBashStep('touch first')],
        answerInvalidly,
        [createBashStep('touch correction')],
        ['[]'],
      );
      const running = runCli('--mode', 'read-only', '--effort', 'max', '--schema', schemaPath, prompt);
      await pause.started;
      const promptSettings = getLastSettings(testEnv);
      await setMode('danger-full-access');
      await setOtherModel();
      expect(client.getText(id)).toContain('The running prompt has its own mode');
      pause.release();
      expect(await running).toMatchObject({ exitCode: 0, stdout: '[]' });
      expect(fileExists('first')).toBe(false);
      expect(fileExists('correction')).toBe(false);
      expect(secondRequestSettings).toEqual(promptSettings);
      expect(getLastSettings(testEnv)).toMatchObject({ model: OTHER_MODEL, effort: 'max' });
      expect(watcher.mode).toBe('danger-full-access');

      await setMode('read-only');
      const secondPause = createPause();
      const unrestricted = runCli('--mode', 'danger-full-access', script([secondPause.step, 'Done.']));
      await secondPause.started;
      const outcome = await watcher.steer(script([createBashStep('touch steered')], ['Done.']));
      secondPause.release();
      await unrestricted;
      await expect.poll(() => watcher.status).toBe('idle');
      expect(outcome).toBe('startedNewTurn');
      expect(fileExists('steered')).toBe(false);
      expect(getLastSettings(testEnv).model).toBe(OTHER_MODEL);
    },
  );

  it.skipIf(isRc8)('end with a prompt that fails, is cancelled, or whose dsh crashes', async () => {
    const { testEnv, client, id, channel, watcher, script, fileExists, setMode, killDsh } =
      await openWatchedSession({ ownDaemon: {} });
    await setMode('read-only');
    await client.prompt(id, script(['Done.']));
    const defaults = getLastSettings(testEnv);
    const session = await channel.resumeSession(id, { systemPrompt: 'PELICAN' });
    const settings = { mode: 'danger-full-access', model: OTHER_MODEL };
    const interruptPrompt = async (action) => {
      const pause = createPause();
      const { result } = session.prompt(script([pause.step]), settings);
      await pause.started;
      expect(watcher.mode).toBe('danger-full-access');
      await action();
      return result;
    };
    const terminators = {
      failure: () => expect(session.prompt(script({ status: 400 }), settings).result).rejects.toThrow(),
      invalid: () =>
        expect(session.prompt('x', { ...settings, effort: 'none' }).result).rejects.toThrow('unknown effort'),
      cancel: () =>
        expect(interruptPrompt(() => session.cancel())).resolves.toMatchObject({ stopReason: 'cancelled' }),
      kill: () => expect(interruptPrompt(killDsh)).rejects.toThrow(),
    };
    for (const [name, endPrompt] of Object.entries(terminators)) {
      await endPrompt();
      if (name !== 'invalid')
        expect(getLastSettings(testEnv), name).toMatchObject({ model: OTHER_MODEL, hasMarker: true });
      expect(watcher.mode, name).toBe('read-only');
      await client.prompt(id, script([createBashStep(`touch ${name}`)], ['Done.']));
      expect(fileExists(name), name).toBe(false);
      expect(getLastSettings(testEnv), name).toEqual(defaults);
    }
  });

  it.skipIf(isRc8)('apply to the prompts of `chat --mode` until its user chooses another mode', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    cliFixture.useDaemon();
    const { client, id } = await cliFixture.openSession();
    const fileExists = (name) => existsSync(join(cliFixture.project, name));
    const createTouchPrompt = (name) =>
      cliFixture.model.script([createBashStep(`touch ${name}`)], [`Tried ${name}.`]);
    await client.prompt(id, cliFixture.model.script(['Done.']));
    const terminal = cliFixture.terminal(['chat', '-c', '--mode', 'read-only']);
    await terminal.waitForText('your flags apply only to your own prompts');
    await terminal.enterLine(createTouchPrompt('chat'));
    await terminal.waitForText('Tried chat.');
    await client.prompt(id, createTouchPrompt('editor'));
    await terminal.enterLine('/mode');
    await terminal.waitForText('read-only (current)');
    await terminal.enterLine('/mode workspace-write');
    await terminal.waitForText('workspace-write (current)');
    await terminal.enterLine(createTouchPrompt('later'));
    await terminal.waitForText('Tried later.');
    expect(fileExists('chat')).toBe(false);
    expect(fileExists('editor')).toBe(true);
    expect(fileExists('later')).toBe(true);
  });
});

describeDsh('an acknowledged mode and model', () => {
  it.skipIf(isRc8).each(['an idle resume', 'a crash of dsh', 'a new process'])(
    'survive %s',
    async (cause) => {
      const isIdleResume = cause === 'an idle resume';
      const { testEnv, client, id, script, fileExists, setMode, setOtherModel, killDsh, getDshPid, runCli } =
        await openWatchedSession({ ownDaemon: isIdleResume ? { HNX_DAEMON_IDLE_MS: '1000' } : {} });
      await client.prompt(id, '/rules add bash(touch *)');
      const pause = createPause();
      const turn = client.prompt(id, script(['Half', pause.step])).catch(() => {});
      await pause.started;
      await setMode('plan');
      await setOtherModel();
      if (cause === 'a crash of dsh') await killDsh();
      else pause.release();
      await turn;
      const prompt = script(
        [createBashStep('touch inside')],
        [createEscalatedBashStep('touch ../outside')],
        ['Done.'],
      );
      if (cause === 'a new process') {
        await testEnv.runPiped(['daemon', 'stop']);
        await runCli('--no-daemon', prompt);
      } else {
        await expect.poll(getDshPid).toBeUndefined();
        await client.prompt(id, prompt);
      }
      expect(fileExists('inside')).toBe(false);
      expect(fileExists('../outside')).toBe(false);
      expect(getLastSettings(testEnv).model).toBe(OTHER_MODEL);
    },
  );

  it.skipIf(isRc8)(
    "are not changed by another process's flags while the daemon holds the session",
    async () => {
      const { testEnv, client, id, script, fileExists, getDshPid, runCli } = await openWatchedSession({
        ownDaemon: { HNX_DAEMON_IDLE_MS: '300' },
      });
      await client.prompt(id, script(['Done.']));
      const defaults = getLastSettings(testEnv);
      await expect.poll(getDshPid).toBeUndefined();
      const flags = ['--no-daemon', '--mode', 'danger-full-access', '--model', OTHER_MODEL];
      await runCli(...flags, script([createBashStep('touch ../terminal')], ['Done.']));
      await client.prompt(id, script([createBashStep('touch ../editor')], ['Done.']));
      expect(fileExists('../terminal')).toBe(true);
      expect(fileExists('../editor')).toBe(false);
      expect(getLastSettings(testEnv)).toEqual(defaults);
    },
  );
});
