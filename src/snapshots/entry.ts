/** The state of one workspace path, and a change of that state. */

export interface FileEntry {
  kind: 'file';
  mode: number;
  blob: string;
  /** Defaults to the store's `defaultGid`. */
  gid?: number;
  /** Set if the file has hard links. */
  inode?: number;
}

/** An absent path is represented by `undefined`. */
export type Entry =
  | FileEntry
  | { kind: 'link'; mode?: undefined; blob: string }
  | { kind: 'directory'; mode: number; blob?: undefined };

export interface Change {
  path: string;
  from?: Entry;
  to?: Entry;
}

export type OmissionReason = 'ignored' | 'large' | 'unreadable' | 'repository';

/** A changed path whose content is not stored in any snapshot. */
export interface Omission {
  path: string;
  reason: OmissionReason | 'outside';
  /** True if the path, or an entry of the directory, was deleted. */
  isDeleted?: boolean;
}

export const isSameEntry = (left: Entry | undefined, right: Entry | undefined): boolean =>
  left?.kind === right?.kind && left?.mode === right?.mode && left?.blob === right?.blob;

export const reverseChange = <T extends Change>(change: T): T => ({
  ...change,
  from: change.to,
  to: change.from,
});
