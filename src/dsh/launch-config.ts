import { resolve } from 'node:path';
import { parseArgsStringToArgv } from 'string-argv';

/** How to start dsh. */
export interface LaunchOptions {
  /** The dsh program. Default: `HN_ACP_COMMAND_DEEPSEEK`, else `dsh` on PATH. */
  dsh?: string;
  /** Additional arguments for dsh. */
  args?: string[];
  /** The working directory of dsh. Default: the current directory. */
  cwd?: string;
  /** The complete environment of dsh, which also has hnx-tap's own variables. Default: `process.env`. */
  env?: NodeJS.ProcessEnv;
  /** Also mount the `claw_run` plugin. */
  claw?: boolean;
  /** The path of a trace file, which records message types and timings but no content. */
  trace?: string;
}

/** `LaunchOptions` with `cwd` and `env` resolved, so that the daemon interprets them as the client does. */
export type LaunchConfig = Omit<LaunchOptions, 'trace'> & Required<Pick<LaunchOptions, 'cwd' | 'env'>>;

export interface DshSettings {
  /** The part of dsh's command line that precedes the `--patch` arguments. */
  command: string[];
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  claw: boolean;
  tap: boolean;
  helloGraceMs: number;
}

const DEFAULT_HELLO_GRACE_MS = 2500;

export function readIntegerVariable(env: NodeJS.ProcessEnv, name: string, defaultValue: number): number {
  const value = env[name]?.trim();
  if (!value) return defaultValue;
  if (/^\d{1,9}$/.test(value)) return Number(value);
  throw new Error(`${name} must be a non-negative integer, not "${value}".`);
}

export function resolveSettings(options: LaunchOptions): DshSettings {
  const { dsh, args = [], cwd = process.cwd(), env = process.env, claw = false } = options;
  const customCommand = dsh ? [] : parseArgsStringToArgv(env.HN_ACP_COMMAND_DEEPSEEK ?? '');
  return {
    command: customCommand.length > 0 ? customCommand : [dsh || 'dsh', '--profile', 'acp'],
    args,
    cwd,
    env,
    claw,
    tap: env.HN_DISABLE_DSH_TAP?.trim() !== '1',
    helloGraceMs: readIntegerVariable(env, 'HN_TAP_HELLO_GRACE_MS', DEFAULT_HELLO_GRACE_MS),
  };
}

export function createLaunchConfig({
  dsh,
  args,
  claw,
  cwd = '.',
  env = process.env,
}: LaunchOptions): LaunchConfig {
  const resolvedEnv = { ...env };
  // hnx-tap opens files under these two paths, and the daemon has a different working directory.
  if (env.HNX_HOME) resolvedEnv.HNX_HOME = resolve(env.HNX_HOME);
  if (/^[^~\s]/.test(env.DSH_HOME ?? '')) resolvedEnv.DSH_HOME = resolve(cwd, env.DSH_HOME as string);
  return { dsh, args, claw, cwd: resolve(cwd), env: resolvedEnv };
}

/** Variables that differ between shells or terminal windows. docs/reference/daemon.md lists them. */
export const IGNORED_VARIABLES: ReadonlySet<string> = new Set([
  ...['PWD', 'OLDPWD', 'SHLVL', '_'],
  ...['TERM_SESSION_ID', 'ITERM_SESSION_ID', 'WT_SESSION', 'WINDOWID', 'TMUX_PANE', 'ZELLIJ_PANE_ID'],
  ...[
    'KITTY_WINDOW_ID',
    'WEZTERM_PANE',
    'ALACRITTY_WINDOW_ID',
    'GNOME_TERMINAL_SCREEN',
    'KONSOLE_DBUS_SESSION',
  ],
]);

/** Removes `IGNORED_VARIABLES`, so that the clients of a shared dsh do not get each other's terminal variables. */
export const toSharedLaunchConfig = (launchConfig: LaunchConfig): LaunchConfig => ({
  ...launchConfig,
  env: Object.fromEntries(
    Object.entries(launchConfig.env).filter(
      ([name, value]) => value !== undefined && !IGNORED_VARIABLES.has(name),
    ),
  ),
});

/**
 * Returns equal strings for configurations that start the same dsh. The daemon first replaces a `cwd` that no
 * session could observe.
 */
export function serializeLaunchConfig(launchConfig: LaunchConfig): string {
  const { command, args, claw, cwd, env } = resolveSettings(toSharedLaunchConfig(launchConfig));
  return JSON.stringify([command, args, claw, cwd, Object.entries(env).sort()]);
}
