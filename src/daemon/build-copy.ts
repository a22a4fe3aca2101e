/**
 * Private copies of builds, in `~/.hnx/tap/builds/<id>`. A daemon runs from one, so that replacing the install does not
 * affect it. Each process that uses a copy holds a lock file in it, and the last one to exit removes the copy.
 */

import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { acquireLock, tryAcquireLock } from '../os/lock.js';
import { assertBuildInstalled, BUILD_MANIFEST_PATH, PACKAGE_DIRECTORY } from '../os/package-dir.js';
import {
  assertWritable,
  explainWriteFailure,
  hnxHome,
  openPrivateDirectory,
  openRunDir,
} from '../os/run-dir.js';
import { resolveRealPath } from '../os/sandbox-paths.js';
import { tryOrUndefined } from '../os/try.js';

const BUILD_ID_PATTERN = /^[0-9a-f]{16}$/;
/** Held while a copy is created, leased or removed. */
const MUTEX_NAME = 'mutex';
const LEASE_SUFFIX = '.lease';
const EXIT_ATTEMPT_COUNT = 50;
const EXIT_RETRY_DELAY_MS = 10;

/**
 * Two builds in one process share no modules, so the installed build passes its directory to the copy under this key.
 */
const INSTALL_DIRECTORY_KEY = Symbol.for('hnx-tap.installDirectory');

/** The install that has loaded this copy, or `undefined` if this code runs from an install. */
export const getInstallDirectory = (): string | undefined => Reflect.get(globalThis, INSTALL_DIRECTORY_KEY);

function isLeased(directory: string): boolean {
  const leases = (tryOrUndefined(() => readdirSync(directory)) ?? []).filter((name) =>
    name.endsWith(LEASE_SUFFIX),
  );
  return leases.some((name) => {
    const path = join(directory, name);
    const lock = tryAcquireLock(path);
    if (!lock) return true;
    lock[Symbol.dispose]();
    rmSync(path, { force: true });
    return false;
  });
}

/** The caller must hold the mutex. A copy that cannot be removed remains until the next call. */
function removeUnusedCopies(root: string): void {
  for (const name of readdirSync(root).filter((name) => BUILD_ID_PATTERN.test(name))) {
    const directory = join(root, name);
    tryOrUndefined(() => isLeased(directory) || rmSync(directory, { recursive: true, force: true }));
  }
}

/** Removes the copies that no process leases, such as that of a killed daemon. */
export async function pruneBuildCopies(env: NodeJS.ProcessEnv): Promise<void> {
  const root = join(hnxHome(env), 'tap', 'builds');
  if (!existsSync(root)) return;
  using _mutex = await acquireLock(join(openPrivateDirectory(root), MUTEX_NAME));
  removeUnusedCopies(root);
}

function copyBuild(directory: string): void {
  const { files } = assertBuildInstalled();
  const paths = [...files, BUILD_MANIFEST_PATH];
  // An install may be read-only, so its modes are not copied.
  const contents = paths.map(
    (path) => [join(directory, path), readFileSync(join(PACKAGE_DIRECTORY, path))] as const,
  );
  // An upgrade may have replaced the files during the read.
  assertBuildInstalled();
  explainWriteFailure(directory, () => {
    for (const parent of new Set(contents.map(([path]) => dirname(path))))
      mkdirSync(parent, { recursive: true, mode: 0o700 });
    for (const [path, content] of contents) writeFileSync(path, content, { mode: 0o600 });
  });
}

function removeUnusedCopiesAtExit(root: string): void {
  const mutexPath = join(root, MUTEX_NAME);
  for (let index = 0; index < EXIT_ATTEMPT_COUNT && existsSync(mutexPath); index++) {
    using mutex = tryAcquireLock(mutexPath);
    if (mutex) {
      removeUnusedCopies(root);
      return;
    }
    // An exit handler cannot await.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, EXIT_RETRY_DELAY_MS);
  }
}

/**
 * Leases the copy of `buildId` until this process exits, and resolves with its directory. If no copy exists, calls
 * `create`, or resolves with `undefined` if `create` is omitted.
 */
async function leaseCopy(
  buildId: string,
  env: NodeJS.ProcessEnv,
  create?: (directory: string) => void,
): Promise<string | undefined> {
  if (!BUILD_ID_PATTERN.test(buildId)) return undefined;
  // `openRunDir` rejects an HNX_HOME that sandboxed commands can write in.
  assertWritable(openRunDir(env));
  const root = openPrivateDirectory(join(openPrivateDirectory(join(hnxHome(env), 'tap')), 'builds'));
  const directory = join(root, buildId);
  using _mutex = await acquireLock(join(root, MUTEX_NAME));
  removeUnusedCopies(root);
  // Only a lease proves that a copy is complete.
  if (!isLeased(directory)) {
    if (!create) return undefined;
    create(directory);
  }
  const lease = await acquireLock(join(directory, `${crypto.randomUUID()}${LEASE_SUFFIX}`));
  process.once('exit', () =>
    tryOrUndefined(() => {
      lease[Symbol.dispose]();
      removeUnusedCopiesAtExit(root);
    }),
  );
  return directory;
}

/** The copy's entry file reads `process.argv`, runs the command and exits the process, so this never resolves. */
function runCommandFromCopy(directory: string): Promise<never> {
  Reflect.set(globalThis, INSTALL_DIRECTORY_KEY, PACKAGE_DIRECTORY);
  createRequire(import.meta.url)(join(directory, 'dist', 'cli.js'));
  return new Promise(() => {});
}

/** Runs this process's command from a copy of its build. Returns only if this code already runs from that copy. */
export async function switchToOwnCopy(env: NodeJS.ProcessEnv): Promise<void> {
  if (getInstallDirectory()) return;
  const directory = await leaseCopy(assertBuildInstalled().id, env, copyBuild);
  if (!directory)
    throw new Error(
      `${join(PACKAGE_DIRECTORY, BUILD_MANIFEST_PATH)} has an invalid build id. Reinstall hnx-tap.`,
    );
  // A command that runs from a copy starts its daemon there.
  if (resolveRealPath(directory) !== resolveRealPath(PACKAGE_DIRECTORY)) await runCommandFromCopy(directory);
}

/**
 * Runs this process's command with the build `buildId`. Returns if that build has no copy, or if this code is a copy.
 */
export async function switchToBuild(buildId: string, env: NodeJS.ProcessEnv): Promise<void> {
  const directory = getInstallDirectory() ? undefined : await leaseCopy(buildId, env);
  if (directory) await runCommandFromCopy(directory);
}
