/** Asks the user before an undo restores files that changed while a command ran. */
import { join } from 'node:path';
import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import { type FileDiff, newIdPrefix, type ToolCall } from '../../mapper/events.js';
import { forEachYielding } from '../../os/async.js';
import type { Change, Entry } from '../../snapshots/entry.js';
import { createPatch, type SnapshotStore } from '../../snapshots/index.js';
import { decodePath } from '../../snapshots/paths.js';
import type { RestoreOptions } from '../../snapshots/restore/restore.js';
import type { BlobReader } from '../../snapshots/store/git.js';
import type { UserRequest } from '../api.js';
import { formatFileList, formatPatch, MAX_LISTED_FILES, truncateList } from './format-undo.js';
import { sortByPath, toFileChange } from './summary.js';
import type { UndoContext } from './undo-context.js';

const MAX_SHOWN_BYTES = 256 * 1024;
const RESTORE_ALL = 'allow-once';
const RESTORE_CONFIRMED = 'reject-once';

export type Confirmation = Extract<UserRequest, { kind: 'permission' }>;

/** Resolves with `null` if `entry` has no content, and with `undefined` if the content is binary or too large. */
async function readText(blobs: BlobReader, entry: Entry | undefined): Promise<string | null | undefined> {
  if (!entry?.blob) return null;
  const bytes = await blobs.read(entry.blob);
  return bytes.length > MAX_SHOWN_BYTES || bytes.includes(0) ? undefined : bytes.toString();
}

async function readFileDiffs(store: SnapshotStore, changes: Change[], cwd: string): Promise<FileDiff[]> {
  const diffs: FileDiff[] = [];
  using blobs = store.git.openBlobReader();
  const fileChanges = changes.filter(({ from, to }) => from?.blob || to?.blob);
  await forEachYielding(fileChanges.slice(0, MAX_LISTED_FILES), async ({ path, from, to }) => {
    const [oldText, newText] = [await readText(blobs, from), await readText(blobs, to)];
    const isShown = oldText !== undefined && newText !== undefined;
    diffs.push({
      path: join(cwd, decodePath(path)),
      operation: oldText === null ? 'add' : newText === null ? 'delete' : 'overwrite',
      oldText: isShown || oldText === null ? oldText : '',
      newText: (isShown && newText) || '',
      ...(!isShown && { note: 'Its content is binary or too large to show.' }),
    });
  });
  return diffs;
}

/** `changes` are the unconfirmed changes that the undo would make. `cwd` is the workspace path with symbolic links unresolved. */
export async function createConfirmation(
  store: SnapshotStore,
  changes: Change[],
  confirmedCount: number,
  cwd: string,
): Promise<Confirmation> {
  const sorted = sortByPath(changes);
  const files = sorted.map(toFileChange);
  const question = `Also restore ${files.length === 1 ? 'this file' : `these ${files.length} files`}?`;
  const confirmedNote =
    confirmedCount > 0 ? ` The turn's confirmed changes (${confirmedCount}) are restored either way.` : '';
  const explanation = `These changed while a command ran, so they may contain your own changes.${confirmedNote}`;
  const call: ToolCall = {
    id: `${newIdPrefix()}undo`,
    name: 'undo',
    title: question,
    // Not `edit`: a client that approves all edits automatically must not approve this request.
    kind: 'other',
    status: 'pending',
    locations: files.slice(0, MAX_LISTED_FILES).map(({ path }) => ({ path: join(cwd, path) })),
    diffs: await readFileDiffs(store, sorted, cwd),
  };
  const patch = formatPatch(await createPatch(store, sorted));
  return {
    kind: 'permission',
    call,
    reason: `${explanation} Restoring affects: ${truncateList(files.map(({ path }) => path)).join(', ')}.`,
    options: [
      { optionId: RESTORE_ALL, name: 'Restore all', kind: 'allow_once' },
      { optionId: RESTORE_CONFIRMED, name: 'Restore only the confirmed files', kind: 'reject_once' },
    ],
    confirmation: {
      question,
      markdown: [explanation, toCodeBlock(formatFileList(files)), ...patch].join('\n\n'),
    },
  };
}

/** Resolves with the user's decision on `paths`, or with `undefined` if they dismissed the request. */
export async function requestConsent(
  context: UndoContext,
  confirmation: Confirmation,
  paths: string[],
  signal: AbortSignal,
): Promise<RestoreOptions['consent']> {
  if (!context.hasSubscribers()) return 'unavailable';
  const { call } = confirmation;
  context.eventBus.emit({ type: 'tool_call', call });
  const { optionId, isUnattended } = await context.dispatchUserRequest(confirmation, signal);
  const isApproved = optionId === RESTORE_ALL;
  const outcome = isApproved
    ? { status: 'completed' as const }
    : { status: 'failed' as const, diffs: undefined };
  context.eventBus.emit({ type: 'tool_result', call: { ...call, ...outcome } });
  if (isUnattended) return 'unavailable';
  return optionId === undefined ? undefined : new Set(isApproved ? paths : []);
}
