/** Runs git on a private repository, with none of the user's settings. */
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';

const DEFAULT_TIMEOUT_MS = 120_000;
const IS_WINDOWS = process.platform === 'win32';
const CONFIG_OVERRIDES = [
  'core.compression=1',
  'core.quotePath=false',
  'core.longpaths=true',
  `core.protectNTFS=${IS_WINDOWS}`,
  // `git init` derives these from the store's volume, which may differ from the workspace's.
  'core.ignoreCase=false',
  'core.precomposeUnicode=false',
  'core.symlinks=true',
  `core.fileMode=${!IS_WINDOWS}`,
];

const runningProcesses = new Set<ChildProcessWithoutNullStreams>();
// SIGKILL skips this handler. Each git process then exits when its pipes close.
process.on('exit', () => {
  for (const child of runningProcesses) child.kill();
});

async function readStream(stream: Readable, maxBytes: number): Promise<string> {
  let content = '';
  for await (const chunk of stream.setEncoding('latin1')) {
    content += chunk;
    if (content.length > maxBytes) break;
  }
  return content;
}

export interface RunOptions {
  /** Written to stdin, each followed by a NUL. */
  lines?: string[];
  input?: Buffer;
  /** The directory whose files the command reads. */
  workTree?: string;
  /** Environment variables that extend or override the isolated environment. */
  env?: NodeJS.ProcessEnv;
  /** An exit code besides 0 that is not a failure. */
  allowedExitCode?: number;
  /** The output is truncated after about this many bytes. */
  maxBytes?: number;
  timeoutMs?: number;
}

export interface BlobReader extends Disposable {
  read(blobId: string): Promise<Buffer>;
}

/** Input and output are latin1, one character per byte, like snapshot paths. */
export class Git {
  constructor(
    private readonly program: string,
    private readonly gitDirectory: string,
  ) {}

  async run(args: string[], options: RunOptions = {}): Promise<string> {
    const { allowedExitCode, maxBytes = Infinity } = options;
    const child = this.#spawn(args, options);
    const closed = new Promise<number | null>((resolve, reject) =>
      child.on('close', resolve).on('error', reject),
    );
    child.stdin.end(
      options.input ?? Buffer.from(options.lines?.map((line) => `${line}\0`).join('') ?? '', 'latin1'),
    );
    const [stdout, stderr, exitCode] = await Promise.all([
      readStream(child.stdout, maxBytes),
      text(child.stderr),
      closed,
    ]);
    if (exitCode === 0 || exitCode === allowedExitCode || stdout.length > maxBytes) return stdout;
    throw new Error(`git failed (${stderr.trim().split('\n').at(-1) || child.signalCode || exitCode})`);
  }

  /** For a command that prints one line, such as an object id. */
  async readLine(args: string[], options?: RunOptions): Promise<string> {
    return (await this.run(args, options)).trim();
  }

  /** For a command that prints a list with `-z`. */
  async readList(args: string[], options?: RunOptions): Promise<string[]> {
    return (await this.run(args, options)).split('\0').slice(0, -1);
  }

  /** Reads blobs one at a time, through one process. */
  openBlobReader(): BlobReader {
    const child = this.#spawn(['cat-file', '--batch'], {});
    const chunks: AsyncIterator<Buffer> = child.stdout[Symbol.asyncIterator]();
    async function read(blobId: string): Promise<Buffer> {
      child.stdin.write(`${blobId}\n`);
      const parts: Buffer[] = [];
      for (let [headerBytes, size, receivedBytes] = [0, 0, 0]; ;) {
        const { value, done } = await chunks.next();
        if (done) throw new Error(`snapshot blob ${blobId} is corrupt`);
        parts.push(value);
        receivedBytes += value.length;
        if (!headerBytes && value.includes('\n')) {
          const receivedData = Buffer.concat(parts);
          headerBytes = receivedData.indexOf('\n') + 1;
          size = Number(receivedData.toString('latin1', 0, headerBytes).split(' ')[2]);
          if (Number.isNaN(size)) throw new Error(`snapshot blob ${blobId} is missing`);
        }
        if (headerBytes && receivedBytes > headerBytes + size)
          return Buffer.concat(parts).subarray(headerBytes, headerBytes + size);
      }
    }
    return { read, [Symbol.dispose]: () => void child.stdin.end() };
  }

  #spawn(
    args: string[],
    { workTree, env, timeoutMs = DEFAULT_TIMEOUT_MS }: RunOptions,
  ): ChildProcessWithoutNullStreams {
    const child = spawn(this.program, [...CONFIG_OVERRIDES.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: workTree ?? this.gitDirectory,
      // HOME is unset, so that git cannot find the user's ignore and attributes files.
      env: {
        GIT_DIR: this.gitDirectory,
        GIT_WORK_TREE: workTree,
        GIT_CONFIG_NOSYSTEM: '1',
        GIT_CONFIG_GLOBAL: '/dev/null',
        GIT_ATTR_NOSYSTEM: '1',
        GIT_DEFAULT_HASH: 'sha1',
        ...env,
      },
      // Ctrl-C cancels a turn, and must not terminate the turn's closing snapshot.
      detached: !IS_WINDOWS,
      windowsHide: true,
    });
    // Node's `timeout` option keeps its timer when the process cannot start.
    const timer = setTimeout(() => child.kill(), timeoutMs).unref();
    const unregister = (): void => {
      clearTimeout(timer);
      runningProcesses.delete(child);
    };
    runningProcesses.add(child.on('close', unregister).on('error', unregister));
    // EPIPE is reported through the exit code.
    child.stdin.on('error', () => {});
    return child;
  }
}
