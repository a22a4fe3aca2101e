import {
  closeSync,
  openSync,
  type PathLike,
  readFileSync,
  renameSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tryOrUndefined } from './try.js';

/** File timestamps come from a coarser clock than `Date.now`, and lag it by less than this. */
export const CLOCK_MARGIN_MS = 20;

/** Returns `undefined` if `path` is missing, inaccessible or invalid. */
export const tryStat = (path: string): Stats | undefined => tryOrUndefined(() => statSync(path));

/** Keeps `path` open while `use` runs. A new file gets mode 0600. */
export function withFile<T>(path: PathLike, flags: number | string, use: (fd: number) => T): T {
  const fd = openSync(path, flags, 0o600);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}

/** Returns `undefined` if the file is missing, truncated or not valid JSON. */
export const readJsonFile = <T>(path: string): T | undefined =>
  tryOrUndefined(() => JSON.parse(readFileSync(path, 'utf8')));

/** Parses JSON Lines, and skips invalid lines, such as one truncated by a killed writer. */
export const parseJsonLines = <T>(text: string): T[] =>
  text.split('\n').flatMap((line) => tryOrUndefined(() => JSON.parse(line.trim())) ?? []);

/** Atomically writes `text` to `path` with mode 0600. With `flush`, the write is also atomic across a power failure. */
export function replaceFile(path: string, text: string, flush = false): void {
  const temporaryPath = `${path}.${process.pid}.new`;
  writeFileSync(temporaryPath, text, { mode: 0o600, flush });
  renameSync(temporaryPath, path);
}
