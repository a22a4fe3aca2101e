import type { Socket } from 'node:net';
import { join } from 'node:path';
import { hnxHome, openRunDir } from '../os/run-dir.js';
import { type DaemonInfo, type DiscoveryFile, isOwnBuild, readDiscoveryFiles } from './discovery-file.js';

export const DIAL_TIMEOUT_MS = 10_000;
const RETRY_DELAY_MS = 20;
const NO_LISTENER_CODES = new Set(['ENOENT', 'ECONNREFUSED']);

export interface DaemonSocket extends DaemonInfo {
  pid: number;
  runDir: string;
  socket: Socket;
}

/** Resolves with `undefined` only if no daemon is listening. Any other failure rejects. */
export async function dialDaemon(
  { pid, info }: DiscoveryFile,
  env: NodeJS.ProcessEnv,
): Promise<DaemonSocket | undefined> {
  if (!info) return undefined;
  const { dial, AdmissionError } = await import('../transport/admission.js');
  const timeoutController = new AbortController();
  const timer = setTimeout(() => timeoutController.abort(), DIAL_TIMEOUT_MS);
  const target = { address: info.address, runDir: openRunDir(env), signal: timeoutController.signal };
  try {
    for (;;) {
      try {
        return { ...info, pid, runDir: target.runDir, socket: await dial(target) };
      } catch (error) {
        const { code = '', syscall, message } = error as NodeJS.ErrnoException;
        if (syscall === 'connect' && NO_LISTENER_CODES.has(code)) return undefined;
        if (timeoutController.signal.aborted)
          throw new Error(
            `the daemon (pid ${pid}) has not responded within ${DIAL_TIMEOUT_MS / 1000} s. Try again, or terminate that process.`,
          );
        if (error instanceof AdmissionError || syscall === 'open')
          throw new Error(`the daemon (pid ${pid}) requires write access to ${target.runDir}: ${message}`);
        // A busy daemon has a full backlog or drops the handshake. A stopping daemon refuses the next attempt.
        await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
      }
    }
  } finally {
    clearTimeout(timer);
  }
}

export const listDiscoveryFiles = (env: NodeJS.ProcessEnv): DiscoveryFile[] =>
  readDiscoveryFiles(join(hnxHome(env), 'run'));

/**
 * Connects to this build's daemon. Throws if it is unreachable, so that a slow daemon is not mistaken for an exited
 * one.
 */
export async function connectToDaemon(env: NodeJS.ProcessEnv): Promise<DaemonSocket | undefined> {
  for (const discoveryFile of listDiscoveryFiles(env).filter(({ info }) => info && isOwnBuild(info))) {
    const daemon = await dialDaemon(discoveryFile, env);
    if (daemon) return daemon;
  }
  return undefined;
}
