/** Runs git on the user's repository, with every program that its configuration can name disabled. */
import { findGit } from '../os/find-git.js';
import { decodePath } from '../snapshots/paths.js';
import { Git, type RunOptions } from '../snapshots/store/git.js';

const DISABLED_PROGRAMS = [
  ['core.hooksPath', '/dev/null'],
  ['core.fsmonitor', 'false'],
  ['submodule.recurse', 'false'],
  ['commit.gpgSign', 'false'],
];

export const COMMIT_IDENTITY = {
  GIT_AUTHOR_NAME: 'hnx-tap',
  GIT_AUTHOR_EMAIL: 'hnx-tap@localhost',
  GIT_COMMITTER_NAME: 'hnx-tap',
  GIT_COMMITTER_EMAIL: 'hnx-tap@localhost',
};

export function requireGit(checkout: string, env: NodeJS.ProcessEnv): string {
  const program = findGit(checkout, env);
  if (program) return program;
  throw new Error('a worktree needs git, and PATH has none outside the repository and the temp directory.');
}

/** Returns the settings that disable the filter or the hook that the configuration key `key` defines. */
function getDisablingSettings(key: string): string[][] {
  const section = key.slice(0, key.lastIndexOf('.'));
  if (section.startsWith('hook.')) return [[`${section}.enabled`, 'false']];
  if (!section.startsWith('filter.')) return [];
  return [
    ...['clean', 'smudge', 'process'].map((name) => [`${section}.${name}`, '']),
    [`${section}.required`, 'false'],
  ];
}

/** `gitDirectory` is always explicit, so git never discovers a repository through a worktree's `.git` file. */
export class UserRepository extends Git {
  #env: NodeJS.ProcessEnv = {};

  static async open(program: string, gitDirectory: string, env: NodeJS.ProcessEnv): Promise<UserRepository> {
    const repository = new UserRepository(program, gitDirectory);
    const { HOME, USERPROFILE, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } =
      env;
    repository.#env = {
      ...{ HOME, USERPROFILE, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM },
      ...COMMIT_IDENTITY,
      // A partial clone would run its transport's command to fetch a missing object.
      GIT_ALLOW_PROTOCOL: 'none',
      GIT_OPTIONAL_LOCKS: '0',
    };
    const keys = (await repository.readList(['config', '--list', '--name-only', '-z'])).map(decodePath);
    // A key that is not UTF-8 cannot be overridden through the environment.
    if (keys.some((key) => /^(filter|hook)\..*\uFFFD/s.test(key)))
      throw new Error(`cannot use ${gitDirectory}: the name of a filter or hook is not UTF-8.`);
    const settings = [...DISABLED_PROGRAMS, ...keys.flatMap(getDisablingSettings)];
    repository.#env.GIT_CONFIG_COUNT = `${settings.length}`;
    for (const [index, [key, value]] of settings.entries()) {
      repository.#env[`GIT_CONFIG_KEY_${index}`] = key;
      repository.#env[`GIT_CONFIG_VALUE_${index}`] = value;
    }
    return repository;
  }

  override run(args: string[], options: RunOptions = {}): Promise<string> {
    return super.run(args, { ...options, env: { ...this.#env, ...options.env } });
  }

  /** Resolves with `undefined` if `revision` does not exist. */
  async resolveCommit(revision: string): Promise<string | undefined> {
    const args = ['rev-parse', '--quiet', '--verify', `${revision}^{commit}`];
    return (await this.readLine(args, { allowedExitCode: 1 })) || undefined;
  }
}
