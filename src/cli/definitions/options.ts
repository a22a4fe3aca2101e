/** The options, arguments and value parsers that several commands share. */
import { type Command, InvalidArgumentError } from 'commander';

// `setTimeout` fires immediately for a longer delay.
const MAX_TIMEOUT_SECONDS = 2_147_483;

/** Adds the options of every command that starts dsh. */
export function addDshOptions(command: Command): Command {
  return command
    .option('--dsh <path>', 'path of the dsh executable (default: dsh on PATH)')
    .option('--claw', 'also mount the claw_run plugin')
    .option('--no-claw', 'do not mount it, even if config.yaml enables it');
}

export const addDshAndTraceOptions = (command: Command): Command =>
  addDshOptions(command).option('--trace <file>', 'log both streams with timings, without text or secrets');

export const addDaemonOptions = (command: Command): Command =>
  command
    .option('--daemon', 'start the daemon if it is not running')
    .option('--no-daemon', 'start a private dsh instead of using the daemon');

export function parseSeconds(text: string): number {
  const value = Number(text);
  if (value > 0 && value <= MAX_TIMEOUT_SECONDS) return value;
  throw new InvalidArgumentError(
    `Expected a number of seconds greater than 0 and at most ${MAX_TIMEOUT_SECONDS}, such as 90.`,
  );
}

export function parsePositiveInteger(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a positive integer, such as 20.');
}

export const appendValue = (value: string, previousValues: string[] = []): string[] => [
  ...previousValues,
  value,
];

/** Adds the options of every command that shows a session. */
export function addOutputOptions(command: Command): Command {
  return command
    .option('--json', 'print one JSON event per line')
    .option('--approve-all', 'allow every permission request without prompting');
}

export const addSessionCommand = (program: Command, name: string): Command =>
  program.command(name).argument('<id>', 'session id, or a unique prefix of it');
