import type { PromptBlock } from '../api.js';

export const MAX_SHELL_OUTPUT_CHARS = 30_000;

/** A command that the user has run outside the sandbox. `exitCode` is `null` if a signal terminated it. */
export interface ShellResult {
  command: string;
  output: string;
  exitCode: number | null;
  signal?: string | null;
}

/** Keeps the start and the end of `output`, where a command prints its first error and its summary. */
function truncateOutput(output: string): string {
  const omittedCount = output.length - MAX_SHELL_OUTPUT_CHARS;
  if (omittedCount <= 0) return output;
  const keptCount = MAX_SHELL_OUTPUT_CHARS / 2;
  return `${output.slice(0, keptCount)}\n[${omittedCount} characters omitted]\n${output.slice(-keptCount)}`;
}

/**
 * Returns a block to append to a prompt's content. It is an embedded resource, so dsh receives its text after all typed
 * text, where it names neither a command nor a skill.
 */
export function createShellOutputBlock({ command, output, exitCode, signal }: ShellResult): PromptBlock {
  const status = exitCode === null ? `terminated by ${signal ?? 'a signal'}` : `exit code ${exitCode}`;
  const text = `The user ran this command in their own shell (${status}):\n$ ${command}\n${truncateOutput(output)}`;
  return { type: 'resource', resource: { uri: 'shell:output', text: text.toWellFormed() } };
}
