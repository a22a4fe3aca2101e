import { resolveLaunchOptions } from '../../config/resolve.js';
import { connectHost, type SharingOptions } from '../../daemon/connect.js';
import type { LaunchOptions } from '../../dsh/launch-config.js';
import type { Host } from '../../session/api.js';
import { EXIT, rethrowAsUsageError } from '../exit.js';
import { runConversation } from './run-conversation.js';

/** Runs a command that needs dsh but no session. `action` resolves with the message to print. */
export function runHostCommand(
  options: LaunchOptions,
  daemon: SharingOptions['daemon'],
  action: (host: Host) => Promise<string>,
): Promise<number> {
  return runConversation({}, async (conversation) => {
    conversation.screen.showSpinner('Starting dsh');
    const host = conversation.connect(await connectHost(await resolveLaunchOptions(options), { daemon }));
    const message = await action(host).catch(rethrowAsUsageError);
    conversation.screen.stopSpinner();
    conversation.screen.writeStdout(`${message}\n`);
    return EXIT.ok;
  });
}
