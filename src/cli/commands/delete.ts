import { resolveLaunchOptions } from '../../config/resolve.js';
import { connectHost } from '../../daemon/connect.js';
import type { LaunchOptions } from '../../dsh/launch-config.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, getErrorExitCode, rethrowAsUsageError } from '../exit.js';
import { resolveSessionId, throwUnknownSession } from '../sessions/lookup.js';
import { toSingleLine } from '../terminal/text.js';

/**
 * `hnx-tap delete`. An ambiguous prefix is rejected before any deletion. A session that cannot be deleted is reported,
 * and does not prevent the deletion of the others.
 */
export async function runDeleteCommand(ids: string[], options: LaunchOptions): Promise<number> {
  const titlesById = new Map<string, string | undefined>();
  for (const id of ids) {
    const { sessionId, title } = await resolveSessionId(id);
    titlesById.set(sessionId, title);
  }
  return runConversation({}, async (conversation) => {
    const { screen } = conversation;
    screen.showSpinner('Starting dsh');
    const host = conversation.connect(
      await connectHost(await resolveLaunchOptions(options), { daemon: 'use' }),
    );
    // A dsh that cannot start is reported once, and not for each session.
    await host.start();
    screen.stopSpinner();
    let exitCode: number = EXIT.ok;
    for (const [sessionId, title] of titlesById) {
      if (conversation.isExiting) break;
      try {
        if (!(await host.delete(sessionId).catch(rethrowAsUsageError))) throwUnknownSession(sessionId);
        screen.writeStdout(`${toSingleLine(`Deleted ${sessionId}${title ? `, "${title}"` : ''}.`)}\n`);
      } catch (error) {
        conversation.reportError(error);
        exitCode ||= getErrorExitCode(error);
      }
    }
    return exitCode;
  });
}
