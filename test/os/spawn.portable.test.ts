import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { cmdShim as pnpmShim } from '@zkochan/cmd-shim';
import npmShim from 'cmd-shim';
import { describe, expect, it } from 'vitest';
import { spawnOwnedProcess } from '../../src/os/owned-process.js';
import {
  createHomeWithRunDirectory,
  IDLE_SCRIPT,
  isRunning,
  readPids,
  toNodeCommand,
} from '../support/processes.js';

// Wine's cmd.exe has a different exit code for a missing program, echoes extra lines, and expands `%` in `%~dp0`.
const IS_WINE = process.env.HNX_TEST_WINE === '1';
const ECHO_SCRIPT = 'console.log(JSON.stringify(process.argv.slice(2)));';
const ARGS_WITH_SPACES = ['--patch', 'C:\\Users\\a b\\overlay.yml', 'x & y', '(z)'];
const ARGS_WITH_PERCENT = ['--patch', 'C:\\100% a\\%PATH%\\overlay.yml'];

function spawnWithPath(argv: string[], bin?: string) {
  const { env, project, runDir, listRunFiles } = createHomeWithRunDirectory();
  const otherVariables = Object.entries(env).filter(([name]) => name.toUpperCase() !== 'PATH');
  const PATH = [bin ?? [], dirname(process.execPath), process.env.PATH].flat().join(delimiter);
  const options = { argv, cwd: bin ?? project, env: { ...Object.fromEntries(otherVariables), PATH }, runDir };
  return { ...spawnOwnedProcess(options), files: listRunFiles };
}

function createDirectoryWithFiles(name: string, files: Record<string, string>): string {
  const directory = join(createHomeWithRunDirectory().home, name);
  mkdirSync(directory);
  for (const [file, content] of Object.entries(files)) writeFileSync(join(directory, file), content);
  return directory;
}

async function expectArguments(argv: string[], args: string[], bin?: string): Promise<void> {
  const { stdout, stderr, exited } = spawnWithPath([...argv, ...args], bin);
  const [output, errors] = await Promise.all([text(stdout), text(stderr)]);
  expect({ errors, ...(await exited) }).toEqual({ errors: '', code: 0, signal: null });
  expect(JSON.parse(IS_WINE ? output.slice(output.lastIndexOf('["')) : output)).toEqual(args);
}

describe('starting a process', () => {
  it.for([
    ['is not on PATH', ['hnx-no-such-program'], 'ENOENT'],
    ['has a NUL in an argument', [process.execPath, 'a\0b'], 'ERR_INVALID_ARG_VALUE'],
  ] as const)(
    'reports a program that %s in `exited`, and throws nothing',
    async ([, argv, code], { skip }) => {
      skip(IS_WINE && code === 'ENOENT');
      const { stdin, stdout, exited, terminate } = spawnWithPath([...argv]);
      stdin.write('lost\n');
      expect(await text(stdout)).toBe('');
      expect((await exited).error?.code).toBe(code);
      await terminate();
    },
  );

  it('passes spaces and % in paths and arguments unchanged', async () => {
    const directory = createDirectoryWithFiles('100% a %PATH%', { 'dsh.js': ECHO_SCRIPT });
    await expectArguments(
      [process.execPath, join(directory, 'dsh.js')],
      [...ARGS_WITH_SPACES, ...ARGS_WITH_PERCENT],
    );
  });

  it('terminates a process that ignores EOF', async () => {
    const { stdout, terminate } = spawnWithPath(
      toNodeCommand(`console.log(String(process.pid)); ${IDLE_SCRIPT}`),
    );
    const pids = await readPids(stdout);
    await terminate();
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('removes the process record of a process that exits without being terminated', async () => {
    const { exited, files } = spawnWithPath(toNodeCommand(''));
    await exited;
    expect(files()).toEqual([]);
  });
});

describe.runIf(process.platform === 'win32')('a workspace that contains programs', () => {
  it.for(['dsh', 'main.js'])('provides neither %s nor the node that runs it', async (name) => {
    const { env, project, runDir } = createHomeWithRunDirectory();
    const bin = createDirectoryWithFiles('bin', {
      'main.js': '#!/usr/bin/env node\nconsole.log("from PATH")',
      'dsh.cmd': '@echo off\r\nnode "%~dp0main.js"\r\n',
    });
    // Wine's cmd.exe ignores NoDefaultCurrentDirectoryInExePath, so a shim runs the workspace's node there.
    const programs = IS_WINE && name === 'dsh' ? ['dsh.cmd'] : ['dsh.cmd', 'node.cmd'];
    for (const programName of programs) writeFileSync(join(project, programName), '@echo planted\r\n');
    const otherVariables = Object.entries(env).filter(([key]) => key.toUpperCase() !== 'PATH');
    const PATH = [bin, dirname(process.execPath)].join(delimiter);
    const argv = [name === 'dsh' ? name : join(bin, name)];
    const { stdout, exited } = spawnOwnedProcess({
      argv,
      cwd: project,
      env: { ...Object.fromEntries(otherVariables), PATH },
      runDir,
    });
    expect((await text(stdout)).trim()).toBe('from PATH');
    await exited;
  });
});

const SHIM_WRITERS = {
  npm: (bin: string) => npmShim(join(bin, 'main.js'), join(bin, 'dsh')),
  pnpm: (bin: string) => pnpmShim(join(bin, 'main.js'), join(bin, 'dsh'), { createCmdFile: true }),
  // Volta's shim calls `volta run dsh …`. Node replaces volta.exe, and finds `run` in the working directory.
  volta(bin: string) {
    copyFileSync(process.execPath, join(bin, 'volta.exe'));
    writeFileSync(join(bin, 'run'), "process.argv.splice(2, 1); require('./main.js');");
    writeFileSync(join(bin, 'dsh.cmd'), '@echo off\r\nvolta run %~n0 %*\r\n');
  },
};

describe.runIf(process.platform === 'win32').each(Object.entries(SHIM_WRITERS))(
  'the dsh.cmd of %s',
  (_manager, writeShim) => {
    async function installShim(directory: string, script: string): Promise<string> {
      const bin = createDirectoryWithFiles(directory, { 'main.js': `#!/usr/bin/env node\n${script}` });
      await writeShim(bin);
      return bin;
    }

    it('is found on PATH in a directory with spaces, and gets its arguments unchanged', async () => {
      await expectArguments(['dsh'], ARGS_WITH_SPACES, await installShim('my tools', ECHO_SCRIPT));
    });

    it('gets arguments with % unchanged', async () => {
      await expectArguments(['dsh'], ARGS_WITH_PERCENT, await installShim('bin', ECHO_SCRIPT));
    });

    it.skipIf(IS_WINE)('works in a directory with %', async () => {
      await expectArguments(['dsh'], ARGS_WITH_PERCENT, await installShim('100% tools', ECHO_SCRIPT));
    });

    it('forwards EOF to the wrapped dsh', async () => {
      const script = 'console.log(String(process.pid)); process.stdin.resume();';
      const { stdout, terminate, exited } = spawnWithPath(['dsh'], await installShim('bin', script));
      const pids = await readPids(stdout);
      await terminate();
      expect((await exited).code).toBe(0);
      expect(pids.filter(isRunning)).toEqual([]);
    });

    it('is killed with the wrapped dsh and a detached command', async () => {
      const script = `const { pid } = require('child_process').spawn(process.execPath, ['-e', '${IDLE_SCRIPT}'], { detached: true });
      console.log(process.pid + ' ' + pid); ${IDLE_SCRIPT}`;
      const { stdout, terminate, files } = spawnWithPath(['dsh'], await installShim('bin', script));
      const pids = await readPids(stdout);
      await terminate();
      expect(pids.filter(isRunning)).toEqual([]);
      expect(files()).toEqual([]);
    });
  },
);
