import { isDeepStrictEqual } from 'node:util';
import type { ConfigValues } from '../../dsh/session/config-state.js';
import type { DshSession } from '../../dsh/session/dsh-session.js';
import { assertPlanModeGuarded } from '../../dsh/session/plan-mode-guard.js';
import { readSettings, writeSettings } from '../../dsh/session/settings-store.js';
import { tryOrUndefined } from '../../os/try.js';
import { createInvalidParamsError, getErrorMessage } from '../../transport/json-rpc.js';

/** The unit that a prompt overrides. Plan mode depends on the preset, and the effort on the model. */
export type SettingsGroup = keyof ConfigValues;
export const SETTINGS_GROUPS: SettingsGroup[] = ['mode', 'options'];

/** The session-level settings while one dsh process has the session open. They track dsh's, and each change is stored. */
export class SettingsRecord {
  #values: ConfigValues;
  /** The groups for which dsh may have other values than the session's. Changes in dsh are not recorded for them. */
  readonly #suspendedGroups = new Set<SettingsGroup>();
  #logState: 'logged' | 'unlogged' | 'logging' = 'logged';

  /** `reopenSession` has already tried to apply the stored settings to `dshSession`. */
  constructor(readonly dshSession: DshSession) {
    this.#values = dshSession.config.settings;
    const stored = tryOrUndefined(() => readSettings(dshSession.id, dshSession.dsh.launchConfig.env));
    if (!stored?.mode || stored.isModeLogged) return;
    this.#logState = 'unlogged';
    if (isDeepStrictEqual(stored.mode, this.#values.mode)) return;
    this.#values = { ...this.#values, mode: stored.mode };
    this.#suspendedGroups.add('mode');
  }

  get values(): ConfigValues {
    return this.#values;
  }

  isSuspended(group: SettingsGroup): boolean {
    return this.#suspendedGroups.has(group);
  }

  /** Call this before dsh gets other values for `group`, so that the session's survive a crash. */
  suspend(group: SettingsGroup): void {
    this.#suspendedGroups.add(group);
    this.update({ [group]: this.#values[group] });
  }

  update(changes: Partial<ConfigValues>): void {
    this.#values = { ...this.#values, ...changes };
    if ('mode' in changes) this.#logState = 'unlogged';
    this.#save();
  }

  handleConfigChange(): void {
    const current = this.dshSession.config.settings;
    for (const group of SETTINGS_GROUPS)
      if (!this.isSuspended(group) && !isDeepStrictEqual(current[group], this.#values[group]))
        this.update({ [group]: current[group] });
  }

  /** dsh's log has the mode after a complete turn in which the mode did not change. */
  handleTurnBoundary(boundary: 'start' | 'end'): void {
    if (this.#logState === 'logged' || this.isSuspended('mode')) return;
    if (boundary === 'start') this.#logState = 'logging';
    else if (this.#logState === 'logging') {
      this.#logState = 'logged';
      this.#save();
    }
  }

  /** Applies the session's values for `group` in dsh. Rejects if dsh may stay in a less restrictive mode. */
  async restore(group: SettingsGroup): Promise<void> {
    if (!this.isSuspended(group)) return;
    const { configClient, config, id } = this.dshSession;
    const { mode, options } = this.#values;
    if (group === 'options') await configClient.restoreOptions(options);
    else if (mode)
      await configClient.applyMode(mode).catch(async (error) => {
        const isUnrestricted = mode.preset === 'danger-full-access' && !mode.plan;
        if (isUnrestricted || (config.settings.mode?.preset === 'read-only' && !mode.plan)) return;
        await assertPlanModeGuarded(this.dshSession);
        throw createInvalidParamsError(
          `session ${id} cannot return to the mode ${mode.plan ? 'plan' : mode.preset} (${getErrorMessage(error)}), so the prompt was not sent.\nSet a mode, run \`hnx-tap doctor\`, or start a new session.`,
        );
      });
    // A terminating dsh process has not applied the values, and its own must not replace them.
    if (this.dshSession.dsh.isTerminating) return;
    this.#suspendedGroups.delete(group);
    this.handleConfigChange();
  }

  #save(): void {
    const { id, dsh, warn } = this.dshSession;
    try {
      writeSettings(id, dsh.launchConfig.env, { ...this.#values, isModeLogged: this.#logState === 'logged' });
    } catch (error) {
      warn(`this session's mode and model may be lost when hnx-tap exits: ${getErrorMessage(error)}`);
    }
  }
}
