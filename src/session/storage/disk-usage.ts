/** Measures the disk use of `~/.hnx` by category. */
import { lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { hnxHome } from '../../os/run-dir.js';
import { tryOrUndefined } from '../../os/try.js';

/** Paths relative to `~/.hnx`. Any other path is in the category `other`, and may belong to another program. */
export const CATEGORY_PATHS = {
  snapshots: ['snapshots'],
  caches: ['tap/compile-cache', 'tap/search', 'tap/titles.json'],
  builds: ['tap/builds'],
  sessions: ['settings', 'prompts', 'tasks', 'chat', 'claw'],
};

export type StorageCategory = keyof typeof CATEGORY_PATHS | 'other';

/** Bytes by category. */
export type DiskUsage = Record<StorageCategory, number>;

/** Sums the sizes of the regular files at or below `path`. It follows no symbolic link, and skips unreadable entries. */
function measurePath(path: string, excludedPaths?: ReadonlySet<string>): number {
  const stats = excludedPaths?.has(path) ? undefined : tryOrUndefined(() => lstatSync(path));
  if (stats?.isDirectory()) return measureDirectory(path, excludedPaths);
  return stats?.isFile() ? stats.size : 0;
}

const measureDirectory = (directory: string, excludedPaths?: ReadonlySet<string>): number =>
  (tryOrUndefined(() => readdirSync(directory)) ?? []).reduce(
    (sum, name) => sum + measurePath(join(directory, name), excludedPaths),
    0,
  );

export function measureDiskUsage(env: NodeJS.ProcessEnv): DiskUsage {
  const home = hnxHome(env);
  const measurePaths = (paths: string[]): number =>
    paths.reduce((sum, path) => sum + measurePath(join(home, path)), 0);
  const categorizedPaths = Object.values(CATEGORY_PATHS).flatMap((paths) =>
    paths.map((path) => join(home, path)),
  );
  return {
    snapshots: measurePaths(CATEGORY_PATHS.snapshots),
    caches: measurePaths(CATEGORY_PATHS.caches),
    builds: measurePaths(CATEGORY_PATHS.builds),
    sessions: measurePaths(CATEGORY_PATHS.sessions),
    other: measureDirectory(home, new Set(categorizedPaths)),
  };
}
