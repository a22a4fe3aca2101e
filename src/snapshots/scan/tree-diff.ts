/** Computes the changes between two snapshots. */
import { forEachYielding } from '../../os/async.js';
import { type Change, type Entry, isSameEntry, type Omission, type OmissionReason } from '../entry.js';
import { getParentPath, isAtOrBelow } from '../paths.js';
import type { SnapshotStore } from '../store/store.js';
import { parseMetadataName } from './tree-metadata.js';

/** Each pair holds the values in the old and in the new snapshot. */
interface PathDifference {
  /** From git's own entry. */
  gitEntries: [Entry?, Entry?];
  /** From a metadata entry. */
  metadataEntries: [Entry?, Entry?];
  /** The file with its default mode. It applies on the side without a `mode` entry, if git's own entry is unchanged. */
  defaultModeEntry?: Entry;
  omissionReasons: [OmissionReason?, OmissionReason?];
  /** The entry count of an ignored directory. */
  entryCounts: [number?, number?];
}

async function readDifferences(
  store: SnapshotStore,
  oldTree: string,
  newTree: string,
): Promise<Map<string, PathDifference>> {
  const fields = await store.git.readList(['diff-tree', '-r', '-z', '--no-renames', oldTree, newTree]);
  const differences = new Map<string, PathDifference>();
  await forEachYielding(fields.keys(), (index) => {
    if (index % 2 === 0) return;
    const [name, columns] = [fields[index] as string, (fields[index - 1] as string).slice(1).split(' ')];
    const metadata = parseMetadataName(name);
    const difference = differences.getOrInsertComputed(metadata?.path ?? name, () => ({
      gitEntries: [],
      metadataEntries: [],
      omissionReasons: [],
      entryCounts: [],
    }));
    const [mode = 0, suffix, inode] = metadata?.value.split('+').map(Number) ?? [];
    for (const side of [0, 1] as const) {
      const [gitMode, blob] = [columns[side] as string, columns[side + 2] as string];
      if (gitMode === '000000') continue;
      const entry: Entry =
        gitMode === '120000'
          ? { kind: 'link', blob }
          : { kind: 'file', mode: store.getDefaultMode(gitMode), blob };
      if (!metadata) difference.gitEntries[side] = entry;
      else if (metadata.kind === 'directory') difference.metadataEntries[side] = { kind: 'directory', mode };
      else if (metadata.kind === 'mode') {
        difference.metadataEntries[side] = { kind: 'file', mode, blob, gid: suffix, inode };
        difference.defaultModeEntry = entry;
      } else [difference.omissionReasons[side], difference.entryCounts[side]] = [metadata.kind, suffix];
    }
  });
  return differences;
}

export interface TreeDiff {
  changes: Change[];
  omissions: Omission[];
}

export async function diffTrees(store: SnapshotStore, oldTree: string, newTree: string): Promise<TreeDiff> {
  const diff: TreeDiff = { changes: [], omissions: [] };
  if (oldTree === newTree) return diff;
  const differences = await readDifferences(store, oldTree, newTree);
  const omittedPaths = new Set(
    differences.keys().filter((path) => differences.get(path)?.omissionReasons.length),
  );
  await forEachYielding(
    differences,
    ([path, { gitEntries, metadataEntries, defaultModeEntry, omissionReasons, entryCounts }]) => {
      // If a directory's ignore status has changed, its content appears deleted or created although it is unchanged.
      if (isAtOrBelow(omittedPaths, getParentPath(path))) return;
      const getEntry = (side: 0 | 1): Entry | undefined =>
        metadataEntries[side] ?? (gitEntries.length > 0 ? gitEntries[side] : defaultModeEntry);
      const [from, to] = [getEntry(0), getEntry(1)];
      const reason = omissionReasons[0] ?? omissionReasons[1];
      const hasFewerEntries = (entryCounts[1] ?? Infinity) < (entryCounts[0] ?? 0);
      const isDeleted = hasFewerEntries || (!omissionReasons[1] && !to);
      if (reason) diff.omissions.push({ path, reason, ...(isDeleted && { isDeleted }) });
      // A file that has become too large or unreadable can be restored after the user has moved the new version.
      if (!omissionReasons[0] && omissionReasons[1] !== 'ignored' && !isSameEntry(from, to))
        diff.changes.push({ path, from, to });
    },
  );
  return diff;
}

/** The paths that are the destination of a rename, with or without an edit. */
export async function listRenamedPaths(
  store: SnapshotStore,
  oldTree: string,
  newTree: string,
): Promise<string[]> {
  const args = ['diff-tree', '-r', '-z', '-M10%', '--diff-filter=R', '--name-only'];
  return store.git.readList([...args, oldTree, newTree]);
}
