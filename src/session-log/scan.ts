import { statSync } from 'node:fs';
import { sep } from 'node:path';
import { tryOrUndefined } from '../os/try.js';
import type { SizedLog } from './checkpoint.js';
import { escapeName, findLogInDirectory, listDirectory } from './locate.js';

export interface ScannedLog extends SizedLog {
  /** The name of the session's directory. */
  directoryName: string;
  /** Computed before the log is read, so that a concurrent write invalidates the cache entry. */
  fingerprint: string;
  updatedAt: number;
}

export interface CorruptLog {
  path: string;
  /** Epoch ms of the log's last write. */
  updatedAt: number;
}

/** Yields the logs in `projectDirectory`, and skips those that are inaccessible. */
export function* scanProjectLogs(projectDirectory: string, idPrefix = ''): Generator<ScannedLog> {
  const namePrefix = escapeName(idPrefix);
  for (const directoryName of tryOrUndefined(() => listDirectory(projectDirectory)) ?? []) {
    const file = directoryName.startsWith(namePrefix)
      ? tryOrUndefined(() => findLogInDirectory(projectDirectory + sep + directoryName))
      : undefined;
    const stats = file && tryOrUndefined(() => statSync(file.path));
    if (!stats) continue;
    const { size, mtimeMs } = stats;
    const fingerprint = `${size} ${mtimeMs}`;
    yield { file, directoryName, size, mtimeMs, fingerprint, updatedAt: Math.floor(mtimeMs) };
  }
}
