/** The daemon protocol is specific to a build, so a command on a live session must run in its daemon's build. */

import { resolve } from 'node:path';
import { listDiscoveryFiles } from '../daemon/dial.js';
import { isOwnBuild } from '../daemon/discovery-file.js';
import type { TerminalOptions } from './conversation/options.js';
import { getDaemonPolicy } from './daemon-policy.js';

/** Returns the session id, or id prefix, that `--resume` or `--continue` selects. */
async function getResumedId(options: TerminalOptions): Promise<string | undefined> {
  if (getDaemonPolicy(options, 'use') === 'never') return undefined;
  if (typeof options.resume === 'string') return options.resume;
  if (!options.continue) return undefined;
  const { findLatestSession } = await import('./sessions/known-sessions.js');
  return (await findLatestSession(resolve(options.cwd ?? '.')))?.sessionId;
}

async function switchToOwningBuild(options: TerminalOptions, id: string | undefined): Promise<void> {
  if (!id && !options.resume && !options.continue) return;
  const discoveryFiles = listDiscoveryFiles(process.env);
  if (!discoveryFiles.some(({ info }) => info && !isOwnBuild(info))) return;
  const idPrefix = id ?? (await getResumedId(options));
  if (!idPrefix) return;
  const { findSession, listLiveSessions } = await import('./sessions/known-sessions.js');
  const daemon = findSession(await listLiveSessions(() => {}), idPrefix)?.daemon;
  if (daemon?.build && !isOwnBuild(daemon))
    await (await import('../daemon/build-copy.js')).switchToBuild(daemon.build, process.env);
}

/**
 * Never resolves if the session selected by `id` or `options` is live in a daemon of another build. Call it before
 * the command uses stdin or the terminal. Errors, such as an ambiguous id, are ignored, because the command
 * reports them.
 */
export const selectBuild = (options: TerminalOptions, id?: string): Promise<void> =>
  switchToOwningBuild(options, id).catch(() => {});
