import { rmSync, writeFileSync } from 'node:fs';
import { join, win32 } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { mayBeRunning } from '../os/process-identity.js';
import { assertWritable, openRunDir } from '../os/run-dir.js';
import { type Endpoint, openEndpoint } from '../transport/endpoint.js';
import { dialDaemon } from './dial.js';
import { type DiscoveryFile, isOwnBuild, readDiscoveryFiles, serializeDaemonInfo } from './discovery-file.js';

const POLL_INTERVAL_MS = 10;
const ELECTION_TIMEOUT_MS = 30_000;

/** The elected daemon's endpoint, and the path of its discovery file. */
export interface DaemonLock {
  endpoint: Endpoint;
  path: string;
  /** Removes the discovery file and closes the endpoint. */
  release(): void;
}

/** Lists the other candidates of any build. Throws if a daemon of this build is running. */
async function listOtherCandidates(ownPath: string, env: NodeJS.ProcessEnv): Promise<DiscoveryFile[]> {
  const otherFiles = readDiscoveryFiles(openRunDir(env)).filter(
    ({ path, info }) => path !== ownPath && (!info || isOwnBuild(info)),
  );
  for (const discoveryFile of otherFiles) {
    const daemon = await dialDaemon(discoveryFile, env);
    daemon?.socket.destroy();
    if (daemon)
      throw new Error(`a daemon is already running (pid ${daemon.pid}). \`hnx-tap daemon stop\` stops it.`);
  }
  return otherFiles.filter(({ info, pid }) => !info && mayBeRunning(pid));
}

/**
 * Elects this process as the daemon of its build, or throws. A candidate writes its discovery file before it lists the
 * others, and wins only if it finds none, so two cannot both win. Nothing expires, so a slow winner cannot lose the
 * lock. If candidates find each other, all but the one with the lowest path withdraw.
 */
export async function acquireDaemonLock(env: NodeJS.ProcessEnv): Promise<DaemonLock> {
  const endpoint = await openEndpoint(assertWritable(openRunDir(env)));
  const { address, runDir } = endpoint;
  // `win32.basename` accepts both separators, and so handles a named pipe as well as a socket path.
  const path = join(runDir, `${win32.basename(address, '.sock')}.daemon`);
  const writeDiscoveryFile = (text: string): void => writeFileSync(path, text, { mode: 0o600 });
  const removeDiscoveryFile = (): void => rmSync(path, { force: true });
  const release = (): void => {
    removeDiscoveryFile();
    endpoint.close();
  };
  const deadline = performance.now() + ELECTION_TIMEOUT_MS;
  try {
    for (let isCandidate = true; ; await sleep(POLL_INTERVAL_MS)) {
      if (isCandidate) writeDiscoveryFile('');
      else removeDiscoveryFile();
      const candidates = await listOtherCandidates(path, env);
      if (isCandidate && candidates.length === 0) break;
      isCandidate = candidates.every((candidate) => candidate.path > path);
      const [blockingCandidate] = candidates;
      if (blockingCandidate && performance.now() > deadline)
        throw new Error(
          `another daemon (pid ${blockingCandidate.pid}) has not finished starting within ${ELECTION_TIMEOUT_MS / 1000} s. Terminate it, or remove ${blockingCandidate.path}.`,
        );
    }
    writeDiscoveryFile(serializeDaemonInfo(address));
  } catch (error) {
    release();
    throw error;
  }
  return { endpoint, path, release };
}
