import { hash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { replaceFile } from '../../../os/files.js';
import { acquireLock } from '../../../os/lock.js';
import { hnxHome, openPrivateDirectory } from '../../../os/run-dir.js';
import {
  findEnclosingTempDirectory,
  isPathInside,
  isWritableFromWorkspace,
} from '../../../os/sandbox-paths.js';
import { createInternalError, getErrorMessage } from '../../../transport/json-rpc.js';
import {
  findWorktreeTask,
  rebasePath,
  resolveCheckoutPath,
  type WorktreeTask,
} from '../../../worktrees/task-record.js';
import { type Rule, SANDBOXES } from './rule.js';

const FORMAT_VERSION = 1;
const LOCK_TIMEOUT_MS = 10_000;

/** A rule with its stored keys, which must not be renamed. */
interface StoredRule {
  tool: string;
  subject?: string;
  open?: boolean;
  sandbox: Rule['sandbox'];
  folder?: string;
}

const STORED_FIELD_TYPES: Record<string, string> = {
  tool: 'string',
  subject: 'string',
  open: 'boolean',
  sandbox: 'string',
  folder: 'string',
};

// Unknown keys are rejected, because ignoring a misspelled key would widen the rule.
const isStoredRule = (rule: StoredRule | null): boolean =>
  typeof rule?.tool === 'string' &&
  SANDBOXES.includes(rule.sandbox) &&
  Object.entries(rule).every(([name, value]) => typeof value === STORED_FIELD_TYPES[name]);

function encodeRule({ tool, subject, isPrefix, sandbox, directory }: Rule): StoredRule {
  return { tool, subject, open: isPrefix, sandbox, folder: directory };
}

function decodeRule({ tool, subject, open: isPrefix, sandbox, folder: directory }: StoredRule): Rule {
  return { tool, subject, isPrefix, sandbox, directory };
}

const isSameRule = (left: Rule, right: Rule): boolean =>
  JSON.stringify(encodeRule(left)) === JSON.stringify(encodeRule(right));

/** Moves the paths of `rule` that are under `fromRoot` to `toRoot`. */
function rebaseRule(rule: Rule, fromRoot: string, toRoot: string): Rule {
  if (rule.directory) return { ...rule, directory: rebasePath(rule.directory, fromRoot, toRoot) };
  return rule.subject ? { ...rule, subject: rebasePath(rule.subject, fromRoot, toRoot) } : rule;
}

/**
 * One project's rules. The file is read on each use, so a change takes effect immediately in every process. In a
 * task's worktree, they are the rules of the user's checkout, with their paths moved to the worktree.
 */
export class RuleStore {
  readonly path: string;
  readonly home: string;
  /** True if a sandboxed command could write the rules file. `read` and `update` then throw. */
  readonly isExposed: boolean;
  readonly #project: string;
  readonly #task: WorktreeTask | undefined;

  constructor(project: string, env: NodeJS.ProcessEnv) {
    this.#project = resolveCheckoutPath(project, env);
    this.#task = findWorktreeTask(project, env);
    this.home = hnxHome(env);
    this.path = join(this.home, 'rules', `${hash('sha256', this.#project).slice(0, 32)}.json`);
    this.isExposed =
      [project, this.#project].some((workspace) => isWritableFromWorkspace(workspace, this.home)) ||
      Boolean(findEnclosingTempDirectory(this.home, env));
  }

  read(): Rule[] {
    this.#assertNotExposed();
    const task = this.#task;
    if (!existsSync(this.path)) return [];
    try {
      openPrivateDirectory(dirname(this.path));
      const { version, rules } = JSON.parse(new TextDecoder().decode(readFileSync(this.path)));
      if (version > FORMAT_VERSION)
        throw new Error(
          `its format version is ${version}; the highest supported version is ${FORMAT_VERSION}`,
        );
      if (version === FORMAT_VERSION && Array.isArray(rules) && rules.every(isStoredRule))
        return rules
          .map(decodeRule)
          .map((rule) => (task ? rebaseRule(rule, task.checkout, task.directory) : rule));
      throw new Error('it does not contain a valid list of rules');
    } catch (error) {
      throw createInternalError(
        `cannot load the rules file ${this.path} (${getErrorMessage(error)}). Repair or delete it.`,
      );
    }
  }

  /** True if the session is a task, and `rule` is for the checkout or another task. No rule may approve such a call. */
  isOutsideTask({ subject, directory }: Rule): boolean {
    const [task, path] = [this.#task, directory ?? subject];
    return Boolean(task && path && isPathInside(task.checkout, path) && !isPathInside(task.directory, path));
  }

  add(...newRules: Rule[]): Promise<void> {
    return this.update((rules) => [
      ...rules,
      ...newRules.filter((rule) => !rules.some((existingRule) => isSameRule(existingRule, rule))),
    ]);
  }

  /** Replaces the rules with the result of `transform`, under a lock that excludes other processes. */
  async update(transform: (rules: Rule[]) => Rule[]): Promise<void> {
    this.#assertNotExposed();
    const lockPath = join(openPrivateDirectory(dirname(this.path)), 'lock');
    using _lock = await acquireLock(lockPath, { timeoutMs: LOCK_TIMEOUT_MS });
    const task = this.#task;
    const rules = transform(this.read()).map((rule) =>
      encodeRule(task ? rebaseRule(rule, task.directory, task.checkout) : rule),
    );
    replaceFile(
      this.path,
      `${JSON.stringify({ version: FORMAT_VERSION, project: this.#project, rules }, undefined, 2)}\n`,
    );
  }

  #assertNotExposed(): void {
    if (this.isExposed)
      throw createInternalError(
        `rules are disabled for this project, because HNX_HOME (${this.home}) is writable from its sandbox.`,
      );
  }
}
