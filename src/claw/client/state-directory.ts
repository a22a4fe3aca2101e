/**
 * claw stores session state in the home directory by default. The sandbox cannot write there, so the state is
 * redirected to `.claw/runtime/hnx-v1`. This module defines that directory's layout; claw defines the files in it.
 */
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { readJsonFile } from '../json.js';
import { isInside } from '../workspace.js';

/** The function's source text runs in another process, so it must reference only its parameters. */
export type FileJob<Input> = (fs: typeof import('node:fs'), input: Input) => void;
type Copy = [from: string, to: string];

const getHomePlansDirectory = (): string =>
  process.env.CLAW_SESSION_RUNTIME_DIR || join(homedir(), '.claw/runtime/sessions');

function getHomeRecordsDirectory(): string {
  const { LOCALAPPDATA, XDG_RUNTIME_DIR, XDG_CACHE_HOME } = process.env;
  const configuredDirectory = process.env.CLAW_SESSION_DAEMON_RUNTIME_DIR;
  const cacheDirectory = process.platform === 'win32' ? LOCALAPPDATA : (XDG_RUNTIME_DIR ?? XDG_CACHE_HOME);
  return join(
    configuredDirectory || join(cacheDirectory ?? join(homedir(), '.cache'), 'claw/session-daemon-v2'),
    'sessions',
  );
}

/** Each `to` path in `copies` is relative to `directory`. */
type Migration = { directory: string; copies: Copy[] };

export class StateDirectory {
  readonly path: string;

  constructor(readonly root: string) {
    this.path = join(root, '.claw', 'runtime', 'hnx-v1');
  }

  /**
   * claw stores session records in `<path>/sessions`, and reads older versions' session-scope plans from
   * `<path>/plans`.
   */
  getEnvironment(isWritable: boolean): NodeJS.ProcessEnv {
    const isMigrated = isWritable || existsSync(this.path);
    return {
      CLAW_SESSION_DAEMON_RUNTIME_DIR: this.path,
      CLAW_SESSION_RUNTIME_DIR: isMigrated ? join(this.path, 'plans') : getHomePlansDirectory(),
    };
  }

  /** Returns the input of `migrateState`, or undefined if no state of an older hnx-tap needs migration. */
  findMigration(): Migration | undefined {
    const directory = this.path;
    if (existsSync(directory)) {
      const isOldLayout = existsSync(join(directory, 'records')) && !existsSync(join(directory, 'sessions'));
      return isOldLayout ? { directory, copies: [] } : undefined;
    }
    const copies = existsSync(join(this.root, '.claw')) ? this.#listHomeState() : [];
    return copies.length > 0 ? { directory, copies } : undefined;
  }

  /** Lists this project's session records and session-scope plans in the home directory. */
  #listHomeState(): Copy[] {
    const listProjectEntries = (from: string, to: string, field: string): Copy[] =>
      (existsSync(from) ? readdirSync(from) : []).flatMap((name) => {
        const cwd = String(readJsonFile(join(from, name, 'session.json'))?.[field]);
        const isInProject = [this.root, realpathSync(this.root)].some((root) => isInside(root, cwd));
        return isInProject ? [[join(from, name), join(to, name)]] : [];
      });
    const records = listProjectEntries(getHomeRecordsDirectory(), 'sessions', 'canonicalWorkdir');
    return [...records, ...listProjectEntries(getHomePlansDirectory(), 'plans', 'originCwd')];
  }
}

/** Copies the state of hnx-tap 0.1.1 from the home directory or, if `copies` is empty, converts the layout of 0.2.1. */
export const migrateState: FileJob<Migration> = (fs, { directory, copies }) => {
  if (copies.length === 0) {
    try {
      fs.renameSync(`${directory}/records`, `${directory}/sessions`);
    } catch (error) {
      // Another process may have renamed it first.
      if (!fs.existsSync(`${directory}/sessions`)) throw error;
    }
    return fs.rmSync(`${directory}/daemons`, { recursive: true, force: true });
  }
  // Copy to a temporary directory and rename it, so that no other process sees a partial copy.
  const tempDirectory = `${directory}-${Math.random()}`;
  for (const [from, to] of copies) fs.cpSync(from, `${tempDirectory}/${to}`, { recursive: true });
  try {
    fs.renameSync(tempDirectory, directory);
  } catch {
    // Another process completed the migration first.
    fs.rmSync(tempDirectory, { recursive: true });
  }
};
