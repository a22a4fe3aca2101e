import type { LaunchConfig } from '../../dsh/launch-config.js';
import { DshProcess } from '../../dsh/process/dsh-process.js';
import type { PrespawnedDsh } from '../../dsh/process/prespawn.js';

/** Keeps a dsh process running until it is disposed. */
export interface DshLease extends Disposable {
  dsh: DshProcess;
  /** The client's launch. That of a shared process can have another `cwd`. */
  launch: LaunchConfig;
  /** Returns another lease on the same process, or `undefined` if the process is terminating. */
  duplicate(): DshLease | undefined;
}

/** The source of dsh processes for sessions. */
export interface DshProvider {
  /** True in the daemon: the provider outlives its clients, and replaces a process that exits. */
  readonly isShared: boolean;
  /** Leases a process that matches `launch`, and may still be booting. `previousDsh` is the one that the caller used last. */
  acquireLease(launch: LaunchConfig, previousDsh?: DshProcess): Promise<DshLease>;
  /** Terminates every process. */
  close(): Promise<void>;
}

/** Creates the provider for a client that does not use the daemon. */
export function createSingleDshProvider(prespawnedDsh: PrespawnedDsh): DshProvider & { dsh: DshProcess } {
  const dsh = new DshProcess(prespawnedDsh);
  const lease: DshLease = { dsh, launch: dsh.launchConfig, duplicate: () => lease, [Symbol.dispose]() {} };
  return { dsh, isShared: false, acquireLease: async () => lease, close: () => dsh.terminate() };
}
