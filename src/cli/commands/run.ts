import { newIdPrefix } from '../../mapper/events.js';
import type { Prompt, Session } from '../../session/api.js';
import type { Conversation } from '../conversation/conversation.js';
import { readPipedText } from '../conversation/inputs.js';
import { openSession } from '../conversation/open-session.js';
import type { TerminalOptions } from '../conversation/options.js';
import { runConversation } from '../conversation/run-conversation.js';
import { EXIT, UsageError } from '../exit.js';
import { toSingleLine } from '../terminal/text.js';

/** Sends `prompt`, and returns as soon as the daemon has queued it. */
async function sendDetachedPrompt(
  conversation: Conversation,
  session: Session,
  prompt: Omit<Prompt, 'id'>,
): Promise<number> {
  const { json, allow, maxSteps } = conversation.options;
  const settings = conversation.promptSettings;
  const result = session.prompt({ ...prompt, id: newIdPrefix(), allow, maxSteps, settings });
  // Calls are handled in order, so `detach` returns after the prompt is queued. Disconnecting then rejects `result` but
  // does not cancel the prompt.
  await Promise.race([result, session.detach()]);
  result.catch(() => {});
  conversation.result.addDetails({ cause: 'detached' });
  const id = toSingleLine(session.id);
  if (!json) conversation.screen.writeStdout(`${id}\n`);
  conversation.printMessage(
    'dim',
    `The turn continues in the daemon. \`hnx-tap wait ${id}\` prints the answer, and \`attach\` joins it.`,
  );
  return EXIT.ok;
}

/** `hnx-tap run`: one turn. Resolves with the exit code. */
export function runPromptCommand(promptWords: string[], options: TerminalOptions): Promise<number> {
  return runConversation(options, async (conversation) => {
    if (options.detach && (options.approveAll || options.timeout || options.schema))
      throw new UsageError('--approve-all, --timeout and --schema cannot be used with --detach.');
    const [argumentText, pipedInput] = [promptWords.join(' '), await readPipedText(conversation)];
    const prompt = [argumentText, pipedInput].filter((part) => part.trim()).join('\n\n');
    if (!prompt) {
      const hint = options.args?.length ? ' Arguments after -- are passed to dsh.' : '';
      throw new UsageError(`the prompt is missing. Pass it as an argument, or pipe it to stdin.${hint}`);
    }
    const typed = pipedInput ? argumentText.replace(/^\s+$/, '') : undefined;
    const session = await openSession(conversation, options.detach ? 'none' : 'own', 'use');
    const files = conversation.takeFlagFiles();
    if (!options.detach) return conversation.runPrompt(session, prompt, typed, files);
    return sendDetachedPrompt(conversation, session, {
      content: [{ type: 'text', text: prompt }, ...files],
      typed,
    });
  });
}
