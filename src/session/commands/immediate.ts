import { createUserEvent } from '../../mapper/mentions.js';
import {
  isImmediateCommand,
  isRunning,
  type Prompt,
  type SessionState,
  type SessionSubscriber,
} from '../api.js';
import { type CommandContext, createReplyEvent } from './command.js';
import { findBuiltinCommand } from './command-registry.js';

interface ImmediateDependencies {
  context: CommandContext;
  state: Readonly<SessionState>;
  getSender(): SessionSubscriber | undefined;
}

/**
 * Runs a read-only command, such as `/diff`, while a turn is running. The reply is not part of that turn, so only the
 * sender receives it. Returns `undefined` if `prompt` has to be scheduled instead.
 */
export function runImmediateCommand(
  { context, state, getSender }: ImmediateDependencies,
  prompt: Prompt,
  entryPoint: 'prompt' | 'submit',
): Promise<void> | undefined {
  const dshSession = context.getDshSession();
  const isCandidate =
    dshSession && isRunning(state.status) && !prompt?.typed && Array.isArray(prompt?.content);
  const builtin = isCandidate && findBuiltinCommand(dshSession, prompt);
  if (!builtin || !isImmediateCommand(builtin.command.name)) return undefined;
  const { command, argument } = builtin;
  return command.run({ context, argument, signal: new AbortController().signal }).then((reply) => {
    const sender = getSender();
    // The sender of `submit` expects its own message. The sender of `prompt` attributes events by `promptId`.
    if (entryPoint === 'submit') sender?.handleEvent(createUserEvent(prompt.id, prompt.content));
    else sender?.handleStateChange({ promptId: prompt.id });
    sender?.handleEvent(createReplyEvent(typeof reply === 'string' ? reply : reply.text));
    if (entryPoint === 'prompt') sender?.handleStateChange({ promptId: state.promptId });
  });
}
