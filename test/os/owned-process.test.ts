import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { type SpawnOptions, spawnOwnedProcess } from '../../src/os/owned-process.js';
import { ProcessTree, TREE_VARIABLE } from '../../src/os/process-tree.js';
import {
  createHomeWithRunDirectory,
  describeEachProcessTable,
  isRunning,
  readFirstLine,
  readPids,
  toNodeCommand,
} from '../support/processes.js';
import { useRoles } from '../support/roles.js';

const getRoleCommand = useRoles();
const EMPTY_ENV_COMMAND_SCRIPT = `const { pid } = child_process.spawn('/bin/sleep', ['600'], { detached: true, env: {} });
  process.on('SIGTERM', () => {}); console.log(String(pid));`;

function spawnInTestHome(argv: string[], options: Partial<SpawnOptions> = {}) {
  const home = createHomeWithRunDirectory();
  const ownedProcess = spawnOwnedProcess({
    argv,
    cwd: home.project,
    env: home.env,
    runDir: home.runDir,
    ...options,
  });
  onTestFinished(ownedProcess.terminate);
  return { ...ownedProcess, home };
}

describeEachProcessTable('an owned process', () => {
  it('has a process record while it runs, and is terminated with its commands', async () => {
    const { home, stdout, pid, terminate, exited } = spawnInTestHome(getRoleCommand('agent'));
    const [recordName = ''] = home.listRunFiles();
    expect(recordName).toMatch(new RegExp(`^hnx-${process.pid}-[0-9a-f]+\\.proc$`));
    expect(JSON.parse(readFileSync(join(home.runDir, recordName), 'utf8'))).toMatchObject({
      owner: { pid: process.pid },
      root: { pid },
    });
    const pids = await readPids(stdout);
    await Promise.all([terminate(), terminate()]);
    expect(await exited).toEqual({ code: 0, signal: null });
    expect(pids.filter(isRunning)).toEqual([]);
    expect(home.listRunFiles()).toEqual([]);
  });

  it('has its commands terminated when it is killed', async () => {
    const { stdout, pid, exited } = spawnInTestHome(getRoleCommand('agent'));
    const pids = await readPids(stdout);
    process.kill(pid as number, 'SIGKILL');
    expect(await exited).toEqual({ code: null, signal: 'SIGKILL' });
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('is killed if it ignores SIGTERM, together with a command that has an empty environment', async () => {
    const { stdout, terminate, exited } = spawnInTestHome(toNodeCommand(EMPTY_ENV_COMMAND_SCRIPT), {
      graceMs: 100,
    });
    const pids = await readPids(stdout);
    await terminate();
    expect((await exited).signal).toBe('SIGKILL');
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('has a command without a tree id terminated when it is killed on macOS', async ({ skip }) => {
    skip(process.platform !== 'darwin');
    const listMembersSpy = vi.spyOn(ProcessTree.prototype, 'listMembers');
    onTestFinished(() => listMembersSpy.mockRestore());
    const { stdout, pid, exited } = spawnInTestHome(toNodeCommand(EMPTY_ENV_COMMAND_SCRIPT));
    const pids = await readPids(stdout);
    await expect.poll(() => listMembersSpy.mock.results.flatMap(({ value }) => value)).toHaveLength(2);
    process.kill(pid as number, 'SIGKILL');
    await exited;
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('shuts down gracefully inside a wrapper that does not forward signals', async () => {
    const logPath = join(createHomeWithRunDirectory().home, 'log');
    const { stdout, terminate } = spawnInTestHome([
      'sh',
      '-c',
      '"$@"; exit',
      'sh',
      ...getRoleCommand('agent', `log=${logPath}`),
    ]);
    const pids = await readPids(stdout);
    await terminate();
    expect(readFileSync(logPath, 'utf8')).toBe('SIGTERM');
    expect(pids.filter(isRunning)).toEqual([]);
  });

  it('does not terminate an unrelated program that has only received its environment', async () => {
    const { stdout, terminate } = spawnInTestHome(['sh', '-c', `echo $${TREE_VARIABLE}; exec sleep 600`]);
    const script = `${TREE_VARIABLE}=${await readFirstLine(stdout)} sh -c 'echo $$; exec sleep 600'; exit`;
    const editor = spawn('sh', ['-c', 'eval "$SCRIPT"'], {
      detached: true,
      env: { ...process.env, SCRIPT: script },
    });
    const editorPids = await readPids(editor.stdout);
    await terminate();
    expect(editorPids.filter(isRunning)).toEqual(editorPids);
  });
});

describe.skipIf(process.platform === 'win32')('an owned process', () => {
  it('gets SIGTERM once, and before EOF, because dsh flushes nothing after a second request', async () => {
    const logPath = join(createHomeWithRunDirectory().home, 'log');
    const { stdout, terminate } = spawnInTestHome(getRoleCommand('agent', 'eof', 'stuck', `log=${logPath}`), {
      graceMs: 2000,
    });
    await readPids(stdout);
    await terminate();
    expect(readFileSync(logPath, 'utf8')).toBe('SIGTERMEOF');
  });

  it('is not blocked by an untraceable grandchild that keeps its pipes open', async () => {
    const script = `const grandchild = child_process.spawn('/bin/sleep', ['600'], { detached: true, env: {}, stdio: 'inherit' });
      grandchild.unref(); console.log(String(grandchild.pid));`;
    const { stdout, exited } = spawnInTestHome(toNodeCommand(script));
    await readPids(stdout);
    expect((await exited).code).toBe(0);
  });

  it('delivers its last output to a reader that has paused', async () => {
    const { stdout, stderr, exited } = spawnInTestHome([
      'sh',
      '-c',
      'head -c 60000 /dev/zero; echo last >&2; exit 3',
    ]);
    let byteCount = 0;
    stdout.on('data', (chunk) => (byteCount += chunk.length)).pause();
    const errors = text(stderr);
    expect(await exited).toEqual({ code: 3, signal: null });
    expect(byteCount).toBe(60_000);
    expect(await errors).toBe('last\n');
  });

  it('is terminated with an error if its process record cannot be written', async () => {
    const { pid, exited } = spawnInTestHome(['sleep', '600'], {
      runDir: join(createHomeWithRunDirectory().home, 'missing'),
    });
    expect((await exited).error?.message).toMatch(/missing.*\.proc/);
    expect(isRunning(pid as number)).toBe(false);
  });

  it('terminates independently of 49 others, which then terminate concurrently', async () => {
    const { runDir, env, project, listRunFiles } = createHomeWithRunDirectory();
    const argv = ['sh', '-c', 'sleep 600 & echo $!; wait'];
    const ownedProcesses = Array.from({ length: 50 }, () =>
      spawnOwnedProcess({ argv, cwd: project, env, runDir }),
    );
    const pids = (await Promise.all(ownedProcesses.map(({ stdout }) => readPids(stdout)))).flat();
    await ownedProcesses[0]?.terminate();
    expect(pids.filter(isRunning)).toEqual(pids.slice(1));
    await Promise.all(ownedProcesses.map(({ terminate }) => terminate()));
    expect(pids.filter(isRunning)).toEqual([]);
    expect(listRunFiles()).toEqual([]);
  });
});
