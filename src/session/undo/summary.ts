/** Converts the snapshot store's records to the plain data of `types.ts`. */
import type { Change, Omission } from '../../snapshots/entry.js';
import type { Turn } from '../../snapshots/history/state.js';
import type { LoggedPrompt } from '../../snapshots/history/undo-history.js';
import { decodePath } from '../../snapshots/paths.js';
import type { PastPrompt } from '../../transport/records.js';
import { createLabel } from './label.js';
import type { FileChange } from './types.js';

const OMISSION_REASONS: Record<Omission['reason'], string> = {
  ignored: 'is ignored',
  large: 'is over 10 MiB',
  unreadable: 'cannot be read',
  repository: "is a git repository's own data",
  outside: 'is outside the workspace',
};

export const formatPath = ({ path, from, to }: Change): string =>
  decodePath(path) + ((to ?? from)?.kind === 'directory' ? '/' : '');

export const toFileChange = (change: Change): FileChange => ({
  path: formatPath(change),
  change: !change.from ? 'created' : change.to ? 'changed' : 'deleted',
});

export const sortByPath = <T extends { path: string }>(items: T[]): T[] =>
  items.toSorted((left, right) => (left.path < right.path ? -1 : 1));

const describeOmission = ({ path, reason, isDeleted }: Omission): string =>
  `${decodePath(path)} ${OMISSION_REASONS[reason]}${isDeleted ? ', so what was deleted there cannot be restored' : ''}`;

export const describeUncovered = ({ gaps, omissions }: Pick<Turn, 'gaps' | 'omissions'>): string[] => [
  ...gaps,
  ...omissions.map(describeOmission),
];

export const toLoggedPrompt = ({ time, text, mayHaveWritten }: PastPrompt): LoggedPrompt => ({
  time,
  label: createLabel(text),
  mayHaveWritten,
});
