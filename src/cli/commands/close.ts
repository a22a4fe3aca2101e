import { joinLiveSession, throwNotLive } from '../conversation/join-session.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT } from '../exit.js';

/** `hnx-tap close`: closes a live session for all of its clients. */
export function runCloseCommand(id: string): Promise<number> {
  return runConversation({}, async (conversation) => {
    const session = (await joinLiveSession(conversation, id, 'watch')) ?? throwNotLive(id);
    await session.end();
    conversation.printMessage('dim', `Closed. \`hnx-tap chat --resume ${session.id}\` opens it again.`);
    return EXIT.ok;
  });
}
