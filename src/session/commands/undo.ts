/** Parses the argument of each undo command, runs it, and builds its reply. */
import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import { readDiff } from '../undo/diff.js';
import {
  escapeLine,
  formatDiff,
  formatRestored,
  formatRestorePoints,
  type RestoreKind,
} from '../undo/format-undo.js';
import { createLabel } from '../undo/label.js';
import { listRestorePoints, restoreFiles } from '../undo/restore.js';
import { readPastPrompts, rewind } from '../undo/rewind.js';
import type { Restored, RestoreOptions, RewindOptions } from '../undo/types.js';
import type { CommandCall, CommandReply } from './command.js';

const REWIND_USAGE = '/rewind <number> [both|conversation|files] [all|force]';

/** Splits a trailing `all` or `force` from `argument`. */
function parseOverride(argument: string): [operand: string, options: RestoreOptions] {
  const [, operand = argument, flag] = /^(.*?)(?:^|\s+)(?:--)?(all|force)$/s.exec(argument) ?? [];
  return [operand, flag ? { [flag]: true } : {}];
}

/** A command that restores no file is reported as failed, so that a script can detect it. */
function createRestoreReply(kind: RestoreKind, command: string, restored: Restored | null): CommandReply {
  const text = restored ? formatRestored(kind, command, restored) : `There is nothing to ${kind}.`;
  return restored?.files.length ? text : { text, commandFailed: true };
}

export async function runDiff({ context, argument, signal }: CommandCall): Promise<CommandReply> {
  const [operand, { all, force }] = parseOverride(argument);
  if (operand || force)
    throw createInvalidParamsError(`/diff takes no argument or "all", not ${JSON.stringify(argument)}.`);
  const diff = await readDiff(context, all ? 'all' : 'latest-change', signal);
  if (!diff) return 'No turn of this session has changes to show.';
  return formatDiff(all ? 'The turns that changed files:' : 'The last turn that changed files:', diff);
}

export async function runUndoOrRedo(
  kind: 'undo' | 'redo',
  { context, argument, signal }: CommandCall,
): Promise<CommandReply> {
  const [operand, options] = parseOverride(argument);
  if (operand)
    throw createInvalidParamsError(
      `/${kind} takes no argument, "all" or "force", not ${JSON.stringify(argument)}.`,
    );
  return createRestoreReply(kind, `/${kind}`, await restoreFiles(context, { kind }, options, signal));
}

export async function runRecover({ context, argument, signal }: CommandCall): Promise<CommandReply> {
  if (!argument) return formatRestorePoints(await listRestorePoints(context, signal));
  const [operand, options] = parseOverride(argument);
  if (!/^\d+$/.test(operand))
    throw createInvalidParamsError(
      'use /recover <number> [force], or /recover without an argument to list the numbers.',
    );
  const request = { kind: 'recover', operationNumber: Number(operand) } as const;
  return createRestoreReply(
    'recover',
    `/recover ${operand}`,
    await restoreFiles(context, request, options, signal),
  );
}

async function listPrompts({ context }: CommandCall): Promise<string> {
  const prompts = await readPastPrompts(context);
  const lines = prompts.map(({ text }, index) => `${index + 1}  ${escapeLine(createLabel(text))}`);
  if (lines.length === 0) return 'This session has no prompt to rewind to.';
  return `\`${REWIND_USAGE}\` reverts to the state before one of these prompts:\n\n${toCodeBlock(lines.join('\n'))}`;
}

export async function runRewind(call: CommandCall): Promise<CommandReply> {
  const { context, argument, signal } = call;
  if (!argument) return listPrompts(call);
  const [operand, options] = parseOverride(argument);
  const [, number, what = 'both'] = /^(\d+)(?:\s+(both|conversation|files))?$/.exec(operand) ?? [];
  if (!number)
    throw createInvalidParamsError(
      `use ${REWIND_USAGE}, or /rewind without an argument to list the numbers.`,
    );
  const { restored, branch } = await rewind(
    context,
    Number(number),
    { ...options, what } as RewindOptions,
    signal,
  );
  const filesText = restored
    ? formatRestored('rewind', `/rewind ${number} files`, restored)
    : 'No file has changed since that prompt.';
  if (!branch) {
    const text = `${filesText}\n\nThe conversation is unchanged.`;
    return restored?.files.length ? text : { text, commandFailed: true };
  }
  const branchText = `The conversation before prompt ${number} is a new session, \`${branch}\`. A chat continues in it. Elsewhere, open it from your editor's history, or with \`hnx-tap chat --resume ${branch}\`. The old session keeps all of its messages.`;
  return { text: `${what === 'both' ? filesText : 'The files are unchanged.'}\n\n${branchText}`, branch };
}
