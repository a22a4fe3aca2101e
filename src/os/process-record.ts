import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readJsonFile } from './files.js';
import { getPidNamespace, identifyProcess, type ProcessIdentity } from './process-identity.js';

/**
 * The stored format of a `.proc` file: do not rename the keys. The file name contains the tree id, which starts with
 * the owner's pid.
 */
export interface ProcessRecord {
  owner: ProcessIdentity;
  root: ProcessIdentity;
  /** The owner's pid namespace. */
  pidSpace: string;
}

export const getProcessRecordPath = (runDir: string, treeId: string): string =>
  join(runDir, `hnx-${treeId}.proc`);

export function writeProcessRecord(path: string, root: ProcessIdentity): void {
  const record: ProcessRecord = { owner: identifyProcess(process.pid), root, pidSpace: getPidNamespace() };
  writeFileSync(path, JSON.stringify(record), { mode: 0o600, flag: 'wx' });
}

function isProcessIdentity(value: Record<string, unknown> | undefined): boolean {
  if (!Number.isInteger(value?.pid) || !value || Number(value.pid) < 1) return false;
  if ('stamp' in value) return typeof value.stamp === 'string';
  return Number.isFinite(value.startedFrom) && Number.isFinite(value.startedUntil);
}

/** Returns `undefined` if the file is missing, truncated or invalid. */
export function readProcessRecord(path: string): ProcessRecord | undefined {
  const record = readJsonFile<ProcessRecord>(path);
  return isProcessIdentity(record?.owner) &&
    isProcessIdentity(record?.root) &&
    typeof record?.pidSpace === 'string'
    ? record
    : undefined;
}
