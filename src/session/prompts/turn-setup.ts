/** Prepares dsh for one prompt: its images, its step limit and its system prompt. */

import type { DshSession } from '../../dsh/session/dsh-session.js';
import { createInternalError, getErrorMessage } from '../../transport/json-rpc.js';
import type { TurnSetup } from '../../transport/records.js';
import { getWorktreeInstructions } from '../../worktrees/task-record.js';
import type { Prompt, PromptResult } from '../api.js';
import type { SystemPrompts } from '../settings/session-settings.js';

const PIPED_START_CHARS = 200;

const getInstructions = ({ cwd, dsh }: DshSession): string | undefined =>
  getWorktreeInstructions(cwd, dsh.launchConfig.env);

async function sendTurnSetup(dshSession: DshSession, setup: TurnSetup): Promise<void> {
  const instructions = getInstructions(dshSession);
  const systemPrompt = instructions
    ? [instructions, setup.systemPrompt].filter(Boolean).join('\n\n')
    : setup.systemPrompt;
  await dshSession.tap.request('setUp', dshSession.id, { ...setup, systemPrompt }).catch((error) => {
    // Only a feature that the client requested fails the prompt. Piped text is sent as it would be without the tap.
    if (!setup.maxSteps && setup.systemPrompt === undefined) return;
    const feature = setup.maxSteps ? 'a step limit' : 'a system prompt';
    throw createInternalError(
      `${feature} needs the tap (${getErrorMessage(error)}).\nRun \`hnx-tap doctor\`.`,
    );
  });
}

/** Calls `run` with the setup in effect. It is sent for each prompt, since the session may be in another dsh process. */
export async function runWithTurnSetup(
  dshSession: DshSession,
  originalPrompt: Prompt,
  systemPrompts: SystemPrompts,
  run: (prompt: Prompt) => Promise<PromptResult>,
): Promise<PromptResult> {
  const { maxSteps, content } = originalPrompt;
  // Whether an image is accepted depends on the prompt's model.
  const prompt = content.some((block) => block?.type === 'image')
    ? await (await import('../../dsh/session/prompt-images.js')).replaceImagesWithPlaceholders(
        dshSession,
        originalPrompt,
      )
    : originalPrompt;
  const systemPrompt = systemPrompts.prompt;
  const pipedText =
    originalPrompt.typed === undefined ? '' : (content[0]?.text?.slice(originalPrompt.typed.length) ?? '');
  const mayNameSkill = dshSession.tap.isConnected && /(^|\s)\/[a-z\d]/.test(pipedText);
  const pipedStart = mayNameSkill ? pipedText.slice(0, PIPED_START_CHARS) : undefined;
  const isPromptSpecific =
    maxSteps !== undefined || pipedStart !== undefined || systemPrompt !== systemPrompts.session;
  if (isPromptSpecific || systemPrompt !== undefined || getInstructions(dshSession))
    await sendTurnSetup(dshSession, { systemPrompt, maxSteps, pipedStart });
  if (!isPromptSpecific) return run(prompt);
  try {
    const result = await run(prompt);
    // dsh's ACP server reports the step limit as a cancellation.
    return dshSession.lastTurnEnd?.reason === 'max_turn_requests'
      ? { ...result, stopReason: 'max_turn_requests' }
      : result;
  } finally {
    // The reset fails if the tap has disconnected.
    await sendTurnSetup(dshSession, { systemPrompt: systemPrompts.session }).catch(() => {});
  }
}
