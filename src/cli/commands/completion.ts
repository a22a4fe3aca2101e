import type { Command } from 'commander';
import { completeWords } from '../completion/candidates.js';
import { COMPLETION_SCRIPTS } from '../completion/scripts.js';
import { EXIT } from '../exit.js';
import { writeAndFlush } from '../process.js';
import { toSingleLine } from '../terminal/text.js';

const MAX_DESCRIPTION_LENGTH = 100;

/** `hnx-tap completion`. */
export async function runCompletionCommand(shell: keyof typeof COMPLETION_SCRIPTS): Promise<number> {
  const error = await writeAndFlush(process.stdout, COMPLETION_SCRIPTS[shell]);
  if (error && error.code !== 'EPIPE') throw new Error(`cannot write to stdout: ${error.message}.`);
  return EXIT.ok;
}

/** `hnx-tap __complete`, which the completion scripts call. */
export async function runCompleteCommand(program: Command, words: string[]): Promise<number> {
  const { kind, candidates } = await completeWords(program, words);
  const lines = candidates.map(
    ({ value, description = '' }) =>
      `${value}\t${toSingleLine(description).slice(0, MAX_DESCRIPTION_LENGTH).toWellFormed()}\n`,
  );
  await writeAndFlush(process.stdout, `${kind}\n${lines.join('')}`);
  return EXIT.ok;
}
