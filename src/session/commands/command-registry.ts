import type { DshSession } from '../../dsh/session/dsh-session.js';
import { parseSlashCommand } from '../../dsh/session/prompt.js';
import { type Command, type Prompt, SKILL_HINT } from '../api.js';
import type { BuiltinCommand } from './command.js';
import { forkCommand } from './fork.js';
import { jobsCommand } from './jobs.js';
import { renameCommand } from './rename.js';

// The undo and rules modules are large, so they load on first use.
const BUILTIN_COMMANDS: readonly BuiltinCommand[] = [
  {
    name: 'diff',
    description: 'Show what the last turn, or the whole session, changed in the workspace',
    input: { hint: '[all]' },
    run: async (call) => (await import('./undo.js')).runDiff(call),
  },
  {
    name: 'undo',
    description: 'Restore the files that the last turn changed',
    input: { hint: '[all|force]' },
    run: async (call) => (await import('./undo.js')).runUndoOrRedo('undo', call),
  },
  {
    name: 'redo',
    description: 'Reverse the last undo',
    input: { hint: '[force]' },
    run: async (call) => (await import('./undo.js')).runUndoOrRedo('redo', call),
  },
  {
    name: 'recover',
    description: 'Restore the versions that an undo or redo replaced, or list the restore points',
    input: { hint: '[number] [force]' },
    run: async (call) => (await import('./undo.js')).runRecover(call),
  },
  {
    name: 'rewind',
    description: 'Revert to the state before a prompt, or list the prompts',
    input: { hint: '[number] [both|conversation|files] [all|force]' },
    run: async (call) => (await import('./undo.js')).runRewind(call),
  },
  forkCommand,
  renameCommand,
  jobsCommand,
  {
    name: 'mcp',
    description: 'Show the state of each MCP server',
    run: async (call) => (await import('./mcp.js')).runMcpCommand(call),
  },
  {
    name: 'rules',
    description: 'List, add or remove what is always allowed in this project',
    input: { hint: '[add <rule> | remove <numbers or all>]' },
    run: async (call) => (await import('./rules.js')).runRulesCommand(call),
  },
];

/** A dsh command shadows the built-in command with the same name. */
const listBuiltinCommands = (dshSession: DshSession): BuiltinCommand[] =>
  BUILTIN_COMMANDS.filter(
    (command) =>
      (command.isAvailable?.(dshSession) ?? true) &&
      !dshSession.config.current.commands?.some(({ name }) => name === command.name),
  );

/** Returns dsh's commands, the built-in commands, and the skills whose names neither of them uses. */
export function listAllCommands(dshSession: DshSession): Command[] | undefined {
  const builtinCommands = listBuiltinCommands(dshSession).map(({ name, description, input }) => ({
    name,
    description,
    input,
  }));
  const { commands } = dshSession.config.current;
  const reservedNames = new Set([...(commands ?? []), ...builtinCommands].map(({ name }) => name));
  const skills = dshSession.config.skills
    .filter(({ name }) => !reservedNames.has(name))
    .map((skill) => ({ ...skill, input: { hint: SKILL_HINT } }));
  return commands && [...commands, ...builtinCommands, ...skills];
}

/** True if `prompt` names a built-in command or one of `commands`. A skill does not count: it is a task for the model. */
export function isCommandPrompt(prompt: Prompt, commands: Command[] = []): boolean {
  const name = parseSlashCommand(prompt)?.name;
  return [...BUILTIN_COMMANDS, ...commands].some(
    (command) => command.name === name && command.input?.hint !== SKILL_HINT,
  );
}

export function findBuiltinCommand(
  dshSession: DshSession,
  prompt: Prompt,
): { command: BuiltinCommand; argument: string } | undefined {
  const { name, argument = '' } = parseSlashCommand(prompt) ?? {};
  const command = listBuiltinCommands(dshSession).find((candidate) => candidate.name === name);
  return command && { command, argument };
}
