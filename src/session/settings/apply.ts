/** Applies named settings to a session in dsh. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Mode } from '../../dsh/session/config-state.js';
import type { DshSession } from '../../dsh/session/dsh-session.js';
import type { PromptSettings } from '../api.js';
import { OPTION_IDS, resolveChoice } from './choices.js';

const IDLE_POLL_INTERVAL_MS = 50;

/** The mode `plan` has no `preset`, because it keeps the session's. */
export const resolveMode = ({ config }: DshSession, name: string): Mode =>
  config.parseModeId(resolveChoice(config.current, 'mode', name));

/** Calls `beforeChange` for each setting that differs from dsh's current value. */
export async function applyModelAndEffort(
  { config, configClient }: DshSession,
  settings: PromptSettings,
  beforeChange?: (name: 'model' | 'effort') => void,
): Promise<void> {
  for (const name of ['model', 'effort'] as const) {
    if (settings[name] === undefined) continue;
    const value = resolveChoice(config.current, name, settings[name]);
    if (value === config.settings.options[OPTION_IDS[name]]) continue;
    beforeChange?.(name);
    await configClient.setOption(OPTION_IDS[name], value);
  }
}

/** Waits until dsh runs neither a turn nor a subagent in `dshSession`, since both use its current settings. */
export async function waitUntilIdle(dshSession: DshSession, signal: AbortSignal): Promise<void> {
  const isActive = (): boolean =>
    dshSession.isInTurn || dshSession.subagents.values().some(({ isInTurn }) => isInTurn);
  while (isActive() && !signal.aborted) await sleep(IDLE_POLL_INTERVAL_MS);
}
