import { readPipedText } from '../conversation/inputs.js';
import { openSession } from '../conversation/open-session.js';
import type { TerminalOptions } from '../conversation/options.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, UsageError } from '../exit.js';
import { hasTerminal } from '../terminal/input-reader.js';

/**
 * `hnx-tap chat`. `promptWords` are the first prompt. Without a terminal, it then sends each line of stdin as a prompt
 * and stops at the first failure.
 */
export function runChatCommand(
  promptWords: string[],
  { resume, ...flags }: Omit<TerminalOptions, 'resume'> & { resume?: string | true },
): Promise<number> {
  const firstPrompt = promptWords.join(' ').trim();
  const options: TerminalOptions = { ...flags, resume: resume === true ? undefined : resume };
  return runConversation({ ...options }, async (conversation) => {
    if (resume === true) {
      if (!hasTerminal() || !conversation.screen.isLive)
        throw new UsageError(
          '--resume needs an id, because the session picker requires a terminal. `hnx-tap sessions` lists the ids.',
        );
      options.resume = await (await import('../chat/session-picker.js')).pickSession(
        conversation,
        options.cwd ?? '.',
      );
      if (!options.resume) return EXIT.cancelled;
      // --cwd only determines the picker's sort order.
      options.cwd = undefined;
    }
    if (hasTerminal()) {
      const session = await openSession(conversation, 'all', 'start', options);
      return new (await import('../chat/chat.js')).Chat(conversation, session).run(firstPrompt);
    }
    const pipedLines = (await readPipedText(conversation)).split('\n').filter((line) => line.trim());
    const messages = firstPrompt ? [firstPrompt, ...pipedLines] : pipedLines;
    if (messages.length === 0)
      throw new UsageError('chat needs a terminal on stdin and stderr, or one message per line on stdin.');
    const session = await openSession(conversation, 'own', 'start');
    for (const [index, message] of messages.entries()) {
      // Piped text is never a command.
      const exitCode = await conversation.runPrompt(
        session,
        message,
        firstPrompt && index === 0 ? undefined : '',
      );
      if (exitCode !== EXIT.ok) return exitCode;
    }
    return EXIT.ok;
  });
}
