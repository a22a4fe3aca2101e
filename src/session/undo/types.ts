/** The results of diff and undo, as plain data. Paths are relative to the workspace, and a directory path ends in `/`. */

export interface FileChange {
  path: string;
  change: 'created' | 'changed' | 'deleted';
}

/**
 * `confirmed`: an edit tool wrote the file, and nothing else changed it in the turn.
 * `unconfirmed`: it changed while a command, a job or an unknown tool of this session could write.
 * `foreign`: something outside this session changed it, or may have.
 */
export type Attribution = 'confirmed' | 'unconfirmed' | 'foreign';

interface TurnSummary {
  /** The start of the turn's prompt. A rewind has several. */
  prompts: string[];
  /** Descriptions of the actual or possible changes that no snapshot covers. */
  notCovered: string[];
}

export interface TurnDiff extends TurnSummary {
  /** `reason` is set for a foreign file. */
  files: (FileChange & { attribution: Attribution; reason?: string })[];
  /** In git's unified format. It omits the files that this session has not written. */
  patch: string;
  /** True if the patch exceeded 4 MiB and is truncated. */
  isCut: boolean;
}

export interface Restored extends TurnSummary {
  /** The changes that this call made. */
  files: FileChange[];
  /** The skipped files. `forceable` is true if `force` would restore the file, and `unconfirmed` if `all` would. */
  left: { path: string; why: string; forceable: boolean; unconfirmed?: true }[];
  /** The argument with which `recover` restores the versions that this call replaced. */
  restorePoint?: number;
  /** The reason why no file was written, such as a branch switch. */
  blocked?: string;
  /** Set with `blocked` if the user has dismissed the confirmation. */
  isDismissed?: true;
}

/** An undo, a redo or a recovery that has changed files. */
export interface RestorePoint {
  number: number;
  kind: 'undo' | 'redo' | 'recover';
  /** ISO 8601. */
  time: string;
  files: FileChange[];
}

export interface RestoreOptions {
  /** Restores unconfirmed files without confirmation. Directly after a call that skipped files, it applies to those files. */
  all?: boolean;
  /** Also restores foreign files, and overrides what would block the call. It includes `all`. */
  force?: boolean;
}

export interface RewindOptions extends RestoreOptions {
  /** Default: `both`. */
  what?: 'both' | 'conversation' | 'files';
}

export interface Rewound {
  /** `null` if there were no files to restore. */
  restored: Restored | null;
  /** The id of the stored session that has the conversation up to that prompt. */
  branch?: string;
}

/** `null` means that no turn qualifies. An action that writes rejects while a turn runs, and blocks new prompts until it ends. */
export interface UndoActions {
  /** Returns the changes of the latest turn so far, or with `all` those of the whole session. */
  diff(options?: { all?: boolean }): Promise<TurnDiff | null>;
  /** Restores the files of the latest turn that changed any, and notifies the model. Each further call undoes an earlier turn. */
  undo(options?: RestoreOptions): Promise<Restored | null>;
  redo(options?: RestoreOptions): Promise<Restored | null>;
  restorePoints(): Promise<RestorePoint[]>;
  /** Restores the versions that one of `restorePoints` replaced. */
  recover(restorePoint: number, options?: RestoreOptions): Promise<Restored | null>;
  /** The first 200 characters of each prompt so far. */
  pastPrompts(): Promise<string[]>;
  /** Reverts to the state before `prompt`, a 1-based index into `pastPrompts`. This session keeps its conversation. */
  rewind(prompt: number, options?: RewindOptions): Promise<Rewound>;
}
