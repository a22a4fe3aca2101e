/**
 * On a volume that ignores case or Unicode normalization, the old name of a renamed file still resolves. git then
 * reports the new name as an added file, and the old one as unchanged.
 */
import { tryOrUndefined } from '../../os/try.js';
import { Disk } from '../disk.js';
import { decodePath, encodePath, getBaseName, getParentPath, isAtOrBelow, joinPath } from '../paths.js';
import type { SnapshotStore } from '../store/store.js';
import { parseMetadataName } from './tree-metadata.js';

/** Maps all case and normalization variants of `path` to the same value. */
export const foldPath = (path: string): string => decodePath(path).normalize().toLowerCase();

function hasAlias(disk: Disk, path: string): boolean {
  const name = decodePath(getBaseName(path));
  const spellings = [name.toUpperCase(), name.toLowerCase(), name.normalize('NFC'), name.normalize('NFD')];
  const alias = spellings.find((spelling) => spelling !== name);
  return Boolean(alias && tryOrUndefined(() => disk.stat(joinPath(getParentPath(path), encodePath(alias)))));
}

/**
 * Lists the stored files whose path, or an ancestor of it, is a case or normalization variant of one of
 * `untrackedPaths`. Returns `undefined` if no index entry matches.
 */
export async function findRenamedByCase(
  store: SnapshotStore,
  untrackedPaths: string[],
): Promise<string[] | undefined> {
  if (store.metadata.scannedAt === undefined) return undefined;
  const disk = new Disk(store.workspace);
  const foldedPaths = new Set(untrackedPaths.filter((path) => hasAlias(disk, path)).map(foldPath));
  if (foldedPaths.size === 0) return undefined;
  const names = (await store.git.readList(['ls-files', '-z'])).filter((name) =>
    isAtOrBelow(foldedPaths, foldPath(parseMetadataName(name)?.path ?? name)),
  );
  return names.length > 0 ? names.filter((name) => !parseMetadataName(name)) : undefined;
}
