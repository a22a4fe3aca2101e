/**
 * git records no directories, only two file modes, and nothing about the paths that it omits. A snapshot's tree holds
 * these facts in metadata entries, under names that no real file has.
 */
import type { OmissionReason } from '../entry.js';
import { getBaseName, getParentPath, joinPath } from '../paths.js';

const PREFIX = '.hnx-7c1e09b4d2';

export interface Metadata {
  path: string;
  /** A `mode` entry references its file's blob, so that the entry changes whenever the file changes. */
  kind: 'directory' | 'mode' | OmissionReason;
  /**
   * For a directory its mode, and for a file `<mode>+<gid>`, with `+<inode>` if it has hard links. For an omission a
   * stamp that changes with the path, followed by `+<entry count>` if that is a directory.
   */
  value: string;
}

/** A directory's entry is placed inside the directory, so that git descends into it even if it is a nested repository. */
export function formatMetadataName({ path, kind, value }: Metadata): string {
  if (kind === 'directory') return `${path}/${PREFIX}${value}`;
  // git rejects a name such as `.GIT`.
  const escaped = `_${path.replaceAll('/', '/_')}`;
  const nameIndex = escaped.lastIndexOf('/') + 1;
  return `${PREFIX}/${escaped.slice(0, nameIndex)}${kind}=${value}${escaped.slice(nameIndex)}`;
}

/** Returns `undefined` if `name` is not a metadata entry. */
export function parseMetadataName(name: string): Metadata | undefined {
  const baseName = getBaseName(name);
  if (!name.startsWith(`${PREFIX}/`))
    return baseName.startsWith(PREFIX)
      ? { path: getParentPath(name), kind: 'directory', value: baseName.slice(PREFIX.length) }
      : undefined;
  const [, kind, value = '', fileName = ''] = /^(\w+)=([^_]*)_(.*)$/s.exec(baseName) ?? [];
  const directory = getParentPath(name).slice(PREFIX.length).replaceAll('/_', '/').slice(1);
  return { path: joinPath(directory, fileName), kind: kind as Metadata['kind'], value };
}
