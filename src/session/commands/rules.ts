import { toCodeBlock } from '../../mapper/acp-tool-calls.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import { describeRule, parseRule, type Rule } from '../approvals/rules/rule.js';
import { RuleStore } from '../approvals/rules/store.js';
import type { CommandCall } from './command.js';

/** `selection` is "all", or numbers that start at 1. */
function removeRules(rules: Rule[], selection: string): Rule[] {
  if (selection === 'all') return [];
  const numbers = new Set(selection.split(/[\s,]+/).map(Number));
  if (!numbers.values().every((number) => rules[number - 1]))
    throw createInvalidParamsError(
      `${JSON.stringify(selection)} names no rule. Give numbers that /rules lists, or "all".`,
    );
  return rules.filter((_, index) => !numbers.has(index + 1));
}

export async function runRulesCommand({ context: { cwd, env }, argument }: CommandCall): Promise<string> {
  const store = new RuleStore(cwd, env);
  const [, subcommand, operand = ''] = /^(\S*)\s*(.*)$/s.exec(argument) ?? [];
  if (subcommand === 'add') await store.add(parseRule(operand, cwd));
  else if (subcommand === 'remove') await store.update((rules) => removeRules(rules, operand));
  else if (subcommand)
    throw createInvalidParamsError('use /rules, /rules add <rule> or /rules remove <numbers or all>.');

  const lines = store.read().map((rule, index) => `${index + 1}. ${describeRule(rule)}`);
  if (lines.length === 0) return 'This project has no rules.';
  return `Always allowed in this project:\n\n${toCodeBlock(lines.join('\n'))}\n\n\`/rules remove 1\` removes the first.`;
}
