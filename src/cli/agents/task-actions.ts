import { hash } from 'node:crypto';
import { isRunning } from '../../session/api.js';
import type { WorktreeTask } from '../../worktrees/task-record.js';
import type { Invocation } from '../conversation/invocation.js';
import { UsageError } from '../exit.js';
import { abbreviateHome } from '../sessions/format.js';
import { createDiffViewer } from './diff-viewer.js';
import { readConfirmation } from './input.js';
import { type AgentRow, describeRow, formatChangedLines, toCellText } from './rows.js';
import { joinOutput, runCheckedSubcommand, type SubcommandResult } from './subcommand.js';

function getTask(row: AgentRow): WorktreeTask {
  if (row.task) return row.task;
  throw new UsageError(`${describeRow(row)} has no worktree. Press n to start a task in one.`);
}

/** The actions of `hnx-tap agents` on a row's worktree. */
export class TaskActions {
  /** For each worktree directory, the hash of the diff that the user has viewed last. */
  readonly #viewedDiffHashes = new Map<string, string>();

  constructor(private readonly invocation: Invocation) {}

  async showDiff(row: AgentRow): Promise<void> {
    const { invocation } = this;
    const { stdout } = (await this.#runCommand('diff', row)) ?? {};
    if (!stdout) return;
    this.#viewedDiffHashes.set(getTask(row).directory, hash('sha256', stdout.text));
    if (!stdout.text) return invocation.printMessage('dim', `${describeRow(row)} has no changes.`);
    const warning = stdout.isTruncated ? 'Truncated: `hnx-tap diff` prints all of ' : '';
    await invocation.inputReader.runWidget<void>(
      (onDone) => createDiffViewer(warning + describeRow(row), stdout.text, onDone),
      invocation.exitSignal,
    );
  }

  async applyTask(row: AgentRow): Promise<void> {
    const warnings = isRunning(row.state)
      ? ['Its turn is still running, so its changes may be incomplete.']
      : [];
    const viewedHash = this.#viewedDiffHashes.get(getTask(row).directory);
    if (viewedHash) {
      const result = await this.#runCommand('diff', row);
      if (!result) return;
      if (hash('sha256', result.stdout.text) !== viewedHash)
        warnings.push('It has changed since you viewed its diff.');
    }
    await this.#runConfirmedCommand('apply', row, 'Apply its changes to this checkout?', warnings);
  }

  discardTask(row: AgentRow): Promise<void> {
    return this.#runConfirmedCommand('discard', row, 'Discard this task and remove its worktree?', [
      ...(isRunning(row.state) ? ['Its running turn will be cancelled.'] : []),
      'Unapplied changes stay recoverable. Files that git ignores are deleted without a copy.',
    ]);
  }

  async #runConfirmedCommand(
    command: 'apply' | 'discard',
    row: AgentRow,
    question: string,
    warnings: string[],
  ): Promise<void> {
    const { invocation } = this;
    const { applyStyle } = invocation.screen.display;
    const { branch, checkout } = getTask(row);
    const lines = [
      '',
      `${applyStyle('bold', describeRow(row))}  ${toCellText(branch)}  ${formatChangedLines(row)}`,
      `Checkout: ${toCellText(abbreviateHome(checkout))}`,
      ...warnings.map((warning) => applyStyle('yellow', warning)),
    ];
    if (!(await readConfirmation(invocation, lines, question))) return;
    const result = await this.#runCommand(command, row);
    if (result) invocation.printMessage('green', joinOutput(result));
  }

  /** A session id is unique. A name is unique only in its repository, so the command then runs there. */
  #runCommand(command: string, row: AgentRow): Promise<SubcommandResult | undefined> {
    const { sessionId, name, checkout } = getTask(row);
    return runCheckedSubcommand(this.invocation, [command, sessionId ?? name], {
      cwd: sessionId ? undefined : checkout,
    });
  }
}
