import { spawn } from '@lydell/node-pty';
import xterm from '@xterm/headless';
import { execa } from 'execa';
import { expect, onTestFinished } from 'vitest';
import { createFixtureEnv } from '../../fixtures/agent/command.js';
import { readProcessRecord } from '../../src/os/process-record.js';
import { listRunFiles } from '../../src/os/run-files.js';
import { cliCommand, createTestEnvironment } from './environment.js';

export const CTRL_C = '\x03';
export const CTRL_D = '\x04';
const STATUS_LINE_PATTERN = /^ {2}(\S+ · ){0,2}(~|…|\/\S*\/|[A-Z]:\\)/;

/** Runs a program in a real pty, and renders its output in a terminal emulator. */
function openTerminal([file, ...args], { cwd, env, cols = 100 }) {
  const emulator = new xterm.Terminal({ cols, rows: 30, scrollback: 5000, allowProposedApi: true });
  const pty = spawn(file, args, { cwd, env, cols, rows: 30, name: 'xterm-256color' });
  const rows = () =>
    Array.from({ length: emulator.buffer.active.length }, (_, y) => emulator.buffer.active.getLine(y));
  /** The chat's status line is the last row with text, below the cursor, and consists of fields or of a directory. */
  function findStatusRowIndex() {
    const { baseY, cursorY } = emulator.buffer.active;
    const texts = rows().map((row) => row.translateToString(true));
    const index = texts.findLastIndex((text) => text.trim());
    return index > baseY + cursorY && STATUS_LINE_PATTERN.test(texts[index]) ? index : -1;
  }
  let isRunning = true;
  const terminal = {
    emulator,
    raw: '',
    type: (keys) => pty.write(keys),
    /** Resolves when the output has paused and the emulator has processed it. */
    async waitForIdle() {
      let lastLength = -1;
      const isQuiet = () => {
        const previous = lastLength;
        lastLength = terminal.raw.length;
        return lastLength === previous;
      };
      await expect.poll(isQuiet, { interval: 100 }).toBe(true);
      await new Promise((resolve) => emulator.write('', resolve));
    },
    resize(columns, height = 30) {
      emulator.resize(columns, height);
      pty.resize(columns, height);
    },
    /** Closes the pty, as closing the terminal window does. */
    close: () => pty.destroy(),
    kill: (signal) => isRunning && pty.kill(signal),
    exited: new Promise((resolve) =>
      pty.onExit(({ exitCode }) => {
        isRunning = false;
        emulator.write('', () => resolve(exitCode));
      }),
    ),
    /** Returns the screen and scrollback, with wrapped rows joined, and without the chat's status line. */
    text() {
      const statusRowIndex = findStatusRowIndex();
      return rows()
        .filter((_row, index) => index !== statusRowIndex)
        .map((row) => (row.isWrapped ? '' : '\n') + row.translateToString(true))
        .join('')
        .trim();
    },
    getStatusLine: () => rows()[findStatusRowIndex()]?.translateToString(true).trim(),
    waitForText: (text) => expect.poll(terminal.text).toMatch(text),
    /** Returns the emulator cell at which `text` starts, which has its style. */
    findCell(text) {
      const row = rows().find((line) => line.translateToString().includes(text));
      return row.getCell(row.translateToString().indexOf(text));
    },
    /** Waits for an empty input line that ends with `prompt`, and submits `line`. */
    async enterLine(line, prompt = '›') {
      await expect.poll(() => terminal.text().split('\n').at(-1).slice(-prompt.length)).toBe(prompt);
      const previous = terminal.text();
      pty.write(`${line}\r`);
      await expect.poll(terminal.text).not.toBe(previous);
    },
  };
  pty.onData((data) => {
    terminal.raw += data;
    emulator.write(data);
  });
  return terminal;
}

/** Creates a test environment that can run the CLI. Without `dsh`, hnx-tap starts the fixture agent. */
export async function createCliFixture({ dsh, shared } = {}) {
  const testEnv = await createTestEnvironment({ dsh, shared });
  const env = Object.assign(testEnv.env, !dsh && createFixtureEnv());
  const cleanups = [];
  onTestFinished(async () => {
    await Promise.all(cleanups.map((cleanup) => cleanup()));
  });
  const cliFixture = {
    ...testEnv,
    /** Returns the pid of the only dsh that hnx-tap has started in this home. */
    async getDshPid() {
      const { path } = (await listRunFiles(testEnv.runDir)).find(({ kind }) => kind === 'ledger');
      return readProcessRecord(path).root.pid;
    },
    /** Runs hnx-tap with no terminal. `printed` grows while it runs. */
    runPiped(args, { env: extraEnv, ...options } = {}) {
      const [node, ...nodeArgs] = [...cliCommand, ...args];
      const child = execa(node, nodeArgs, {
        cwd: testEnv.project,
        env: { ...env, ...extraEnv },
        extendEnv: false,
        input: '',
        reject: false,
        stripFinalNewline: false,
        ...options,
      });
      child.printed = { stdout: '', stderr: '' };
      for (const name of ['stdout', 'stderr'])
        child[name]?.on('data', (data) => (child.printed[name] += data));
      cleanups.push(() => child.kill() && child);
      return child;
    },
    /** Runs hnx-tap in a terminal. `shell` is a command line in which "$@" stands for it. */
    terminal(args, { env: extraEnv, shell, cols } = {}) {
      const command = [...(shell ? ['bash', '-c', shell, 'bash'] : []), ...cliCommand, ...args];
      const terminal = openTerminal(command, { cwd: testEnv.project, env: { ...env, ...extraEnv }, cols });
      cleanups.push(() => {
        terminal.kill('SIGHUP');
        return terminal.exited;
      });
      return terminal;
    },
  };
  return cliFixture;
}

export const parseJsonLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
