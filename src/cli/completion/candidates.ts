/** Computes the completions of a command line from the command definitions. */
import type { Argument, Command, Option } from 'commander';
import { findCommand, findOption, findValueOption } from '../arguments.js';

export interface Candidate {
  value: string;
  description?: string;
}

/** For `files` and `directories`, the shell lists the candidates itself. */
export interface Completion {
  kind: 'values' | 'files' | 'directories';
  candidates: Candidate[];
}

const MODES = ['read-only', 'workspace-write', 'danger-full-access', 'plan'];
const LIVE_SESSION_COMMANDS = new Set(['attach', 'close']);
const MAX_SESSION_COUNT = 50;
/** A shell may insert a candidate without quoting it, and any program can write a log with any id. */
const SAFE_ID_PATTERN = /^\w[\w.-]*$/;

const selectByPrefix = (candidates: Candidate[], prefix: string): Completion => ({
  kind: 'values',
  candidates: candidates.filter(({ value }) => value.startsWith(prefix)),
});

async function listSessionCandidates(command: Command, idPrefix: string): Promise<Candidate[]> {
  const { listKnownSessions } = await import('../sessions/known-sessions.js');
  const isLiveOnly = LIVE_SESSION_COMMANDS.has(command.name());
  return (await listKnownSessions({ idPrefix }))
    .filter(
      ({ sessionId, clients }) => SAFE_ID_PATTERN.test(sessionId) && (!isLiveOnly || clients !== undefined),
    )
    .slice(0, MAX_SESSION_COUNT)
    .map(({ sessionId, title }) => ({ value: sessionId, description: title }));
}

/** The parameter's choices or its placeholder, such as `<file>`, determine the candidates. */
async function completeValue(
  command: Command,
  parameter: Option | Argument | undefined,
  prefix: string,
): Promise<Completion> {
  const placeholder =
    parameter && 'flags' in parameter ? /[<[](\w+)/.exec(parameter.flags)?.[1] : parameter?.name();
  if (placeholder === 'file' || placeholder === 'path') return { kind: 'files', candidates: [] };
  if (placeholder === 'directory') return { kind: 'directories', candidates: [] };
  if (placeholder === 'id') return selectByPrefix(await listSessionCandidates(command, prefix), prefix);
  const choices = parameter?.argChoices ?? (placeholder === 'mode' ? MODES : []);
  return selectByPrefix(
    choices.map((value) => ({ value })),
    prefix,
  );
}

const listOptionCandidates = (command: Command): Candidate[] =>
  command
    .createHelp()
    .visibleOptions(command)
    .flatMap(({ long, short, description }) =>
      [long, short].filter((flag) => flag !== undefined).map((value) => ({ value, description })),
    );

const listCommandCandidates = (parent: Command): Candidate[] =>
  parent
    .createHelp()
    .visibleCommands(parent)
    .map((command) => ({ value: command.name(), description: command.description() }));

/** @param words The arguments up to the cursor. The last one is being completed, and may be empty. */
export async function completeWords(program: Command, words: string[]): Promise<Completion> {
  const currentWord = words.at(-1) ?? '';
  const defaultCommand = findCommand(program, 'chat') ?? program;
  const operands: string[] = [];
  let command = program;
  let valueOption: Option | undefined;
  for (const word of words.slice(0, -1)) {
    const isValue = valueOption?.required || (valueOption && !word.startsWith('-'));
    valueOption = undefined;
    if (isValue) continue;
    // The remaining arguments are dsh's.
    if (word === '--') return { kind: 'files', candidates: [] };
    const subcommand = operands.length === 0 && findCommand(command, word);
    if (subcommand) command = subcommand;
    else if (word.startsWith('-')) {
      if (command === program) command = defaultCommand;
      valueOption = findValueOption(command, word);
    } else operands.push(word);
  }

  if (valueOption?.required || (valueOption && !currentWord.startsWith('-')))
    return completeValue(command, valueOption, currentWord);
  if (currentWord.startsWith('-')) {
    const owner = command === program ? defaultCommand : command;
    const [, flag, valuePrefix = ''] = /^(--[^=]+)=(.*)$/s.exec(currentWord) ?? [];
    if (flag) return completeValue(owner, findOption(owner, flag), valuePrefix);
    const options = [...listOptionCandidates(command), ...listOptionCandidates(owner)];
    return selectByPrefix(
      [...new Map(options.map((option) => [option.value, option])).values()],
      currentWord,
    );
  }
  if (command.commands.length > 0 && ['', 'help'].includes(operands.join(' ')))
    return selectByPrefix(listCommandCandidates(command), currentWord);
  const lastArgument = command.registeredArguments.at(-1);
  const argument =
    command.registeredArguments[operands.length] ?? (lastArgument?.variadic ? lastArgument : undefined);
  const completion = await completeValue(command, argument, currentWord);
  return {
    ...completion,
    candidates: completion.candidates.filter(({ value }) => !operands.includes(value)),
  };
}
