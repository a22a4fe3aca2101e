/** Completes a tool's view of an edit with the current file contents. dsh's tools build views without reading files. */

import type { ToolView, ViewDiff } from '../../transport/records.js';
import { FilePreviewer } from './file-preview.js';
import { type FileSemantics, type ResolvedPath, resolveToolPath } from './file-semantics.js';
import { previewPatch } from './patch-preview.js';

/**
 * Completes the `view` of a call that has not run yet. Relative paths start at `directory`.
 * Only a diff that was checked against the disk has an `operation`, and an approval warns of any other.
 * @throws if the effect of the call cannot be determined.
 */
export function completeViewFromDisk(
  call: { name: string; args: unknown },
  view: ToolView,
  directory: string,
  semantics: FileSemantics,
): ToolView {
  const resolvePath = (path: string): ResolvedPath => resolveToolPath(path, directory, semantics);
  if (!view.diffs) return view;
  const locations = view.locations?.map((item) => ({ ...item, path: resolvePath(item.path).display }));

  // The view from `apply_patch` omits deletions and the destinations of moves.
  if (call.name === 'apply_patch') {
    if (!semantics.patchLibrary) throw new Error("dsh's patch parser is not loaded");
    const diffs = previewPatch((call.args as { input: string }).input, semantics.patchLibrary, resolvePath);
    const paths = new Set(diffs.map(({ path }) => path));
    return { ...view, diffs, locations: [...paths].map((path) => ({ path })) };
  }

  const previewer = new FilePreviewer();
  const diffs = view.diffs.map(({ path: requestedPath, oldText, newText }): ViewDiff => {
    const { real, display: path } = resolvePath(requestedPath);
    if (typeof oldText === 'string') return { path, operation: 'update', oldText, newText };
    // A tool presents an overwrite as a new file.
    const lostContent = previewer.readLostContent(real, 'replaces');
    return { path, operation: lostContent.oldText === null ? 'add' : 'overwrite', ...lostContent, newText };
  });
  return { ...view, diffs, locations };
}
