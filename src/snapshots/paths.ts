/** A snapshot path is relative to the workspace, uses `/`, and has one character per byte, since a name need not be UTF-8. */
import { relative, sep } from 'node:path';
import { isPathInside } from '../os/sandbox-paths.js';

export const getParentPath = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('/')));
export const getBaseName = (path: string): string => path.slice(path.lastIndexOf('/') + 1);
export const joinPath = (directory: string, name: string): string =>
  directory ? `${directory}/${name}` : name;
export const decodePath = (bytes: string): string => Buffer.from(bytes, 'latin1').toString();
export const encodePath = (text: string): string => Buffer.from(text).toString('latin1');

/** Yields `path` and then each ancestor, excluding the workspace root. */
export function* listSelfAndAncestors(path: string): Generator<string> {
  for (let current = path; current; current = getParentPath(current)) yield current;
}

/** True if `paths` contains `path` or one of its ancestors. */
export const isAtOrBelow = (paths: ReadonlySet<string>, path: string): boolean =>
  listSelfAndAncestors(path).some((candidate) => paths.has(candidate));

/** The snapshot path of `absolutePath`, or `undefined` if it is outside `root`. */
export const toSnapshotPath = (root: string, absolutePath: string): string | undefined =>
  isPathInside(root, absolutePath)
    ? encodePath(relative(root, absolutePath).replaceAll(sep, '/'))
    : undefined;
