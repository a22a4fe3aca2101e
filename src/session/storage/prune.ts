import { existsSync, lstatSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { hnxHome, openPrivateDirectory } from '../../os/run-dir.js';
import { CATEGORY_PATHS } from './disk-usage.js';

export {
  pruneSnapshots,
  type SnapshotPruneOptions,
  type SnapshotPruneResult,
} from '../../snapshots/maintenance/prune.js';

/** Removes the files that hnx-tap rebuilds on demand. A symbolic link is the user's, and is kept with its target. */
export function removeCaches(env: NodeJS.ProcessEnv): void {
  for (const path of CATEGORY_PATHS.caches.map((name) => join(hnxHome(env), name))) {
    if (!existsSync(path) || lstatSync(path).isSymbolicLink()) continue;
    // Throws if the parent is a symbolic link, or belongs to another user.
    openPrivateDirectory(dirname(path));
    // A starting dsh may be writing to the compile cache.
    rmSync(path, { recursive: true, force: true, maxRetries: 3 });
  }
}
