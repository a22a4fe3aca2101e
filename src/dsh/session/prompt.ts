/** Runs one prompt in dsh. A turn is sent over ACP. A slash command and a goal's rounds go through the plugin. */

import type { StopReason } from '../../mapper/events.js';
import {
  createInvalidParamsError,
  INVALID_PARAMS,
  type JsonObject,
  RpcError,
} from '../../transport/json-rpc.js';
import type { RoundsEnd } from '../../transport/records.js';
import { createTurnFailure, getFailureCause } from '../failures.js';
import { BARRIER_TIMEOUT_MS } from '../tap-connection.js';
import type { Prompt, PromptBlock, PromptResult } from '../types.js';
import type { DshSession } from './dsh-session.js';
import { assertPlanModeGuarded } from './plan-mode-guard.js';
import { convertMentionsToText, joinTextBlocks } from './prompt-mentions.js';

/** `session/cancel` cancels the running turn, and `stop` prevents a goal from starting another. */
export function cancelTurn({ dsh, tap, id }: DshSession): void {
  // Without the tap, only `session/cancel` is available.
  tap.request('stop', id).catch(() => {});
  dsh.acpConnection.peer.notify('session/cancel', { sessionId: id });
}

/**
 * True if the tap has already reported the prompt's end, which saves a round trip. The report is not reliable with a
 * subagent, which can start another turn within the prompt, or for a failed or cancelled turn, which may have sent no
 * records in time.
 */
const isSettled = ({ mapper, subagents }: DshSession, reason: StopReason | 'error'): boolean =>
  reason === 'end_turn' && mapper.userTurn === 'settled' && subagents.size === 0;

/** Resolves when all events of the turn have been emitted, to true if the log has reported its end. */
function waitForTurnEnd(session: DshSession, reason: StopReason | 'error', error?: string): Promise<boolean> {
  if (isSettled(session, reason)) return Promise.resolve(true);
  // dsh can respond to a cancelled prompt before it logs the end of the turn.
  const isUserTurnClosed = (): boolean => session.mapper.userTurn !== 'open';
  // A prompt can span several turns, so `turn_end` is weak evidence of its end. The tail has no better evidence.
  const hasTailedTurnEnd = (): boolean =>
    session.sourceSelector.isTailing && session.lastTurnEnd !== undefined && isUserTurnClosed();
  return new Promise((resolve) => {
    const finishTurn = (hasCaughtUp: boolean): void => {
      if (!hasCaughtUp) session.abandonTurn({ type: 'turn_end', reason, error });
      resolve(hasCaughtUp);
    };
    session.sourceSelector.runAfterLog(
      () => isSettled(session, reason) || hasTailedTurnEnd(),
      finishTurn,
      isUserTurnClosed,
    );
  });
}

/**
 * Waits for the plugin's `response` to `command` or `awaitRounds`. Resolves to undefined if dsh has no such command.
 */
async function waitForRounds(
  session: DshSession,
  response: Promise<RoundsEnd | false | Error>,
  signal: AbortSignal,
): Promise<PromptResult | undefined> {
  const outcome = await new Promise<RoundsEnd | false | Error>((resolve) => {
    // The timeout makes a cancellation take effect even if the tap is stalled.
    const startCancelTimeout = (): void =>
      void setTimeout(resolve, BARRIER_TIMEOUT_MS, new Error('cancelled')).unref();
    if (signal.aborted) startCancelTimeout();
    signal.addEventListener('abort', startCancelTimeout);
    response.then(resolve, resolve);
  });
  if (outcome instanceof Error && session.tap.state.kind !== 'up') {
    // The tap can no longer report the end of the rounds, so they are cancelled.
    const { dsh } = session;
    cancelTurn(session);
    await dsh.ping();
    await session.waitForQueuedMessages();
    const error = dsh.acpConnection.failure ?? (signal.aborted ? undefined : outcome);
    session.abandonTurn({ type: 'turn_end', reason: error ? 'error' : 'cancelled', error: error?.message });
    if (dsh.acpConnection.failure) throw RpcError.from(dsh.acpConnection.failure);
  }
  if (signal.aborted) return { stopReason: 'cancelled' };
  if (outcome instanceof Error) throw outcome;
  if (!outcome) return undefined;
  // `unfinished` does not apply to a command that started no turn.
  if (!session.lastTurnEnd)
    return { stopReason: 'end_turn', ...(outcome.commandFailed && { commandFailed: true }) };
  const { reason, error = '' } = session.lastTurnEnd;
  if (reason === 'error') throw RpcError.from(createTurnFailure(error));
  return { stopReason: reason, ...outcome };
}

async function runTurn(session: DshSession, params: JsonObject, signal: AbortSignal): Promise<PromptResult> {
  const { dsh, tap, id } = session;
  const extra = await dsh
    .request<{ stopReason: StopReason }>('session/prompt', params)
    .catch(async (error: RpcError) => {
      // A prompt that dsh rejects as invalid has no turn.
      if (error.code !== INVALID_PARAMS) await waitForTurnEnd(session, 'error', error.message);
      // The log has the provider's HTTP status, and the ACP error has only the provider's message.
      const loggedError =
        !getFailureCause(error) && session.lastTurnEnd?.error && createTurnFailure(session.lastTurnEnd.error);
      throw loggedError && getFailureCause(loggedError) ? RpcError.from(loggedError) : error;
    });
  const { stopReason } = extra;
  // The turn may have started a goal after the cancellation. Only the tap can stop that goal.
  if (signal.aborted) tap.request('stop', id).catch(() => {});
  // The queued ACP messages may show that another turn has followed the user's turn.
  if (isSettled(session, stopReason)) await session.waitForQueuedMessages();
  // dsh responds before a goal's rounds, which belong to this prompt. `awaitRounds` overlaps the `sync` round trip.
  const mayHaveRounds = (): boolean => tap.state.kind === 'up' && !isSettled(session, stopReason);
  const roundsResponse =
    mayHaveRounds() && tap.request('awaitRounds', id).catch((error: Error) => (tap.isConnected ? {} : error));
  const hasCaughtUp = await waitForTurnEnd(session, stopReason);
  const roundsResult =
    roundsResponse && hasCaughtUp && mayHaveRounds()
      ? await waitForRounds(session, roundsResponse, signal)
      : undefined;
  // The ACP response is `end_turn` even if a limit or a hook ended the turn.
  const loggedReason = roundsResult?.stopReason ?? session.lastTurnEnd?.reason ?? 'error';
  return {
    ...roundsResult,
    stopReason: stopReason === 'end_turn' && loggedReason !== 'error' ? loggedReason : stopReason,
    extra,
  };
}

/** A slash command must be typed, not piped, and must start the prompt. */
export function parseSlashCommand({
  content: [firstBlock],
  typed,
}: Prompt): { name: string; argument: string } | undefined {
  const [, name, argument = ''] =
    (firstBlock?.type === 'text' && typed !== '' && /^\/([\w-]+)(?:\s(.*))?$/s.exec(firstBlock.text ?? '')) ||
    [];
  return name ? { name, argument: argument.trim() } : undefined;
}

/** Returns the command line for the plugin, or undefined if `prompt` cannot be a dsh command. */
function getCommandLine(
  { config, tap }: DshSession,
  prompt: Prompt,
  blocks: PromptBlock[],
): string | undefined {
  const name = parseSlashCommand(prompt)?.name;
  if (!name || !tap.isConnected) return undefined;
  const nonTextBlock = blocks.find((block) => block?.type !== 'text');
  if (nonTextBlock && config.hasCommand(name))
    throw createInvalidParamsError(
      `/${name} accepts only text. Send the ${nonTextBlock.type} in a separate prompt.`,
    );
  // A mentioned file is part of the command's argument.
  return joinTextBlocks(blocks)?.trimEnd();
}

/**
 * Returns `prompt` as text for a running turn, or undefined without the tap, for a command, or for non-text content.
 */
export function getSteeringText({ dsh, tap, config }: DshSession, prompt: Prompt): string | undefined {
  if (!tap.isConnected || config.hasCommand(parseSlashCommand(prompt)?.name ?? '')) return undefined;
  return joinTextBlocks(convertMentionsToText(prompt.content, dsh.info));
}

/** Aborting `signal` cancels the prompt, which then ends as `cancelled`. */
export async function runPrompt(
  session: DshSession,
  prompt: Prompt,
  signal: AbortSignal,
): Promise<PromptResult> {
  if (!session.tap.isConnected) await assertPlanModeGuarded(session);
  if (signal.aborted) return { stopReason: 'cancelled' };
  const { id: sessionId, dsh, tap } = session;
  const blocks = convertMentionsToText(prompt.content, dsh.info);
  const line = getCommandLine(session, prompt, blocks);
  session.beginPrompt();
  signal.addEventListener('abort', () => cancelTurn(session));
  // dsh's registry determines whether the command exists, because a plugin can add one at any time.
  const result =
    line === undefined
      ? undefined
      : await waitForRounds(session, tap.request('command', sessionId, line), signal);
  return result ?? runTurn(session, { ...prompt.extra, sessionId, prompt: blocks }, signal);
}
