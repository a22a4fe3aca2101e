import { accessSync, constants, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { type LaunchConfig, type LaunchOptions, resolveSettings } from '../dsh/launch-config.js';
import { isPathInside, resolveRealPath } from '../os/sandbox-paths.js';
import { tryOrUndefined } from '../os/try.js';
import { createProviderEnv, PLACEHOLDER_KEY_VARIABLE } from './isolation.js';

/** An allowlist, so that no API key, proxy or provider setting reaches dsh. */
const INHERITED_VARIABLES = /^(PATH|PATHEXT|SYSTEMROOT|COMSPEC|LANG|HN_.*|HNX_NO_SNAPSHOTS|HNX_TEST_.*)$/i;

/** dsh's sandbox can always write in /tmp, so no write would be denied in a home directory there. */
function findParentDirectory(): string {
  if (process.platform === 'win32') return tmpdir();
  const candidates = ['/var/tmp', homedir()];
  const isWritable = (path: string): boolean =>
    tryOrUndefined(() => accessSync(path, constants.W_OK) ?? true) ?? false;
  const parent = candidates.find(
    (path) => isWritable(path) && !isPathInside(resolveRealPath('/tmp'), resolveRealPath(path)),
  );
  if (parent) return parent;
  throw new Error(`the self-test needs a writable directory outside /tmp: ${candidates.join(' or ')}.`);
}

/** dsh starts in the temporary home, where the user's relative paths would not resolve. */
function resolvePathArguments(words: string[]): string[] {
  return words.map((word, index) => {
    if (word.startsWith('--patch=')) return `--patch=${resolve(word.slice('--patch='.length))}`;
    const isPath = words[index - 1] === '--patch' || (/[\\/]/.test(word) && existsSync(word));
    return isPath ? resolve(word) : word;
  });
}

/** A home directory and a temp directory for dsh. Disposal deletes both. */
export class TemporaryHome implements Disposable {
  readonly rootDirectory: string = realpathSync(
    mkdtempSync(join(findParentDirectory(), `hnx-self-test-${process.pid}-`)),
  );
  readonly homeDirectory: string = join(this.rootDirectory, 'home');
  readonly dshHome: string = join(this.homeDirectory, '.dsh');
  readonly #tempDirectory = join(this.rootDirectory, 'tmp');

  constructor() {
    // A forced exit skips disposal.
    process.once('exit', this.#removeFiles);
    for (const path of [this.dshHome, this.#tempDirectory]) mkdirSync(path, { recursive: true });
  }

  /** Returns the launch of the user's dsh in this home, with `modelUrl` as its provider. */
  createLaunch(options: LaunchOptions, modelUrl: string): LaunchConfig {
    const { command, args, claw, env } = resolveSettings(options);
    const quoteWord = (word: string): string => (word.includes('"') ? `'${word}'` : `"${word}"`);
    return {
      args: resolvePathArguments(args),
      claw,
      cwd: this.homeDirectory,
      env: {
        ...Object.fromEntries(Object.entries(env).filter(([name]) => INHERITED_VARIABLES.test(name))),
        ...createProviderEnv(modelUrl),
        [PLACEHOLDER_KEY_VARIABLE]: 'placeholder',
        HN_ACP_COMMAND_DEEPSEEK: resolvePathArguments(command).map(quoteWord).join(' '),
        HOME: this.homeDirectory,
        USERPROFILE: this.homeDirectory,
        DSH_HOME: this.dshHome,
        TMPDIR: this.#tempDirectory,
        TEMP: this.#tempDirectory,
        TMP: this.#tempDirectory,
      },
    };
  }

  /** Creates an empty project directory, and returns its path. */
  createWorkspace(): string {
    return mkdtempSync(join(this.homeDirectory, 'project-'));
  }

  readonly #removeFiles = (): void =>
    rmSync(this.rootDirectory, { recursive: true, force: true, maxRetries: 5 });

  [Symbol.dispose](): void {
    process.off('exit', this.#removeFiles);
    this.#removeFiles();
  }
}
