import { execFile, execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { win32 } from 'node:path';
import { promisify } from 'node:util';
import { forEachYielding } from './async.js';

/** A running process. Exiting processes and zombies are excluded from every table. */
export interface ProcessRow {
  pid: number;
  parent: number;
  /** The process group; Windows has none. */
  group?: number;
  /** Epoch milliseconds, comparable within one read of the table. */
  startedAt: number;
  /** Linux only: the boot id and the start time in clock ticks, which clock adjustments do not affect. */
  stamp?: string;
  command: string;
  /** Space-separated `NAME=value` pairs, if the system exposes them. Contains secrets: never print it. */
  environment: string;
}

/** Lists all processes, or those of `pids`. */
export interface ProcessTable {
  read(pids?: number[]): Promise<ProcessRow[]>;
  /** For a caller that is about to exit and cannot await. */
  readSync(pids?: number[]): ProcessRow[];
}

// The kernel reports 100 ticks a second on every architecture that Node runs on.
const TICK_MS = 10;
// Set before an exiting process closes its pipes, and still set on a zombie.
const PF_EXITING = 0x4;

function readProcFile(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, 'utf8');
  } catch (error) {
    // The process has exited or belongs to another user. Any other error must not be mistaken for an exit.
    if (/^(ENOENT|ESRCH|EACCES|EPERM)$/.test((error as NodeJS.ErrnoException).code ?? '')) return '';
    throw error;
  }
}

const readBootInfo = () => ({
  bootId: readProcFile('sys/kernel/random/boot_id').trim(),
  bootedAt: Date.now() - uptime() * 1000,
});

function readProcRows(pids: number[], { bootId, bootedAt } = readBootInfo()): ProcessRow[] {
  return pids.flatMap((pid) => {
    const stat = readProcFile(`${pid}/stat`);
    // The program name precedes the fields in parentheses, and can contain parentheses and spaces.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const [, parent, group, , , , flags] = fields;
    if (!stat || Number(flags) & PF_EXITING) return [];
    const readStrings = (file: string): string => readProcFile(`${pid}/${file}`).replaceAll('\0', ' ').trim();
    return {
      pid,
      parent: Number(parent),
      group: Number(group),
      startedAt: bootedAt + Number(fields[19]) * TICK_MS,
      stamp: `${bootId}/${fields[19]}`,
      command: readStrings('cmdline'),
      environment: readStrings('environ'),
    };
  });
}

const listProcPids = (): number[] => readdirSync('/proc').map(Number).filter(Number.isInteger);

const procTable: ProcessTable = {
  async read(pids = listProcPids()) {
    const bootInfo = readBootInfo();
    const rows: ProcessRow[] = [];
    await forEachYielding(pids, (pid) => rows.push(...readProcRows([pid], bootInfo)));
    return rows;
  },
  readSync: (pids = listProcPids()) => readProcRows(pids),
};

/** Creates a table that runs `program` once for each argument list, and parses the outputs. */
function createCommandTable(
  program: string,
  getArgumentLists: (pids?: number[]) => string[][],
  parse: (outputs: string[]) => ProcessRow[],
): ProcessTable {
  const getExecOptions = () => ({
    encoding: 'utf8' as const,
    env: { ...process.env, LC_ALL: 'C', TZ: 'UTC' },
    maxBuffer: 256 * 2 ** 20,
    timeout: 20_000,
    windowsHide: true,
  });
  function parseRows(outputs: string[], pids?: number[]): ProcessRow[] {
    const rows = parse(outputs);
    // Every query includes this process, so that empty output is not mistaken for "all have exited".
    if (!rows.some(({ pid }) => pid === process.pid))
      throw new Error(
        `cannot list processes: the output of ${program} lacks the current process. Check that you have permission to run it.`,
      );
    return pids ? rows.filter(({ pid }) => pids.includes(pid)) : rows;
  }
  const getArguments = (pids?: number[]): string[][] => getArgumentLists(pids && [...pids, process.pid]);
  const runProgram = async (args: string[]) =>
    (await promisify(execFile)(program, args, getExecOptions())).stdout;
  const runProgramSync = (args: string[]) =>
    execFileSync(program, args, { ...getExecOptions(), stdio: 'pipe' });
  return {
    read: async (pids) => parseRows(await Promise.all(getArguments(pids).map(runProgram)), pids),
    readSync: (pids) => parseRows(getArguments(pids).map(runProgramSync), pids),
  };
}

// In the state column, Z is a zombie and E an exiting process.
const PS_ROW_PATTERN = /^ *(\d+) +(\d+) +(\d+) +[^ZE\s]+ +(\w+ \w+ +\d+ [\d:]+ \d+) +(.*)$/gm;

// `e` appends the environment to the command, so a second run without it gives the command's length.
const psTable = createCommandTable(
  '/bin/ps',
  (pids) =>
    ['ww', 'eww'].map((style) => [
      ...(pids ? [style, '-p', pids.join(',')] : [`ax${style}`]),
      ...['pid=', 'ppid=', 'pgid=', 'stat=', 'lstart=', 'command='].flatMap((column) => ['-o', column]),
    ]),
  ([commandOutput = '', environmentOutput = '']) => {
    const commandsWithEnvironment = new Map(
      [...environmentOutput.matchAll(PS_ROW_PATTERN)].map((match) => [match[1], match[5]]),
    );
    return [...commandOutput.matchAll(PS_ROW_PATTERN)].map(([, pid, parent, group, start, command = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      startedAt: Date.parse(`${start} UTC`),
      command,
      environment: commandsWithEnvironment.get(pid)?.slice(command.length).trim() ?? '',
    }));
  },
);

/** Returns the absolute path of a Windows system program. A bare name would resolve in the working directory first. */
export const getSystemProgramPath = (path: string): string =>
  win32.join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', path);

const windowsTable = createCommandTable(
  getSystemProgramPath('WindowsPowerShell/v1.0/powershell.exe'),
  (pids) => {
    const filter = pids ? `-Filter '${pids.map((pid) => `ProcessId=${pid}`).join(' OR ')}'` : '';
    const row = `'{0} {1} {2} {3}' -f $_.ProcessId, $_.ParentProcessId, $_.CreationDate.ToUniversalTime().ToString('o'), ($_.CommandLine -replace '\\s', ' ')`;
    const script = `Get-CimInstance Win32_Process ${filter} | Where-Object CreationDate | ForEach-Object { ${row} }`;
    return [['-NoProfile', '-NonInteractive', '-Command', script]];
  },
  ([output = '']) =>
    [...output.matchAll(/^(\d+) (\d+) (\S+) (.*)$/gm)].map(([, pid, parent, start = '', command = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      startedAt: Date.parse(start),
      command,
      environment: '',
    })),
);

export function getProcessTable(): ProcessTable {
  if (process.platform === 'linux') return procTable;
  return process.platform === 'win32' ? windowsTable : psTable;
}
