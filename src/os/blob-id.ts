import { createHash } from 'node:crypto';

/** The largest file that a snapshot stores. */
export const MAX_SNAPSHOT_FILE_BYTES: number = 10 * 2 ** 20;

/** Returns the git blob id of `bytes`. */
export const computeBlobId = (bytes: Buffer): string =>
  createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex');

/** The git blob ids of a file before and after an edit tool ran. `null` means absent, and `undefined` unknown. */
export interface FileEdit {
  /** An absolute path. */
  path: string;
  before?: string | null;
  after?: string | null;
}
