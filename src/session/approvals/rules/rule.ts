/** The syntax, description and matching of permission rules. */

import { homedir } from 'node:os';
import { relative, resolve, sep } from 'node:path';
import { escapeInvisible } from '../../../mapper/escape.js';
import { FILE_TOOLS } from '../../../mapper/file-changes.js';
import { SHELL_TOOLS } from '../../../mapper/tool-presentation.js';
import { isPathInside, resolveRealPath } from '../../../os/sandbox-paths.js';
import { createInvalidParamsError } from '../../../transport/json-rpc.js';
import { parseSimpleCommand } from './shell.js';

/** From the narrowest to the widest. */
export const SANDBOXES = ['no-escalation', 'workspace-write', 'danger-full-access'] as const;
type Sandbox = (typeof SANDBOXES)[number];
export const WIDEST_SANDBOX: Sandbox = 'danger-full-access';

/** Paths are resolved real paths, so that a symbolic link created later cannot redirect the rule. */
export interface Rule {
  tool: string;
  /** A command or a file path. If it is unset, the rule covers every call of the tool. */
  subject?: string;
  /** True if the rule also covers additional arguments after `subject`, or the files under `subject`. */
  isPrefix?: boolean;
  /** The widest sandbox that a call may request. */
  sandbox: Sandbox;
  /** The working directory of a command. */
  directory?: string;
}

const RULE_SYNTAX = /^([\w-]+)(?:\((.+)\))?( exactly)?(?: with (\S+))?(?: in (.+))?$/s;

/** Relative paths in `text` are resolved against `project`. */
export function parseRule(text: string, project: string): Rule {
  const createSyntaxError = (reason: string): Error =>
    createInvalidParamsError(`${JSON.stringify(text)} is not a rule: ${reason}.`);
  const resolveRulePath = (path: string): string =>
    resolveRealPath(resolve(project, path.replace(/^~(?=$|\/)/, homedir)));
  const [, name, pattern, exactly, sandboxName = WIDEST_SANDBOX, directory] =
    RULE_SYNTAX.exec(text.trim()) ?? [];
  if (!name) throw createSyntaxError('expected <tool> or <tool>(<pattern>), such as bash(npm test *)');
  const tool = [...SHELL_TOOLS, ...FILE_TOOLS].find((candidate) => candidate === name.toLowerCase()) ?? name;
  const sandbox = SANDBOXES.find((candidate) => candidate === sandboxName);
  if (!sandbox)
    throw createSyntaxError(`the sandbox must be one of ${SANDBOXES.join(', ')}, not "${sandboxName}"`);
  if (directory && !(pattern && SHELL_TOOLS.includes(tool)))
    throw createSyntaxError('"in <directory>" is valid only for a shell command');
  if (!pattern) return { tool, sandbox };

  const isFile = FILE_TOOLS.includes(tool);
  if (!isFile && !SHELL_TOOLS.includes(tool))
    throw createSyntaxError(
      `only ${[...SHELL_TOOLS, ...FILE_TOOLS].join(', ')} accept a pattern in parentheses`,
    );
  const subject = exactly ? pattern : pattern.replace(isFile ? /(?<=^|[\\/])\*\*?$/ : / \*$/, '');
  const isPrefix = subject !== pattern;
  if (!exactly && subject.includes('*')) {
    const example = isFile ? `${tool}(docs/*)` : 'bash(npm test *)';
    throw createSyntaxError(
      `the wildcard * must be the last word or path segment, as in ${example}. To match a literal *, append " exactly"`,
    );
  }
  if (isFile) return { tool, subject: resolveRulePath(subject), isPrefix, sandbox };
  if (isPrefix && (tool !== 'bash' || !parseSimpleCommand(subject)))
    throw createSyntaxError('the wildcard * can follow only a single bash command with literal arguments');
  return { tool, subject, isPrefix, sandbox, directory: resolveRulePath(directory ?? '.') };
}

/** The inverse of `parseRule`. */
export function formatRule({ tool, subject, isPrefix, sandbox, directory }: Rule, project: string): string {
  const root = resolveRealPath(project);
  const shortenPath = (path: string): string =>
    isPathInside(root, path) ? relative(root, path).replace(/^~|^$/, `.${sep}$&`) : path;
  const pattern = subject && (directory ? subject : shortenPath(subject));
  return [
    pattern ? `${tool}(${pattern}${isPrefix ? (directory ? ' *' : `${sep}*`) : ''})` : tool,
    !isPrefix && pattern?.includes('*') && 'exactly',
    sandbox !== WIDEST_SANDBOX && `with ${sandbox}`,
    directory && directory !== root && `in ${shortenPath(directory)}`,
  ]
    .filter(Boolean)
    .join(' ');
}

const SANDBOX_DESCRIPTIONS: Record<Sandbox, string> = {
  'no-escalation': "in the session's sandbox",
  'workspace-write': 'with write access to the workspace',
  'danger-full-access': 'outside the sandbox',
};

/** Describes everything that the rule covers in one human-readable line. */
export function describeRule({ tool, subject, isPrefix, sandbox, directory }: Rule): string {
  const access = SANDBOX_DESCRIPTIONS[sandbox];
  let description = `every call of ${tool}, ${access}`;
  if (directory) {
    const command = isPrefix ? `"${subject}" with any plain arguments` : `exactly "${subject}"`;
    description = `${command}, ${access}, in ${directory}, with no added variables`;
  } else if (subject) {
    const action = tool === 'write' ? 'write or deletion' : tool;
    description = `any ${action} of ${isPrefix ? 'the files under ' : ''}${subject}, ${access}`;
  }
  return escapeInvisible(description).replaceAll('\n', '␊').replaceAll('\t', '␉');
}

/** As `describeRule`, with one phrase for the exact file rules that differ only in their path. */
export function describeRules(rules: Rule[]): string {
  const groups = Map.groupBy(rules, (rule) =>
    rule.subject && !rule.isPrefix && !rule.directory ? `${rule.tool} ${rule.sandbox}` : rule,
  );
  const describeGroup = (group: Rule[]): string =>
    describeRule({ ...(group[0] as Rule), subject: group.map(({ subject }) => subject).join(', ') });
  return [...groups.values()].map(describeGroup).join('; ');
}

/** True if `rule` permits everything that `requiredRule` permits. */
export function coversRule(rule: Rule, requiredRule: Rule): boolean {
  if (
    rule.tool !== requiredRule.tool ||
    SANDBOXES.indexOf(rule.sandbox) < SANDBOXES.indexOf(requiredRule.sandbox)
  )
    return false;
  if (rule.subject === undefined) return true;
  if (requiredRule.subject === undefined || rule.directory !== requiredRule.directory) return false;
  if (!rule.isPrefix) return rule.subject === requiredRule.subject;
  if (!rule.directory) return isPathInside(rule.subject, requiredRule.subject);
  // Fast path: most rules are for a different program, which a substring test detects without parsing.
  if (!requiredRule.subject.includes(rule.subject.split(' ', 1).join())) return false;
  const [prefixWords, words] = [parseSimpleCommand(rule.subject), parseSimpleCommand(requiredRule.subject)];
  return prefixWords?.every((word, index) => word === words?.[index]) ?? false;
}
