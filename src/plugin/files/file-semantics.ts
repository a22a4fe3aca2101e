/** Describes how the running dsh resolves paths and applies patches. */

import { homedir } from 'node:os';
import { isAbsolute, resolve, sep } from 'node:path';
import { resolveRealPath } from '../../os/sandbox-paths.js';

export interface PatchHunk {
  oldLines: string[];
  newLines: string[];
}

export type PatchOperation =
  | { kind: 'add'; path: string; content: string }
  | { kind: 'delete'; path: string }
  | { kind: 'update'; path: string; moveTo?: string; hunks: PatchHunk[] };

/** The exports of `@deepseek-ai/dsh-fs-patch`, which `apply_patch` itself uses. */
export interface PatchLibrary {
  parsePatch(patch: string): PatchOperation[];
  applyHunks(before: string, hunks: PatchHunk[]): { ok: true; after: string } | { ok: false };
}

/** A field is undefined if its detection has failed. */
export interface FileSemantics {
  /** True if a leading `~` is the home directory. */
  expandsHome?: boolean;
  /** True if `link/..` is the parent of the link's target. */
  hasPhysicalParents?: boolean;
  patchLibrary?: PatchLibrary;
}

const HOME_PREFIX = sep === '/' ? /^~(?=$|\/)/ : /^~(?=$|[\\/])/;

export interface ResolvedPath {
  /** Absolute, with its symbolic links unresolved. */
  requested: string;
  /** The file that dsh reads and writes. */
  real: string;
  /** `real`, or the path as the tool received it if it has no symbolic link below the working directory. */
  display: string;
}

/** Resolves a tool's `path` as dsh does. Throws if the result depends on semantics that were not detected. */
export function resolveToolPath(path: string, directory: string, semantics: FileSemantics): ResolvedPath {
  const { expandsHome, hasPhysicalParents } = semantics;
  const expanded = expandsHome ? path.replace(HOME_PREFIX, homedir) : path;
  const lexical = resolve(directory, expanded);
  const physical = isAbsolute(expanded) ? expanded : `${directory}${sep}${expanded}`;
  const requested = hasPhysicalParents ? physical : lexical;
  const real = resolveRealPath(requested);
  if (
    (expandsHome === undefined && HOME_PREFIX.test(path)) ||
    (hasPhysicalParents === undefined && resolveRealPath(physical) !== real)
  )
    throw new Error(`cannot determine how dsh resolves "${path}"`);
  // Symbolic links above `directory` are left unresolved, because an editor identifies files by their paths under it.
  const isDirect = real === resolve(resolveRealPath(directory), path) && real === resolveRealPath(lexical);
  return { requested, real, display: isDirect ? path : real };
}
