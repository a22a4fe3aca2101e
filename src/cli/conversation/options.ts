import type { LaunchOptions } from '../../dsh/launch-config.js';
import type { PromptSettings } from '../../session/api.js';

/** The flags of `run`, `chat` and `attach`. */
export interface TerminalOptions extends LaunchOptions {
  resume?: string;
  fork?: string;
  continue?: boolean;
  worktree?: boolean;
  name?: string;
  mode?: string;
  model?: string;
  effort?: string;
  /** Seconds. */
  timeout?: number;
  daemon?: boolean;
  detach?: boolean;
  json?: boolean;
  approveAll?: boolean;
  allow?: string[];
  file?: string[];
  schema?: string;
  systemPrompt?: string;
  mcpConfig?: string[];
  maxSteps?: number;
  /** Not a flag: `show` sets it, because it prints no `result` line. */
  omitsResult?: boolean;
}

/** Returns the settings that the flags specify, or `undefined` if they specify none. */
export function getSettingFlags({
  mode,
  model,
  effort,
  systemPrompt,
}: TerminalOptions): PromptSettings | undefined {
  const settings = { mode, model, effort, systemPrompt };
  return Object.values(settings).some((value) => value !== undefined) ? settings : undefined;
}
