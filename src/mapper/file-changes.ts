/** The file changes of a tool call: the warning for unverified changes, and the diffs of a finished call. */

import type { FileDiff, ToolCall } from './events.js';

export const PATCH_TOOL = 'apply_patch';
export const FILE_TOOLS: string[] = ['write', 'edit', PATCH_TOOL];

const changesFiles = ({ name, kind, diffs }: ToolCall): boolean =>
  FILE_TOOLS.includes(name) || ['edit', 'delete', 'move'].includes(kind) || diffs !== undefined;

/** True if the plugin has compared each of the call's diffs with the disk. */
export const hasVerifiedDiffs = ({ diffs = [] }: ToolCall): boolean =>
  diffs.length > 0 && diffs.every(({ operation }) => operation);

export const getApprovalWarning = (call: ToolCall): string | undefined =>
  changesFiles(call) && !hasVerifiedDiffs(call)
    ? 'hnx-tap could not determine the effect of this call. It may overwrite or delete content that is not shown. Check its arguments.'
    : undefined;

/**
 * The diffs of a call that has succeeded. dsh reports no old text for a file that was binary, very large or
 * identical, as it does for a new one. `wasOverwrite` is true if its result reports that the file existed.
 */
export function correctResultDiffs(
  reported: FileDiff[],
  previewed: FileDiff[],
  wasOverwrite: boolean,
): FileDiff[] {
  return reported.map((diff) => {
    if (diff.oldText !== null) return diff;
    const preview = previewed.find(({ path, operation }) => path === diff.path && operation === 'overwrite');
    if (preview) return { ...preview, newText: diff.newText };
    const note = 'This replaced a file whose content dsh did not record.';
    return wasOverwrite ? { ...diff, operation: 'overwrite', oldText: '', note } : diff;
  });
}
