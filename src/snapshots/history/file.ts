/**
 * A session's history file, format version 2. Changing a stored key, or a value of a string union such as
 * `ForeignCause`, requires a migration.
 */
import { readJsonFile, replaceFile } from '../../os/files.js';
import { type Codec, createArrayCodec, createObjectCodec, type FieldTable } from '../codec.js';
import type { Change, Entry, FileEntry, Omission } from '../entry.js';
import type { Snapshot } from '../scan/snapshot.js';
import { SnapshotsUnavailableError } from '../store/store.js';
import type {
  AttributedChange,
  HistoryState,
  OpenWindow,
  Operation,
  SkippedChange,
  Turn,
  TurnChange,
  TurnIdentity,
} from './state.js';

const FORMAT_VERSION = 2;

const createListCodec = <T>(table: FieldTable<T>): Codec<T[]> => createArrayCodec(createObjectCodec(table));

// The other kinds of entry have a subset of these fields.
const ENTRY_CODEC = createObjectCodec<FileEntry>({
  kind: 'kind',
  mode: 'mode',
  blob: 'blob',
  gid: 'gid',
  inode: 'inode',
}) as Codec<Entry>;
const CHANGE_FIELDS: FieldTable<Change> = {
  path: 'path',
  from: ['from', ENTRY_CODEC],
  to: ['to', ENTRY_CODEC],
};
const ATTRIBUTED_CHANGE_FIELDS: FieldTable<AttributedChange> = {
  ...CHANGE_FIELDS,
  attribution: 'attribution',
  cause: 'cause',
};
const TURN_IDENTITY_FIELDS: FieldTable<TurnIdentity> = { id: 'id', label: 'label', startedAt: 'startedAt' };

const TURN_FIELDS: FieldTable<Turn> = {
  ...TURN_IDENTITY_FIELDS,
  endedAt: 'endedAt',
  changes: [
    'changes',
    createListCodec<TurnChange>({ ...ATTRIBUTED_CHANGE_FIELDS, startedAt: 'startedAt', endedAt: 'endedAt' }),
  ],
  omissions: [
    'omissions',
    createListCodec<Omission>({ path: 'path', reason: 'reason', isDeleted: 'isDeleted' }),
  ],
  gaps: 'gaps',
  branches: 'branches',
  snapshotFailure: 'snapshotFailure',
  isUndone: 'isUndone',
};

const OPERATION_FIELDS: FieldTable<Operation> = {
  number: 'number',
  kind: 'kind',
  groupNumber: 'group',
  turnIds: 'turnIds',
  startedAt: 'startedAt',
  endedAt: 'endedAt',
  branches: 'branches',
  changes: ['changes', createListCodec(CHANGE_FIELDS)],
  skipped: [
    'skipped',
    createListCodec<SkippedChange>({ ...ATTRIBUTED_CHANGE_FIELDS, reason: 'reason', requires: 'requires' }),
  ],
  isComplete: 'isComplete',
  awaitsConsent: 'awaitsConsent',
  isSuperseded: 'isSuperseded',
  isRedone: 'isRedone',
};

const OPEN_WINDOW_FIELDS: FieldTable<OpenWindow> = {
  turn: ['turn', createObjectCodec(TURN_IDENTITY_FIELDS)],
  baseline: [
    'baseline',
    createObjectCodec<Snapshot>({ tree: 'tree', startedAt: 'startedAt', branches: 'branches' }),
  ],
  pid: 'pid',
  canWrite: 'canWrite',
};

const HISTORY_CODEC = createObjectCodec<HistoryState>({
  turns: ['turns', createListCodec(TURN_FIELDS)],
  operations: ['operations', createListCodec(OPERATION_FIELDS)],
  operationCount: 'operationCount',
  openWindow: ['openWindow', createObjectCodec(OPEN_WINDOW_FIELDS)],
  migratedAt: 'migratedAt',
  droppedUntil: 'droppedUntil',
});

/** Returns an empty history if `file` is missing or is not JSON. Undo then stops at each turn that has no record. */
export function readHistory(file: string): HistoryState {
  const stored = readJsonFile<{ version: number }>(file);
  if (!stored) return { turns: [], operations: [], operationCount: 0 };
  if (stored.version > FORMAT_VERSION)
    throw new SnapshotsUnavailableError(
      `${file} has format version ${stored.version}; the highest supported version is ${FORMAT_VERSION}`,
    );
  return HISTORY_CODEC.decode(stored);
}

/** With `flush`, the write survives a power failure. */
export const writeHistory = (file: string, history: HistoryState, flush = false): void =>
  replaceFile(file, JSON.stringify({ version: FORMAT_VERSION, ...HISTORY_CODEC.encode(history) }), flush);
