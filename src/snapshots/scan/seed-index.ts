/** Speeds up the first snapshot of a task's worktree, whose files were hashed when it was created. */
import { existsSync, linkSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { CACHE_INDEX_NAME, getStoreDirectory } from '../../os/worktree-paths.js';
import type { SnapshotStore } from '../store/store.js';

/**
 * Adds the task's index entries for `files` to the store's index, and copies their objects without compressing them
 * again. git then reads only the files whose timestamps differ. Resolves with false, and leaves the index unchanged,
 * if the workspace is not a task's worktree or the task's repository is unusable.
 */
export async function seedIndex(store: SnapshotStore, files: ReadonlyMap<string, unknown>): Promise<boolean> {
  const { git, directory, workspace } = store;
  const taskDirectory = getStoreDirectory(workspace, store.env);
  const taskIndex = join(taskDirectory, `${CACHE_INDEX_NAME}.index`);
  if (!existsSync(taskIndex)) return false;
  const seedPath = join(directory, 'seed.index');
  const env = { GIT_INDEX_FILE: seedPath };
  try {
    for (const path of [seedPath, `${seedPath}.lock`]) rmSync(path, { force: true });
    // A link keeps the index's mtime, from which git determines the entries that it must not trust.
    linkSync(taskIndex, seedPath);
    const [blobIds, removals]: [string[], string[]] = [[], []];
    for (const entry of await git.readList(['ls-files', '--stage', '-z'], { env })) {
      const path = entry.slice(entry.indexOf('\t') + 1);
      if (files.has(path)) blobIds.push(entry.split(' ', 2)[1] ?? '');
      else removals.push(`0 ${'0'.repeat(40)}\t${path}`);
    }
    await git.run(['pack-objects', '--quiet', '--window=0', join(directory, 'objects', 'pack', 'pack')], {
      input: Buffer.from(blobIds.map((blobId) => `${blobId}\n`).join('')),
      env: { GIT_ALTERNATE_OBJECT_DIRECTORIES: join(taskDirectory, 'objects') },
    });
    const metadataEntries = await git.readList(['ls-files', '--stage', '-z']);
    // git needs the work tree to mark those untrusted entries when it rewrites the index.
    await git.run(['update-index', '-z', '--index-info'], {
      env,
      lines: [...removals, ...metadataEntries],
      workTree: workspace,
    });
    renameSync(seedPath, join(directory, 'index'));
    return true;
  } catch {
    return false;
  }
}
