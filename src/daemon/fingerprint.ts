/** Fingerprints the inputs of dsh's boot, so that a running dsh is reused only if a new one would be identical. */
import { hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import which from 'which';
import { type LaunchConfig, resolveSettings, serializeLaunchConfig } from '../dsh/launch-config.js';
import { tryStat } from '../os/files.js';
import { getEnvVariable } from '../os/find-program.js';
import { getDshHome } from '../session-log/locate.js';

/** The entries of dsh's home that hold runtime data. */
const DATA_NAMES = new Set([
  'sessions',
  'storages',
  'attachments',
  'logs',
  'cache',
  'llm-deepseek',
  '.anonymous-user-id',
]);
/** Skipped, because a package change also changes the adjacent manifest and lock file. */
const PACKAGE_DIRECTORY_NAMES = new Set(['node_modules', '.dsh-module-fallback', '.git']);
const MAX_SETTINGS_FILES = 1000;
const MAX_READ_BYTES = 64 * 1024;

/** A small file is hashed by content, because dsh rewrites some settings files at each boot. */
function fingerprintFile(path: string): string {
  const stats = tryStat(path);
  if (!stats) return '';
  const isSmall = stats.isFile() && stats.size <= MAX_READ_BYTES;
  return `${path} ${isSmall ? hash('sha256', readFileSync(path)) : [stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs]}`;
}

/** The inode distinguishes a directory from a replacement at the same path. */
const fingerprintDirectory = (path: string): string => `${tryStat(path)?.ino}`;

function findPackageManifest(file: string): string {
  const directory = dirname(file);
  const manifest = join(directory, 'package.json');
  return existsSync(manifest) || directory === file ? manifest : findPackageManifest(directory);
}

const resolveRegularFiles = (paths: string[]): string[] =>
  paths.filter((path) => tryStat(path)?.isFile()).map((path) => realpathSync(path));

/** Covers `files` and the package.json of each. */
const fingerprintProgram = (files: string[]): string =>
  files.flatMap((file) => [fingerprintFile(file), fingerprintFile(findPackageManifest(file))]).join('\n');

function listSettingsFiles(home: string): string[] {
  const files: string[] = [];
  const paths = tryStat(home) ? [home] : [];
  for (const path of paths) {
    if (!tryStat(path)?.isDirectory()) files.push(path);
    else {
      const names = readdirSync(path).filter(
        (name) => !PACKAGE_DIRECTORY_NAMES.has(name) && !(path === home && DATA_NAMES.has(name)),
      );
      for (const name of names.sort()) paths.push(join(path, name));
    }
    if (paths.length > MAX_SETTINGS_FILES)
      throw new Error(
        `${home} has more than ${MAX_SETTINGS_FILES} settings files, which is the limit for detecting changes.`,
      );
  }
  return files;
}

/** Covers the working directory, its .env and the programs of `launch`. Throws if a file cannot be read. */
function fingerprintLaunch(launch: LaunchConfig): string {
  const { command, args, cwd, env } = resolveSettings(launch);
  const path = (getEnvVariable(env, 'PATH') ?? '')
    .split(delimiter)
    .map((directory) => resolve(cwd, directory))
    .join(delimiter);
  const resolveProgram = (program: string): string =>
    which.sync(/[\\/]/.test(program) ? resolve(cwd, program) : program, { path, nothrow: true }) ?? '';
  const [program = '', ...programArgs] = [...command, ...args];
  // dsh's script is run by the `node` on PATH.
  const referencedFiles = resolveRegularFiles([
    resolveProgram(program),
    resolveProgram('node'),
    ...programArgs.map((argument) => resolve(cwd, argument.replace(/^--[\w-]+=/, ''))),
  ]);
  const dotenvFingerprint = fingerprintFile(join(cwd, '.env'));
  return [fingerprintDirectory(cwd), fingerprintProgram(referencedFiles), dotenvFingerprint].join('\n');
}

const fingerprintSettings = ({ env }: LaunchConfig): string =>
  listSettingsFiles(getDshHome(env)).map(fingerprintFile).join('\n');

/** The fingerprint of the inputs from which one dsh was booted. */
export class BootFingerprint {
  /** The error message of a failed attempt to compute a fingerprint. */
  problem: string | undefined;
  readonly #launchDescription: string;
  readonly #launchFingerprint: string | undefined;
  /** dsh writes some settings during its boot, so this is compared only after the boot. */
  #settingsFingerprint: string | undefined;
  /** The program files that dsh reports after its boot. A wrapper hides them from the command line. */
  #program: { files: string[]; fingerprint?: string } | undefined;

  constructor(private readonly launch: LaunchConfig) {
    this.#launchDescription = serializeLaunchConfig(launch);
    this.#launchFingerprint = this.#tryFingerprint(fingerprintLaunch);
    this.#settingsFingerprint = this.#tryFingerprint(fingerprintSettings);
  }

  matchesLaunch(launch: LaunchConfig): boolean {
    return serializeLaunchConfig(launch) === this.#launchDescription;
  }

  /**
   * Returns true if the settings did not change during the boot. Otherwise it is unknown which version dsh has read.
   */
  recordBoot(programFiles: string[]): boolean {
    const previousFingerprint = this.#settingsFingerprint;
    const files = resolveRegularFiles(programFiles);
    this.#program = { files, fingerprint: this.#tryFingerprint(() => fingerprintProgram(files)) };
    this.#settingsFingerprint = this.#tryFingerprint(fingerprintSettings);
    return previousFingerprint === this.#settingsFingerprint && !this.problem;
  }

  isCurrent(): boolean {
    const program = this.#program;
    if (this.#tryFingerprint(fingerprintLaunch) !== this.#launchFingerprint) return false;
    return (
      !program ||
      (this.#tryFingerprint(fingerprintSettings) === this.#settingsFingerprint &&
        this.#tryFingerprint(() => fingerprintProgram(program.files)) === program.fingerprint)
    );
  }

  #tryFingerprint(computeFingerprint: (launch: LaunchConfig) => string): string | undefined {
    try {
      return computeFingerprint(this.launch);
    } catch (error) {
      this.problem = (error as Error).message;
      return undefined;
    }
  }
}
