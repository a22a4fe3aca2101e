import type { LaunchOptions } from '../../dsh/launch-config.js';
import { runHostCommand } from '../conversation/host-command.js';
import { resolveSessionId } from '../sessions/lookup.js';
import { toSingleLine } from '../terminal/text.js';

/** `hnx-tap rename`. */
export async function runRenameCommand(
  id: string,
  titleWords: string[],
  options: LaunchOptions,
): Promise<number> {
  const { sessionId } = await resolveSessionId(id);
  return runHostCommand(options, 'use', async (host) =>
    toSingleLine(`Renamed ${sessionId} to "${await host.rename(sessionId, titleWords.join(' '))}".`),
  );
}
