import { parseArgsStringToArgv } from 'string-argv';
import type { Guidance } from '../client/replies.js';
import type { JsonObject } from '../json.js';
import { listAcceptedNames } from '../tool/arguments.js';
import { getOperationArguments, isOperation, type OperationName } from '../tool/operations.js';

type Hint = { operation: OperationName; args: JsonObject };

// Matches claw's instructions to call Codex's goal and todo tools. In dsh, `HostActions` applies those changes.
const HOST_ACTION_PATTERN = /\b(update_plan|update_goal|create_goal|get_goal|Goal Mode|thread goal)\b/;
const STEP_NUMBER_PATTERN = /^\d+\.\s+/;

/** Converts a claw shell `command` to the equivalent `claw_run` call, or returns undefined if there is none. */
export function parseHint(command: string): Hint | undefined {
  const [program, ...tokens] = parseArgsStringToArgv(command.replace(/\[(--[^\]]*)\]/g, '$1'));
  if (program !== 'claw') return undefined;
  if (tokens.join(' ') === 'search index --refresh') return { operation: 'search.index.refresh', args: {} };
  const operationTokenCount = tokens[1] === undefined || tokens[1].startsWith('-') ? 1 : 2;
  const operation = tokens.splice(0, operationTokenCount).join('.');
  if (!isOperation(operation)) return undefined;
  const shape = Object.entries(getOperationArguments(operation));
  const args: JsonObject = {};
  const tasks: JsonObject[] = [];
  for (let token = tokens.shift(); token !== undefined; token = tokens.shift()) {
    const flag = token.startsWith('--') ? token.slice(2).replaceAll('-', '_') : undefined;
    const value = flag ? (tokens[0]?.startsWith('--') === false ? tokens.shift() : `<${flag}>`) : token;
    // A positional token maps to the operation's first argument.
    const [name, argument] = shape.find((entry) => !flag || listAcceptedNames(...entry).includes(flag)) ?? [];
    const task = tasks.at(-1);
    if (flag === 'add_task') tasks.push({ title: value });
    else if (flag === 'detail' && task) task.detail = value;
    else if (name && argument) args[name] = parseHintValue(argument.type.name, value);
  }
  return { operation, args: tasks.length > 0 ? { ...args, add_tasks: tasks } : args };
}

function parseHintValue(type: string, token = ''): unknown {
  if (type === 'boolean') return true;
  if (type.startsWith('[')) return [token];
  return type.startsWith('integer') && /^\d+$/.test(token) ? Number(token) : token;
}

/** Rewrites the shell commands, flags and skill names in `sentence` for `claw_run`. */
export function translateCommands(sentence: string): string {
  return sentence
    .replace(/`(?:claw )?([a-z][^`]*)`/g, (quoted, command: string) => {
      // claw also quotes commands without the program name, as in `task done`.
      const hint = quoted.includes(' ') && parseHint(`claw ${command}`);
      if (!hint) return quoted;
      const args = Object.keys(hint.args).length > 0 ? ` ${JSON.stringify(hint.args)}` : '';
      return `\`claw_run ${hint.operation}${args}\``;
    })
    .replace(/`--([a-z-]+)`/g, (_, flag: string) => `\`${flag.replaceAll('-', '_')}\``)
    .replace(/\bclaw-kit:([a-z-]+)/g, 'the $1 skill');
}

/** Rewrites `guidance`, which assumes a shell and Codex's tools, for `claw_run`. */
export function translateGuidance(guidance: Guidance = {}) {
  const { stage, summary, nextTask, askUser } = guidance;
  const translateSentences = (sentences: string[]): string[] =>
    sentences.filter((sentence) => !HOST_ACTION_PATTERN.test(sentence)).map(translateCommands);
  return {
    stage,
    summary,
    nextsteps:
      guidance.nextsteps &&
      translateSentences(guidance.nextsteps.map((step) => step.replace(STEP_NUMBER_PATTERN, ''))),
    notes:
      translateSentences(guidance.notes?.split(/(?<=\.)\s+/) ?? [])
        .join(' ')
        .trim() || undefined,
    nextTask,
    commandHints: guidance.commandHints?.flatMap((command) => parseHint(command) ?? []),
    askUser,
  };
}
