/** The actions of `hnx-tap agents`. Each is bound to the row that was selected when its key was pressed. */

import type { Invocation } from '../conversation/invocation.js';
import { UsageError } from '../exit.js';
import { abbreviateHome } from '../sessions/format.js';
import type { RowActionKind } from './agent-list.js';
import { answerRequest } from './answer-request.js';
import { readText } from './input.js';
import { type AgentRow, describeRow, hasSession, toCellText } from './rows.js';
import { runCheckedSubcommand, runInteractiveSubcommand } from './subcommand.js';
import { TaskActions } from './task-actions.js';

type SessionAction = (invocation: Invocation, row: AgentRow) => Promise<void>;

export type RowActions = Record<RowActionKind, (row: AgentRow) => Promise<void>>;

function assertSession(row: AgentRow): void {
  if (!hasSession(row))
    throw new UsageError(
      `${describeRow(row)} has no session, because its start was interrupted. Press x to discard it.`,
    );
}

async function runDetachedPrompt(
  invocation: Invocation,
  flags: string[],
  prompt: string,
): Promise<string | undefined> {
  const result = await runCheckedSubcommand(invocation, ['run', '--detach', ...flags], { input: prompt });
  if (result) invocation.printMessage('dim', result.stderr.text.trimEnd());
  return result?.stdout.text.trim();
}

const showRequest: SessionAction = async (invocation, row) => {
  const { screen, inputReader, exitSignal } = invocation;
  const location = toCellText(abbreviateHome(row.cwd));
  screen.printLines(['', `${screen.display.applyStyle('bold', describeRow(row))} in ${location}`]);
  const outcome = await answerRequest(invocation, row.sessionId);
  if (outcome === 'unanswered') invocation.printMessage('dim', 'The request is still open.');
  if (outcome !== 'withdrawn' || exitSignal.aborted) return;
  invocation.printMessage('dim', 'The request was withdrawn, or another client has answered it.');
  await inputReader.waitForTypingPause(exitSignal);
};

const attachSession: SessionAction = async (invocation, row) => {
  assertSession(row);
  const { inputReader, exitSignal } = invocation;
  const args = row.isLive ? ['attach', row.sessionId] : ['chat', '--detach', '--resume', row.sessionId];
  invocation.printMessage('dim', `\nAttaching to ${describeRow(row)}. Ctrl-D returns to the list.`);
  await inputReader.withReleasedTerminal(() => runInteractiveSubcommand(args, exitSignal));
  await inputReader.waitForTypingPause(exitSignal);
};

const sendPrompt: SessionAction = async (invocation, row) => {
  assertSession(row);
  const prompt = await readText(invocation, `Prompt for ${describeRow(row)}:`);
  if (prompt) await runDetachedPrompt(invocation, ['--resume', row.sessionId], prompt);
};

export function createRowActions(invocation: Invocation): RowActions {
  const taskActions = new TaskActions(invocation);
  return {
    answer: (row) => showRequest(invocation, row),
    attach: (row) => attachSession(invocation, row),
    prompt: (row) => sendPrompt(invocation, row),
    diff: (row) => taskActions.showDiff(row),
    apply: (row) => taskActions.applyTask(row),
    discard: (row) => taskActions.discardTask(row),
  };
}

/** Starts a task in a worktree of the current directory's repository. Resolves with its session id, if any. */
export async function promptForNewTask(invocation: Invocation): Promise<string | undefined> {
  const prompt = await readText(invocation, `New task in ${toCellText(abbreviateHome(process.cwd()))}:`);
  if (!prompt) return undefined;
  const name = await readText(invocation, 'Name (optional):');
  if (name === undefined) return undefined;
  return runDetachedPrompt(invocation, ['--worktree', ...(name ? [`--name=${name}`] : [])], prompt);
}
