/** Reads the workspace by snapshot paths, never through a symbolic link. */

import {
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  type Stats,
} from 'node:fs';
import { computeBlobId, MAX_SNAPSHOT_FILE_BYTES } from '../os/blob-id.js';
import { withFile } from '../os/files.js';
import { tryOrUndefined } from '../os/try.js';
import type { Entry } from './entry.js';
import { encodePath, getBaseName, getParentPath, joinPath } from './paths.js';

// Linux flag that opens a directory without read permission, for use as a path only.
const O_PATH = 0o10000000;

export const getMode = (stats: Stats): number => stats.mode & 0o7777;

/** Caches which paths are directories, so an instance is valid for only one pass over the workspace. */
export class Disk implements Disposable {
  #root: string;
  #descriptor: number | undefined;
  readonly #isDirectoryCache = new Map<string, boolean>([['', true]]);
  readonly #listingCache: Map<string, Set<string> | undefined> | undefined;

  /** With `exactNames`, a name that only a case- or normalization-insensitive volume resolves counts as absent. */
  constructor(root: string, { exactNames = false } = {}) {
    this.#root = encodePath(root);
    if (exactNames) this.#listingCache = new Map();
  }

  resolvePath(path: string): Buffer {
    return Buffer.from(`${this.#root}/${path}`, 'latin1');
  }

  /** Returns `undefined` if `path` is absent or has a symbolic link or a file as an ancestor. Throws if access is denied. */
  stat(path: string): Stats | undefined {
    if (!this.isDirectory(getParentPath(path)) || !this.#hasExactName(path)) return undefined;
    const stats = lstatSync(this.resolvePath(path), { throwIfNoEntry: false });
    if (stats?.isDirectory()) this.#isDirectoryCache.set(path, true);
    return stats;
  }

  isDirectory(path: string): boolean {
    return (
      this.#isDirectoryCache.get(path) ??
      this.#isDirectoryCache.getOrInsert(path, this.stat(path)?.isDirectory() === true)
    );
  }

  /** Returns `undefined` if `directory` cannot be read. */
  listNames(directory: string): string[] | undefined {
    return tryOrUndefined(() => readdirSync(this.resolvePath(directory), 'latin1'));
  }

  /**
   * Returns a `Disk` rooted at `directory`, or `undefined` if it is not a directory. On Linux the directory stays open,
   * so that replacing it with a symbolic link cannot redirect a write out of the workspace.
   */
  openDirectory(directory: string): Disk | undefined {
    if (!this.isDirectory(directory)) return undefined;
    const child = new Disk('');
    child.#root = joinPath(this.#root, directory).replace(/\/$/, '');
    if (process.platform !== 'linux') return child;
    child.#descriptor = openSync(this.resolvePath(directory), O_PATH | constants.O_DIRECTORY);
    const descriptorPath = `/proc/self/fd/${child.#descriptor}`;
    if (tryOrUndefined(() => readlinkSync(descriptorPath, 'latin1')) !== child.#root)
      return void child[Symbol.dispose]();
    child.#root = descriptorPath;
    return child;
  }

  [Symbol.dispose](): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }

  readFile(path: string): Buffer {
    // The file may have become a link or a FIFO.
    const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
    return withFile(this.resolvePath(path), flags, (descriptor) => readFileSync(descriptor));
  }

  /** Throws if `path` is a special file, or exceeds the snapshot size limit. */
  readEntry(path: string): { entry?: Entry; bytes?: Buffer } {
    const stats = this.stat(path);
    if (!stats) return {};
    if (stats.isDirectory()) return { entry: { kind: 'directory', mode: getMode(stats) } };
    if (stats.isSymbolicLink()) {
      const bytes = readlinkSync(this.resolvePath(path), 'buffer');
      return { entry: { kind: 'link', blob: computeBlobId(bytes) }, bytes };
    }
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > MAX_SNAPSHOT_FILE_BYTES)
      throw new Error(
        `its size (${stats.size} bytes) exceeds the snapshot limit of 10 MiB, so it cannot be backed up`,
      );
    const bytes = this.readFile(path);
    return {
      entry: {
        kind: 'file',
        mode: getMode(stats),
        blob: computeBlobId(bytes),
        gid: stats.gid,
        ...(stats.nlink > 1 && { inode: stats.ino }),
      },
      bytes,
    };
  }

  #hasExactName(path: string): boolean {
    const names = this.#listingCache?.getOrInsertComputed(getParentPath(path), (directory) => {
      const listing = this.listNames(directory);
      return listing && new Set(listing);
    });
    return names?.has(getBaseName(path)) ?? true;
  }
}
