import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { openChannel } from '../../../src/index.js';
import { readDirectoryState } from '../../snapshots/workspace.js';
import { createBashStep, createEscalatedBashStep, getRetainedText, selectOption } from '../../support/acp.js';
import { createCliFixture } from '../../support/cli-fixture.js';
import { isRc8 } from '../../support/dsh-session.js';
import { createGate, createTestEnvironment } from '../../support/environment.js';
import { describeDsh, dsh, isAtLeast } from '../../support/real-dsh.js';

const createWriteCall = (file_path, content) => ({ tool: 'write', args: { file_path, content } });
/** A command that runs until the test creates the file `../resume`. */
const createBlockingCommand = (command) =>
  createBashStep(`${command}; until [ -e ../resume ]; do sleep 0.02; done`);

async function openLibrarySession(options = {}) {
  const testEnv = await createTestEnvironment({ dsh, shared: true });
  const channel = await openChannel({ ...testEnv.channelOptions, ...options });
  onTestFinished(() => channel.close());
  const resolvePath = (name) => join(testEnv.project, name);
  const readFile = (name) => readFileSync(resolvePath(name), 'utf8');
  return { ...testEnv, channel, session: await channel.newSession(), resolvePath, readFile };
}

describeDsh('undo', () => {
  it('shows a turn’s diff in the editor, requests confirmation of its unconfirmed files, and notifies the model', async () => {
    const cliFixture = await createCliFixture({ dsh, shared: true });
    const { model, project } = cliFixture;
    const { client, id } = await cliFixture.openSession();
    async function runCommand(line) {
      const offset = getRetainedText(client, id).length;
      await client.prompt(id, line);
      return getRetainedText(client, id).slice(offset);
    }
    writeFileSync(join(project, 'old'), 'one\n');
    await client.prompt(id, model.script(['No tool.']));
    expect(readdirSync(join(cliFixture.home, '.hnx'))).not.toContain('snapshots');
    expect(await runCommand('/undo')).toBe('There is nothing to undo.\n\n');
    await expect(client.prompt(id, '/undo everything')).rejects.toThrow('no argument, "all" or "force"');

    const before = readDirectoryState(project);
    await client.prompt(
      id,
      model.script([createWriteCall('new', '```\n')], [createBashStep('echo two >> old')], ['Done.']),
    );
    const after = readDirectoryState(project);
    expect(await runCommand('/diff')).toMatch(
      /Confirmed.*created new\n.*Unconfirmed.*changed old\n.*````diff\n.*\+```\n.* one\n\+two\n````/s,
    );
    const requests = [];
    async function undoWith(response) {
      client.onRequest = (_method, params) => requests.push(params) && response;
      return runCommand('/undo');
    }
    expect(await undoWith({ outcome: { outcome: 'cancelled' } })).toContain('the confirmation was dismissed');
    expect(readDirectoryState(project)).toEqual(after);
    expect(requests[0].options.map(({ kind }) => kind)).toEqual(['allow_once', 'reject_once']);
    expect(requests[0].toolCall.content).toContainEqual(
      expect.objectContaining({
        type: 'diff',
        path: join(project, 'old'),
        oldText: 'one\ntwo\n',
        newText: 'one\n',
      }),
    );
    expect(await undoWith(selectOption('reject-once'))).toMatch(/^Undone.*deleted new\n.*Skipped.*old: /s);
    expect(readDirectoryState(project)).toEqual({ old: after.old });
    await runCommand('/redo');
    expect(await undoWith(selectOption('allow-once'))).toMatch(
      /^Undone.*`\/recover 3`.*deleted new\nchanged old/s,
    );
    expect(readDirectoryState(project)).toEqual(before);
    expect(await runCommand('/recover')).toMatch(/3 {2}undo .*new, old\n2 {2}redo .*new\n1 {2}undo /);
    await client.prompt(id, model.script(['Fine.']));
    expect(
      JSON.stringify(model.requests.at(-1).messages).match(/The user has (undone|brought back)/g),
    ).toEqual(['The user has undone', 'The user has brought back', 'The user has undone']);
  });

  it.skipIf(isRc8)(
    'skips unconfirmed files in a pipe with exit code 4, after the session is reloaded',
    async () => {
      const { runPiped, model, project, closeSessions } = await createCliFixture({ dsh, shared: true });
      async function runCommand(...args) {
        await closeSessions();
        return runPiped(['run', '--continue', ...args]);
      }
      await runPiped([
        'run',
        model.script([createWriteCall('new', 'x')], [createBashStep('touch made')], ['Done.']),
      ]);
      expect(await runCommand('/undo')).toMatchObject({
        exitCode: 4,
        stdout: expect.stringMatching(/Skipped.*made/s),
      });
      expect(readdirSync(project)).toEqual(['made']);
      expect(await runCommand('--approve-all', '/undo')).toMatchObject({ exitCode: 0 });
      expect(readdirSync(project)).toEqual([]);
      expect(await runCommand('/undo')).toMatchObject({
        exitCode: 1,
        stdout: expect.stringContaining('nothing to undo'),
      });
    },
  );

  it('requests confirmation with a form if the editor supports elicitation', async () => {
    const testEnv = await createTestEnvironment({ dsh, shared: true });
    const { client, id } = await testEnv.openSession({ capabilities: { elicitation: { form: {} } } });
    await client.prompt(id, testEnv.model.script([createBashStep('echo text > made')], ['Done.']));
    const requests = [];
    client.onRequest = (method, { message }) =>
      requests.push({ method, message }) && { action: 'accept', content: { answer_1: 'Restore all' } };
    await client.prompt(id, '/undo');
    expect(requests).toEqual([
      { method: 'elicitation/create', message: expect.stringMatching(/deleted made.*-text/s) },
    ]);
    expect(readdirSync(testEnv.project)).toEqual([]);
  });

  it('returns a diff during an approval, and attributes none of the user’s changes to the turn', async () => {
    const approval = createGate();
    const onPermission = () => approval.wait().then(() => true);
    const { session, model, resolvePath, readFile } = await openLibrarySession({ onPermission });
    writeFileSync(resolvePath('.gitignore'), 'out/\n');
    const steps = [
      [createBashStep('mkdir -p out/deep; echo 1 > made')],
      [createEscalatedBashStep('echo 1 > too')],
      [createWriteCall('out/deep/x', 'x')],
    ];
    const turn = session.prompt(model.script(...steps, ['Done.']));
    await expect.poll(() => session.status).toBe('waiting');
    await expect(session.undo()).rejects.toThrow('a turn is running');
    expect((await session.prompt('/diff').result).text).toMatch(/Unconfirmed.*created made/s);
    expect((await session.diff()).files).toEqual([
      { path: 'made', change: 'created', attribution: 'unconfirmed' },
    ]);
    writeFileSync(resolvePath('meanwhile'), 'mine');
    // The save has to be older than the approved command by more than the clock's resolution.
    const savedAt = Date.now();
    await expect.poll(() => Date.now()).toBeGreaterThan(savedAt + 40);
    approval.open();
    expect((await turn.result).text).toBe('Done.');

    writeFileSync(resolvePath('made'), 'edited');
    expect((await session.diff()).files.filter(({ path }) => path !== 'meanwhile')).toMatchObject([
      { path: 'made', attribution: 'foreign', reason: 'it was modified afterwards' },
      { path: 'too', attribution: 'unconfirmed' },
    ]);
    const restored = await session.undo({ all: true });
    expect(restored.files).toEqual([{ path: 'too', change: 'deleted' }]);
    expect(restored.left).toContainEqual({
      path: 'made',
      why: 'it was modified afterwards',
      forceable: true,
    });
    expect(restored.notCovered).toEqual([
      expect.stringContaining('outside the sandbox'),
      'out is ignored',
      'out/deep/x is ignored',
    ]);
    expect(readFile('meanwhile')).toBe('mine');
    const { restorePoint } = await session.undo({ force: true });
    expect(existsSync(resolvePath('made'))).toBe(false);

    await session.prompt(model.script(['No tool.'])).result;
    expect(await session.diff()).toMatchObject({ files: [], patch: '' });
    await session.recover(restorePoint);
    expect(readFile('made')).toBe('edited');
  });

  it('does not attribute another session’s concurrent writes to a read-only session or to a command', async () => {
    const { channel, session, model, home, resolvePath } = await openLibrarySession();
    const [reader, writer] = [await channel.newSession(), await channel.newSession()];
    await reader.setMode('plan');
    const startedCommands = [];
    const turns = [reader, session].map((target) => {
      target.subscribe((event) => event.call?.status === 'in_progress' && startedCommands.push(target));
      return target.prompt(
        model.script([createBlockingCommand(target === session ? 'touch begun' : 'true')], ['Done.']),
      ).result;
    });
    await expect.poll(() => existsSync(resolvePath('begun')) && startedCommands.includes(reader)).toBe(true);
    // A diff waits for the snapshot that precedes the command.
    await expect.poll(async () => (await reader.diff()).prompts).toHaveLength(1);
    await writer.prompt(model.script([createWriteCall('theirs', 'x')], ['Done.'])).result;
    writeFileSync(join(home, 'resume'), '');
    await Promise.all(turns);

    const { files, patch } = await reader.diff();
    expect(files).toContainEqual(expect.objectContaining({ path: 'theirs', attribution: 'foreign' }));
    expect(patch).toBe('');
    expect((await reader.undo({ all: true })).files).toEqual([]);
    expect(await session.undo({ all: true })).toMatchObject({
      files: [{ path: 'begun' }],
      left: [{ path: 'theirs', why: 'another session may have changed it' }],
    });
    expect((await writer.undo()).files).toEqual([{ path: 'theirs', change: 'deleted' }]);
  });

  it('queues a prompt until an undo has ended, and stops at a turn whose snapshots were deleted', async () => {
    const [requestReceived, approval] = [createGate(), createGate()];
    const onPermission = () => {
      requestReceived.open();
      return approval.wait().then(() => true);
    };
    const { session, model, home, project } = await openLibrarySession({ onPermission });
    await session.prompt(model.script([createBashStep('touch made')], ['Done.'])).result;
    const undoResult = session.undo();
    await requestReceived.wait();
    const listings = [];
    const turn = session.prompt(
      model.script([() => listings.push(readdirSync(project)), createWriteCall('second', '')]),
    );
    await expect.poll(() => session.queued + Number(session.status === 'waiting')).toBeGreaterThan(0);
    approval.open();
    await Promise.all([undoResult, turn.result]);
    expect(listings).toEqual([[]]);

    await session.diff();
    rmSync(join(home, '.hnx/snapshots'), { recursive: true });
    await session.prompt(model.script([createWriteCall('third', '')])).result;
    const idlePrompt = model.script([createBashStep('true')]);
    await session.prompt(idlePrompt).result;
    await expect(session.rewind(2, { what: 'files' })).rejects.toThrow(
      /nothing was rewound.*without a snapshot/,
    );
    expect(await session.undo()).toMatchObject({
      files: [{ path: 'third' }],
      notCovered: [expect.stringContaining(`the later turn “${idlePrompt}” changed no file`)],
    });
    expect(await session.undo()).toMatchObject({ files: [], blocked: expect.stringContaining('evicted') });
  });

  it.skipIf(!isAtLeast('0.2'))(
    'marks a background job’s write between two tools as unconfirmed',
    async () => {
      const { session, model, home, resolvePath } = await openLibrarySession();
      const job = createBashStep('until [ -e ../resume ]; do sleep 0.02; done; touch by-job', {
        run_in_background: true,
      });
      async function finishJob() {
        writeFileSync(join(home, 'resume'), '');
        await expect.poll(() => existsSync(resolvePath('by-job'))).toBe(true);
      }
      await session.prompt(model.script([job], [{ pauseMs: 400 }, finishJob, 'Done.'])).result;
      expect((await session.diff({ all: true })).files).toMatchObject([
        { path: 'by-job', attribution: 'unconfirmed' },
      ]);
    },
  );

  it.skipIf(!isAtLeast('0.4'))(
    'confirms each file of a patch, and ignores a save during wait_agent',
    async () => {
      const { session, model, project, resolvePath } = await openLibrarySession();
      for (const name of ['deleted', 'moved']) writeFileSync(resolvePath(name), 'old\n');
      const before = readDirectoryState(project);
      const input = [
        ...['*** Begin Patch', '*** Add File: deep/added', '+new', '*** Delete File: deleted'],
        ...['*** Update File: moved', '*** Move to: renamed', '@@', '-old', '+new', '*** End Patch'],
      ].join('\n');
      const waitAgentGate = createGate();
      session.subscribe(
        (event) => event.call?.name === 'wait_agent' && event.call.input && waitAgentGate.open(),
      );
      const prompt = model.script([
        waitAgentGate.wait,
        () => writeFileSync(resolvePath('mine'), ''),
        'Done.',
      ]);
      await session.prompt(
        model.script(
          [{ tool: 'apply_patch', args: { input } }],
          [{ tool: 'subagent', args: { description: 'Helper', prompt } }],
          [{ tool: 'wait_agent', args: {} }],
        ),
      ).result;
      expect((await session.undo()).files).toHaveLength(5);
      expect(readDirectoryState(project)).toEqual({ ...before, mine: expect.any(String) });
    },
  );

  it('rewinds the files under the same rules', async () => {
    const { session, model, readFile } = await openLibrarySession();
    const prompts = [1, 2, 3].map((number) =>
      model.script([createBashStep(`printf ${number} >> log`)], ['Done.']),
    );
    for (const prompt of prompts) await session.prompt(prompt).result;
    expect(await session.pastPrompts()).toEqual(prompts);
    expect((await session.prompt('/rewind').result).text).toContain(`3  ${prompts[2]}`);
    expect((await session.prompt('/diff all').result).text).toContain('+123');
    await expect(session.rewind(4)).rejects.toThrow('there is no prompt 4');
    expect((await session.rewind(2, { what: 'files' })).restored.left).toMatchObject([
      { path: 'log', unconfirmed: true },
    ]);
    expect(readFile('log')).toBe('123');
    const { restored } = await session.rewind(2, { what: 'files', all: true });
    expect(restored.prompts).toEqual(prompts.slice(1));
    expect(readFile('log')).toBe('1');
    await session.redo();
    await session.undo({ all: true });
    expect(readFile('log')).toBe('12');
    if (isRc8) await expect(session.rewind(2)).rejects.toThrow('needs dsh 0.1.5');
  });

  it.skipIf(isRc8)('rewinds the conversation, and deletes the snapshots with the last session', async () => {
    const { channel, session, model, home, readFile } = await openLibrarySession();
    for (const number of [1, 2, 3])
      await session.prompt(model.script([createBashStep(`printf ${number} >> log`)], [`Answer ${number}.`]))
        .result;
    const { session: emptySession } = await session.rewind(1, { what: 'conversation' });
    expect(await emptySession.pastPrompts()).toEqual([]);
    expect(readFile('log')).toBe('123');
    await emptySession.undo({ all: true });
    await emptySession.redo();
    expect((await emptySession.prompt(model.script(['Anew.'])).result).text).toBe('Anew.');
    await emptySession.close();
    await (await channel.loadSession(emptySession.id)).close();
    const { branch, text } = await session.prompt('/rewind 3 all').result;
    expect(text).toContain(`--resume ${branch}`);
    expect(readFile('log')).toBe('12');
    const rewoundSession = await channel.loadSession(branch);
    await rewoundSession.prompt(model.script(['Again.'])).result;
    const messages = JSON.stringify(model.requests.at(-1).messages);
    expect(messages.match(/Answer \d/g)).toEqual(['Answer 1', 'Answer 2']);
    expect(messages).toContain('Files may differ');
    await rewoundSession.undo({ all: true });
    expect(readFile('log')).toBe('1');
    const listedIds = (await channel.listSessions()).map(({ sessionId }) => sessionId);
    expect(listedIds.toSorted()).toEqual([session.id, emptySession.id, branch].toSorted());
    for (const sessionId of listedIds) await channel.request('session/delete', { sessionId });
    expect(readdirSync(join(home, '.hnx', 'snapshots', 'v2'))).toEqual([]);
  });
});
