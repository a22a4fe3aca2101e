import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Change, Entry } from './entry.js';
import { decodePath } from './paths.js';
import type { SnapshotStore } from './store/store.js';

// A patch is sent to the client in one message.
const MAX_PATCH_BYTES = 4 * 2 ** 20;

const getGitMode = ({ mode }: Entry): string =>
  mode === undefined ? '120000' : mode & 0o100 ? '100755' : '100644';

/** Formats `changes` as a unified diff. `isCut` is true if the patch is truncated. */
export async function createPatch(
  { git, directory }: SnapshotStore,
  changes: Change[],
): Promise<{ patch: string; isCut: boolean }> {
  if (changes.length === 0) return { patch: '', isCut: false };
  const indexFile = join(directory, 'patch-index');
  const env = { GIT_INDEX_FILE: indexFile };
  async function writeTree(side: 'from' | 'to'): Promise<string> {
    const lines = changes.flatMap(({ path, [side]: entry }) =>
      entry?.blob ? `${getGitMode(entry)} ${entry.blob}\t${path}` : [],
    );
    for (const file of [indexFile, `${indexFile}.lock`]) rmSync(file, { force: true });
    await git.run(['update-index', '-z', '--index-info'], { lines, env });
    return git.readLine(['write-tree'], { env });
  }
  const args = ['diff-tree', '-p', '-M', await writeTree('from'), await writeTree('to')];
  rmSync(indexFile, { force: true });
  const patch = await git.run(args, { maxBytes: MAX_PATCH_BYTES });
  const isCut = patch.length > MAX_PATCH_BYTES;
  return {
    patch: decodePath(isCut ? patch.slice(0, patch.lastIndexOf('\n', MAX_PATCH_BYTES) + 1) : patch),
    isCut,
  };
}
