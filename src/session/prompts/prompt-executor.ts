import type { DshSession } from '../../dsh/session/dsh-session.js';
import { parseSlashCommand, runPrompt } from '../../dsh/session/prompt.js';
import { getTextContent } from '../../mapper/tool-presentation.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { PromptResult } from '../api.js';
import type { PermissionPolicy } from '../approvals/permission-policy.js';
import { type CommandContext, createReplyEvent } from '../commands/command.js';
import { findBuiltinCommand } from '../commands/command-registry.js';
import type { PromptRequest, SessionSettings } from '../settings/session-settings.js';
import { runWithTurnSetup } from './turn-setup.js';

interface ExecutorDependencies {
  context: CommandContext;
  settings: Pick<SessionSettings, 'runWithSettings'>;
  loadPolicy(): Promise<Pick<PermissionPolicy, 'parsePromptRules'>>;
}

/** Executes one prompt: a built-in command in this process, and any other prompt in dsh. */
export async function executePrompt(
  dependencies: ExecutorDependencies,
  request: PromptRequest,
): Promise<PromptResult> {
  const { context } = dependencies;
  const { prompt, signal } = request;
  const dshSession = await context.ensureDshSession();
  const builtin = findBuiltinCommand(dshSession, prompt);
  const name = parseSlashCommand(prompt)?.name;
  // The arguments of these commands change files or permissions, so piped text must not supply them.
  if (prompt.typed && (builtin || name === 'permission'))
    throw createInvalidParamsError(`/${name} takes no piped text. Type its argument, or add </dev/null.`);
  if (!builtin) return executeInDsh(dependencies, dshSession, request);
  const reply = await builtin.command.run({ context, argument: builtin.argument, signal });
  const { text, ...resultFields } = typeof reply === 'string' ? { text: reply } : reply;
  context.eventBus.emit(createReplyEvent(text));
  return { ...resultFields, stopReason: signal.aborted ? 'cancelled' : 'end_turn' };
}

async function executeInDsh(
  { context: { recorder }, settings, loadPolicy }: ExecutorDependencies,
  dshSession: DshSession,
  request: PromptRequest,
): Promise<PromptResult> {
  const { prompt, signal } = request;
  const { allow, maxSteps, content } = prompt;
  if (allow?.length) (await loadPolicy()).parsePromptRules(allow);
  if (maxSteps !== undefined && !(Number.isSafeInteger(maxSteps) && maxSteps > 0))
    throw createInvalidParamsError(`maxSteps must be a positive integer, not ${maxSteps}.`);
  return settings.runWithSettings(request, (systemPrompts) =>
    runWithTurnSetup(dshSession, prompt, systemPrompts, (preparedPrompt) =>
      recorder.recordPrompt(getTextContent(content, ''), () => runPrompt(dshSession, preparedPrompt, signal)),
    ),
  );
}
