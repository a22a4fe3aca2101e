/** The `.daemon` files through which clients find a daemon. A file is empty while its process is a candidate. */

import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { readJsonFile } from '../os/files.js';
import { BUILD } from '../os/package-dir.js';
import { getPidNamespace } from '../os/process-identity.js';
import { VERSION } from './protocol.js';

const FILE_NAME_PATTERN = /^hnx-([1-9]\d{0,9})-[0-9a-f]+\.daemon$/;

/** The stored format, which other versions read and write: do not rename the keys. */
export interface DaemonInfo {
  address: string;
  version: string;
  /** Each build has its own daemon. Version 0.2.1 and earlier have no build id. */
  build?: string;
  /** The result of `describeInheritedState`. */
  inherits: string;
}

export interface DiscoveryFile {
  path: string;
  pid: number;
  info?: DaemonInfo;
}

export const isOwnBuild = ({ build }: Pick<DaemonInfo, 'build'>): boolean => build === BUILD?.id;

/** Serializes the state that dsh inherits and no spawn option sets. A client whose state differs spawns its own dsh. */
export function describeInheritedState(): string {
  return JSON.stringify([process.umask(), process.getgroups?.().sort(), getPidNamespace()]);
}

export function serializeDaemonInfo(address: string): string {
  const info: DaemonInfo = {
    address,
    version: VERSION,
    build: BUILD?.id,
    inherits: describeInheritedState(),
  };
  return JSON.stringify(info);
}

/** Includes the files of exited processes. */
export function readDiscoveryFiles(runDir: string): DiscoveryFile[] {
  return (existsSync(runDir) ? readdirSync(runDir) : []).flatMap((name) => {
    const pid = FILE_NAME_PATTERN.exec(name)?.[1];
    const path = join(runDir, name);
    if (!pid) return [];
    const content = readJsonFile<DaemonInfo>(path);
    return { path, pid: Number(pid), info: typeof content?.address === 'string' ? content : undefined };
  });
}
