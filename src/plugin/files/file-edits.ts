/** Finds the files that an edit tool writes, and hashes them immediately before and after the call. */

import { constants, lstatSync, readFileSync, readlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { computeBlobId, type FileEdit, MAX_SNAPSHOT_FILE_BYTES } from '../../os/blob-id.js';
import { withFile } from '../../os/files.js';
import { resolveRealPath } from '../../os/sandbox-paths.js';
import { tryOrUndefined } from '../../os/try.js';
import type { Context, Session } from '../dsh.js';
import { getWorkingDirectory } from '../versions.js';
import { type FileSemantics, resolveToolPath } from './file-semantics.js';

function listRequestedPaths(name: string, args: unknown, semantics: FileSemantics): string[] | undefined {
  const { file_path: filePath, input = '' } = args as { file_path?: string; input?: string };
  if (name === 'write' || name === 'edit') return filePath === undefined ? undefined : [filePath];
  if (name !== 'apply_patch') return undefined;
  return semantics.patchLibrary
    ?.parsePatch(input)
    .flatMap((operation) => [operation.path, ('moveTo' in operation && operation.moveTo) || []].flat());
}

/** The absolute paths that the call can write. Undefined if `name` is not an edit tool or the paths are unknown. */
export function findEditedPaths(
  ctx: Context,
  session: Session,
  name: string,
  args: unknown,
  semantics: FileSemantics,
): string[] | undefined {
  return tryOrUndefined(() => {
    const directory = getWorkingDirectory(ctx, session) ?? session.header.cwd ?? process.cwd();
    const paths = listRequestedPaths(name, args, semantics)?.flatMap((path) => {
      const { requested, real } = resolveToolPath(path, directory, semantics);
      // A write follows a link, and a deletion removes the link itself.
      return [real, join(resolveRealPath(dirname(requested)), basename(requested))];
    });
    return paths && [...new Set(paths)];
  });
}

/** The blob id of a file or symbolic link: `null` if `path` does not exist, undefined if a snapshot cannot store it. */
function readBlobId(path: string): string | null | undefined {
  return tryOrUndefined(() => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return null;
    if (stats.isSymbolicLink()) return computeBlobId(readlinkSync(path, 'buffer'));
    if (!stats.isFile() || stats.size > MAX_SNAPSHOT_FILE_BYTES) return undefined;
    const flags = constants.O_RDONLY | constants.O_NONBLOCK;
    return computeBlobId(withFile(path, flags, (descriptor) => readFileSync(descriptor)));
  });
}

/** Call immediately before the edit. The returned function lists the files that have changed since, or may have. */
export function observeEdit(paths: string[]): () => FileEdit[] {
  const versions = paths.map((path) => ({ path, before: readBlobId(path) }));
  return () =>
    versions
      .map((version) => ({ ...version, after: readBlobId(version.path) }))
      .filter(({ before, after }) => before === undefined || before !== after);
}
