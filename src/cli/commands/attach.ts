import { joinLiveSession, throwNotLive } from '../conversation/join-session.js';
import type { TerminalOptions } from '../conversation/options.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT } from '../exit.js';
import { hasTerminal } from '../terminal/input-reader.js';

/** `hnx-tap attach`. On a terminal it opens a chat. In a pipe it exits with the running turn's exit code. */
export function runAttachCommand(
  id: string,
  options: TerminalOptions & { cancel?: boolean },
): Promise<number> {
  return runConversation(options, async (conversation) => {
    const isInteractive = hasTerminal() && process.stdout.isTTY && !options.json;
    const isWatchOnly = options.cancel || (!isInteractive && !options.approveAll);
    const session =
      (await joinLiveSession(conversation, id, isWatchOnly ? 'watch' : 'attach')) ?? throwNotLive(id);
    if (options.cancel) {
      conversation.showSession(session, 'none');
      await session.cancel();
      await conversation.waitForTurn();
      return EXIT.ok;
    }
    conversation.showSession(session, 'all', session.history);
    if (!isInteractive) return conversation.waitForTurn();
    return new (await import('../chat/chat.js')).Chat(conversation, session).run();
  });
}
