/** Decodes a history file of format version 1. The `Legacy` types have the stored keys, which must not be renamed. */
import { readJsonFile } from '../../os/files.js';
import type { Change, Entry, Omission } from '../entry.js';
import {
  createTurn,
  type ForeignCause,
  type HistoryState,
  type Operation,
  type Turn,
} from '../history/state.js';

/** Version 1 stored a failed snapshot as a gap that starts with this. */
const FAILURE_PREFIX = 'tools ran without a snapshot, because ';

type LegacyEntry =
  | { kind: 'file'; mode: number; blob: string }
  | { kind: 'link'; blob: string }
  | { kind: 'folder'; mode: number };

interface LegacyChange {
  path: string;
  from?: LegacyEntry;
  to?: LegacyEntry;
  doubt?: keyof typeof CAUSE_BY_LEGACY_VALUE;
}

interface LegacyStep {
  turns: { id: string; label: string; at: number }[];
  changes: LegacyChange[];
  omitted: { path: string; why: Omission['reason'] }[];
  gaps: string[];
  until?: number;
  /** The changes that were skipped by the undo or redo that created this step. */
  left?: LegacyChange[];
  parts?: LegacyStep[];
}

interface LegacyHistory {
  undo?: LegacyStep[];
  /** Each step holds the changes that an undo wrote. */
  redo?: LegacyStep[];
  open?: { turn: LegacyStep['turns'][number] };
  latest?: { direction: 'undo' | 'redo'; isFinished: boolean };
  /** The timestamp of the latest evicted turn. */
  forgotten?: number;
}

const CAUSE_BY_LEGACY_VALUE = {
  shared: 'interleaved',
  'not-named': 'not-writable',
  'moved-in': 'moved-in',
  unwatched: 'unobserved',
} as const satisfies Record<string, ForeignCause>;

const convertEntry = (entry: LegacyEntry | undefined): Entry | undefined =>
  entry?.kind === 'folder' ? { kind: 'directory', mode: entry.mode } : entry;

const convertChange = ({ path, from, to }: LegacyChange): Change => ({
  path,
  from: convertEntry(from),
  to: convertEntry(to),
});

/** Version 1 attributed by time alone, so no change is confirmed. */
function convertTurn({ turns, omitted, gaps }: LegacyStep, changes: LegacyChange[]): Turn {
  const [{ id = '', label = '', at: startedAt = 0 } = {}] = turns;
  const endedAt = (turns.at(-1)?.at ?? startedAt) + 1;
  return {
    ...createTurn({ id, label, startedAt }),
    endedAt,
    changes: changes.map(({ doubt, ...change }) => ({
      ...convertChange(change),
      startedAt,
      endedAt,
      ...(doubt
        ? { attribution: 'foreign', cause: CAUSE_BY_LEGACY_VALUE[doubt] }
        : { attribution: 'unconfirmed' }),
    })),
    omissions: omitted.map(({ path, why: reason }) => ({ path, reason })),
    gaps: gaps.filter((gap) => !gap.startsWith(FAILURE_PREFIX)),
    snapshotFailure: gaps.find((gap) => gap.startsWith(FAILURE_PREFIX))?.slice(FAILURE_PREFIX.length),
  };
}

export function readLegacyHistory(file: string): HistoryState {
  const { undo = [], redo = [], open, latest, forgotten } = readJsonFile<LegacyHistory>(file) ?? {};
  const migratedAt = Date.now();
  const turns = undo.map((step) => convertTurn(step, [...step.changes, ...(step.left ?? [])]));
  const operations = redo.map((step, index): Operation => {
    const { changes, left = [], parts, until = migratedAt } = step;
    const undoneTurns = parts?.map((part) => convertTurn(part, part.changes)) ?? [
      convertTurn(
        step,
        [...changes, ...left].map(({ from, to, ...change }) => ({ ...change, from: to, to: from })),
      ),
    ];
    turns.push(...undoneTurns.map((turn) => ({ ...turn, isUndone: true })));
    const isInterrupted = index === redo.length - 1 && latest?.direction === 'undo' && !latest.isFinished;
    return {
      number: index + 1,
      groupNumber: index + 1,
      kind: 'undo',
      turnIds: undoneTurns.map(({ id }) => id),
      startedAt: until,
      endedAt: until,
      branches: {},
      changes: changes.map(convertChange),
      skipped: left.map((change) => ({
        ...convertChange(change),
        attribution: 'foreign',
        cause: 'interleaved',
        reason: 'an earlier undo skipped it',
        requires: 'force',
      })),
      isComplete: !isInterrupted,
    };
  });
  const addMissingTurn = (label: string, startedAt: number, snapshotFailure: string): number =>
    turns.push({ ...createTurn({ id: `${startedAt}`, label, startedAt }), snapshotFailure });
  if (forgotten) addMissingTurn('', forgotten, 'its snapshots have been evicted');
  if (open) addMissingTurn(open.turn.label, open.turn.at, 'hnx-tap was killed while they ran');
  turns.sort((left, right) => left.startedAt - right.startedAt);
  return { turns, operations, operationCount: operations.length, migratedAt };
}
