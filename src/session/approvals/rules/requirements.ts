/** Computes the rules that a tool call requires. */

import { lstatSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import type { ToolCall } from '../../../mapper/events.js';
import { FILE_TOOLS, hasVerifiedDiffs, PATCH_TOOL } from '../../../mapper/file-changes.js';
import { getStringArgument, SHELL_TOOLS } from '../../../mapper/tool-presentation.js';
import { isPathInside, isWritableFromWorkspace, resolveRealPath } from '../../../os/sandbox-paths.js';
import { tryOrUndefined } from '../../../os/try.js';
import { coversRule, type Rule, SANDBOXES, WIDEST_SANDBOX } from './rule.js';

export interface Requirements {
  /** One entry for each command or path. A rule must cover one of the entry's alternatives. */
  alternatives: Rule[][];
  /** The narrowest rules that cover the call. Empty if only a rule for every call of the tool would. */
  suggestedRules: Rule[];
}

type Sandbox = Rule['sandbox'];

// Any other argument, such as an environment, could change what the command does.
const SHELL_ARGUMENTS =
  /^(command|description|timeoutMs|workdir|run_in_background|sandbox_permissions|justification)$/;
// The meaning of `link/..` and of `~` depends on the dsh version.
const PARENT_TRAVERSAL_PATTERN = /[^\\/.]\.*[\\/](\.?[\\/])*\.\.([\\/]|$)/;
const HOME_PREFIX = /^~(?=$|[\\/])/;
const MAX_PATH_LENGTH = 4096;

function getShellRule(
  { name: tool, input, cwd }: ToolCall,
  sandbox: Sandbox,
  project: string,
): Rule | undefined {
  const subject = getStringArgument(input, 'command');
  const workdir = getStringArgument(input, 'workdir') ?? '';
  const hasOnlyKnownArguments = Object.keys(input as object).every((name) => SHELL_ARGUMENTS.test(name));
  if (
    !subject ||
    !hasOnlyKnownArguments ||
    PARENT_TRAVERSAL_PATTERN.test(workdir) ||
    HOME_PREFIX.test(workdir)
  )
    return undefined;
  return { tool, subject, isPrefix: false, sandbox, directory: resolveRealPath(cwd ?? project) };
}

/** Each path that a file tool changes, with the tools whose rules cover that change, the narrowest first. */
function getToolsByPath(call: ToolCall, project: string): Map<string, string[]> | undefined {
  const { name, input, cwd = project, diffs = [] } = call;
  if (hasVerifiedDiffs(call)) {
    const entries = [...Map.groupBy(diffs, ({ path }) => path)].map(
      ([path, fileDiffs]): [string, string[]] => {
        if (name !== PATCH_TOOL) return [path, [name]];
        const isUpdate = fileDiffs.every(({ operation }) => operation === 'update');
        return [path, isUpdate ? ['edit', 'write', name] : ['write', name]];
      },
    );
    return new Map(entries);
  }
  const path = name === PATCH_TOOL ? undefined : getStringArgument(input, 'file_path');
  if (!path || PARENT_TRAVERSAL_PATTERN.test(path) || HOME_PREFIX.test(path)) return undefined;
  return new Map([[resolve(cwd, path), [name]]]);
}

function getFileAlternatives(
  call: ToolCall,
  sandbox: Sandbox,
  project: string,
  hnxHome: string,
): Rule[][] | undefined {
  const alternatives: Rule[][] = [];
  for (const [path, tools] of getToolsByPath(call, project) ?? []) {
    const subject = resolveRealPath(path);
    // A real path ends in a link only if the link's target does not exist.
    const isResolved = tryOrUndefined(() => !lstatSync(subject, { throwIfNoEntry: false })?.isSymbolicLink());
    // Write access to `hnxHome` is enough to create any rule.
    if (!isResolved || isWritableFromWorkspace(subject, hnxHome)) return undefined;
    alternatives.push(tools.map((tool) => ({ tool, subject, isPrefix: false, sandbox })));
  }
  return alternatives.length > 0 ? alternatives : undefined;
}

function listStrings(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(listStrings) : [];
}

/** True if a location, a diff path or any string argument of `call` is a path in `hnxHome`. */
function referencesPathIn(hnxHome: string, call: ToolCall, project: string): boolean {
  const { input, cwd = project, locations = [], diffs = [] } = call;
  const realHome = resolveRealPath(hnxHome);
  return [...listStrings(input), ...[...locations, ...diffs].map(({ path }) => path)]
    .filter((text) => text.length <= MAX_PATH_LENGTH)
    .some((text) =>
      isPathInside(realHome, resolveRealPath(resolve(cwd, text.replace(HOME_PREFIX, homedir)))),
    );
}

/** Returns `undefined` if no rule may approve `call`: its effect is unknown, or it could write in `hnxHome`. */
export function getRequirements(call: ToolCall, project: string, hnxHome: string): Requirements | undefined {
  const { name: tool, input } = call;
  if (typeof input !== 'object' || input === null) return undefined;
  const requestedSandbox = 'sandbox_permissions' in input ? input.sandbox_permissions : 'no-escalation';
  const sandbox = SANDBOXES.find((knownSandbox) => knownSandbox === requestedSandbox);
  if (!sandbox) return undefined;
  if (SHELL_TOOLS.includes(tool)) {
    const rule = getShellRule(call, sandbox, project);
    return rule && { alternatives: [[rule]], suggestedRules: [rule] };
  }
  if (FILE_TOOLS.includes(tool)) {
    const alternatives = getFileAlternatives(call, sandbox, project, hnxHome);
    return (
      alternatives && { alternatives, suggestedRules: alternatives.flatMap((rules) => rules.slice(0, 1)) }
    );
  }
  // Nothing limits what an unknown tool writes outside the sandbox.
  if (sandbox === WIDEST_SANDBOX || referencesPathIn(hnxHome, call, project)) return undefined;
  // The only rule for such a tool covers all of its calls, and an argument can be a program, as in `run_code`.
  return { alternatives: [[{ tool, sandbox }]], suggestedRules: [] };
}

/** The elements of `rules` that together meet every requirement, or undefined if one is not met. */
export function findCoveringRules(rules: Rule[], { alternatives }: Requirements): Rule[] | undefined {
  const matches = alternatives.map((entry) =>
    rules.find((rule) => entry.some((alternative) => coversRule(rule, alternative))),
  );
  return matches.every((rule) => rule !== undefined) ? [...new Set(matches)] : undefined;
}
