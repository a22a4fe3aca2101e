/** Rewrites the arguments where hnx-tap's grammar differs from commander's. */
import { existsSync } from 'node:fs';
import type { Command, Option } from 'commander';
import { UsageError } from './exit.js';

/** commander parses an argument with this prefix as an operand. No process argument can contain it. */
const TEXT_PREFIX = '\0';
const TEXT_ARGUMENT_NAMES = new Set(['prompt', 'title']);
/** One or two dashes and a name of printable ASCII characters, with an optional `=value`. */
const OPTION_PATTERN = /^--?[a-z\d?][!-~]*?(=|$)/i;
const PROGRAM_FLAGS = new Set(['-h', '--help', '-V', '--version']);

export const findCommand = (parent: Command, name: string | undefined): Command | undefined =>
  parent.commands.find((command) => command.name() === name);

export const findOption = (command: Command, flag: string): Option | undefined =>
  command.options.find(({ short, long }) => flag === short || flag === long);

const takesValue = (option: Option | undefined): boolean => Boolean(option?.required || option?.optional);

/** Returns the option whose value follows `arg`, which may be a group of short flags such as `-cm`. */
export function findValueOption(command: Command, arg: string): Option | undefined {
  const flags = /^-[a-z]+$/i.test(arg) ? [...arg.slice(1)].map((letter) => `-${letter}`) : [arg];
  const options = flags.map((flag) => findOption(command, flag));
  return options.findIndex(takesValue) === options.length - 1 ? options.at(-1) : undefined;
}

/** True for a valid or a mistyped option of `command`, and false for text. */
function isOptionLike(command: Command, arg: string): boolean {
  if (OPTION_PATTERN.test(arg)) return true;
  // As text, the misquoted `"--mode read-only"` would run the turn without that mode.
  const [, quotedFlag] = /^(--\S+) +\S+$/.exec(arg) ?? [];
  if (quotedFlag) return takesValue(findOption(command, quotedFlag));
  // A short option can have its value attached, as in `-f"my notes.txt"`.
  return takesValue(findOption(command, arg.slice(0, 2))) && existsSync(arg.slice(2));
}

/** Returns, for each of `args`, whether it is an operand of `command`. */
function classifyOperands(command: Command, args: string[]): boolean[] {
  let valueOption: Option | undefined;
  return args.map((arg) => {
    const hasDash = arg.startsWith('-');
    const isValue = Boolean(valueOption?.required || (valueOption && !hasDash));
    valueOption = isValue ? undefined : findValueOption(command, arg);
    return !isValue && !(hasDash && isOptionLike(command, arg));
  });
}

/** Marks each word of a prompt or a title that starts with a dash. `args` starts with the command's name. */
export function escapeTextArguments(program: Command, args: string[]): string[] {
  const command = findCommand(program, args[0]);
  if (!command?.registeredArguments.some((argument) => TEXT_ARGUMENT_NAMES.has(argument.name()))) return args;
  const operandFlags = classifyOperands(command, args);
  return args.map((arg, index) => {
    const isOptionalValue = findValueOption(command, args[index - 1] ?? '')?.optional;
    if (!operandFlags[index] || !arg.startsWith('-')) return arg;
    // commander would parse a marked word after `--resume` as the id.
    if (isOptionalValue) throw new UsageError(`${args[index - 1]} needs an id before the prompt "${arg}".`);
    return TEXT_PREFIX + arg;
  });
}

/** Reverses `escapeTextArguments` for one parsed argument, which is an array if it is variadic. */
export function unescapeTextArgument(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(unescapeTextArgument);
  return typeof value === 'string' ? value.replace(TEXT_PREFIX, '') : value;
}

/** True if `args` names no command, and has only options of `chat` and a prompt that cannot be a mistyped command. */
export function isImplicitChat(program: Command, args: string[]): boolean {
  const chat = findCommand(program, 'chat');
  const [firstArg = ''] = args;
  if (!chat || PROGRAM_FLAGS.has(firstArg)) return false;
  const operand = args[classifyOperands(chat, args).indexOf(true)];
  if (operand === undefined || /[^!-~]/.test(operand)) return true;
  if (operand === firstArg || !findOption(chat, firstArg)) return false;
  throw new UsageError(
    `"${operand}" follows an option, but a command must come first. To send it as a prompt, use \`hnx-tap chat\`.`,
  );
}
