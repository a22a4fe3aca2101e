import { execFileSync } from 'node:child_process';
import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createHome } from '../../fixtures/home.js';
import { observeEdit } from '../../src/plugin/files/file-edits.js';
import { SnapshotRecorder } from '../../src/session/undo/snapshot-recorder.js';
import { executeRestore, type UndoHistory } from '../../src/snapshots/index.js';

/** Every path under `directory`, with its kind, mode and bytes. */
export function readDirectoryState(directory, prefix = '') {
  const state = {};
  for (const name of readdirSync(directory, 'buffer')) {
    const path = Buffer.concat([Buffer.from(directory), Buffer.from('/'), name]);
    const [key, stats] = [prefix + name.toString('latin1'), lstatSync(path)];
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) state[key] = `-> ${readlinkSync(path, 'latin1')}`;
    else if (stats.isFile()) state[key] = `${mode} ${readFileSync(path, 'latin1')}`;
    else Object.assign(state, { [key]: `${mode}/` }, readDirectoryState(path, `${key}/`));
  }
  return state;
}

/** Writes `content`, or deletes the file if that is `undefined`. */
export function setFile(path, content) {
  if (content === undefined) return rmSync(path, { force: true });
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

function summarizeOutcome(outcome) {
  if (outcome.status === 'nothing-to-restore') return undefined;
  if (outcome.status === 'blocked') return { blocked: outcome.reason };
  const { operation, target } = outcome;
  return {
    skipped: Object.fromEntries(operation.skipped.map(({ path, reason }) => [path, reason])),
    omitted: Object.fromEntries(target.omissions.map(({ path, reason }) => [path, reason])),
  };
}

/** Simulates a session: drives a `SnapshotRecorder` with the reports that the plugin sends for real tools. */
export function createSession({ id, cwd, env }) {
  const notices = [];
  const createRecorder = () =>
    new SnapshotRecorder({
      id,
      cwd,
      env,
      hasRunningJobs: () => false,
      isPromptRunning: () => true,
      isTapConnected: () => true,
      emitNotice: (text) => notices.push(text),
    });
  let recorder = createRecorder();

  async function runTool(report, work) {
    await recorder.handleToolsReport({ running: true, ...report });
    const edits = await work();
    await recorder.handleToolsReport({ running: false, edits: report.editedPaths && edits });
  }
  const runScript = (work) =>
    typeof work === 'string' ? execFileSync('bash', ['-ec', work], { cwd, env }) : work();
  const tools = {
    /** `work` is a script or a function. */
    runCommand: (work) => runTool({ canWriteAnywhere: true }, () => runScript(work)),
    /** `work` simulates the writes of other processes while a command runs in a read-only sandbox. */
    runReadOnlyCommand: (work) => runTool({}, () => runScript(work)),
    editFile: (name, content) =>
      runTool({ editedPaths: [join(cwd, name)] }, () => {
        const finishEdit = observeEdit([join(cwd, name)]);
        setFile(join(cwd, name), content);
        return finishEdit();
      }),
    sendReport: (report, signal) => recorder.handleToolsReport(report, signal),
  };
  const withHistory = <T>(work: (undoHistory: UndoHistory) => T | Promise<T>, signal?: AbortSignal) =>
    recorder.withUndoHistory(work, signal);
  /** Without `consent`, it restores unconfirmed files as if the user had approved them. */
  const runRestore = (request, { force = false, consent } = {}) =>
    withHistory(async (undoHistory) => {
      await undoHistory.purgeIgnoredContent();
      return executeRestore(undoHistory, request, { force, all: force || !consent, consent });
    });

  async function runTurn(work, label = 'prompt') {
    await recorder.recordPrompt(label, () => work(tools));
    await recorder.waitUntilIdle();
  }

  return {
    notices,
    tools,
    withHistory,
    runRestore,
    runTurn,
    runCommandTurn: (work) => runTurn(() => tools.runCommand(work)),
    /** Starts a turn with a command, and abandons the recorder while that runs, as a kill does. */
    async killDuringCommand(work, label = 'prompt') {
      const { promise, resolve } = Promise.withResolvers();
      void recorder.recordPrompt(label, () => {
        resolve(recorder.handleToolsReport({ running: true, canWriteAnywhere: true }));
        return new Promise(() => {});
      });
      await promise;
      await runScript(work);
      recorder = createRecorder();
    },
    undo: async (options) => summarizeOutcome(await runRestore({ kind: 'undo' }, options)),
    redo: async (options) => summarizeOutcome(await runRestore({ kind: 'redo' }, options)),
  };
}

/** Creates a project with one session. `openSession` adds another session. */
export function createWorkspace() {
  const home = createHome();
  onTestFinished(home.remove);
  const { project, env } = home;
  const openSession = (id, directory = '') => createSession({ id, cwd: join(project, directory), env });
  return {
    ...home,
    ...openSession('a'),
    openSession,
    runShell: (script) => execFileSync('bash', ['-ec', script], { cwd: project, env, encoding: 'utf8' }),
    readState: () => readDirectoryState(project),
  };
}

/** The content of every object in every snapshot store of the user. */
export const readStoredObjects = ({ home }) =>
  execFileSync(
    'bash',
    [
      '-c',
      'for store in .hnx/snapshots/v*/*/; do git --git-dir=$store cat-file --batch --batch-all-objects; done',
    ],
    { cwd: home, encoding: 'latin1', stdio: 'pipe', maxBuffer: 2 ** 28 },
  );
