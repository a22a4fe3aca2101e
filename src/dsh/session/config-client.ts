import { createMethodNotFoundError, type JsonObject } from '../../transport/json-rpc.js';
import type { ConfigValues, Mode, SessionConfigState } from './config-state.js';
import type { SessionContext } from './session-context.js';
import { readSettings } from './settings-store.js';

// Skill discovery blocks dsh for milliseconds, which could delay a response or the first token.
const SKILLS_REFRESH_DELAY_MS = 100;

/** Reads and changes a session's modes, config options, commands and skills in dsh, and keeps `config` current. */
export class SessionConfigClient {
  #onChange: (() => void) | undefined;
  #skillsTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: SessionContext,
    private readonly config: SessionConfigState,
  ) {}

  /** Calls `onChange` now and after each change. Mode events from before this call are part of the initial state. */
  setChangeListener(onChange: () => void): void {
    this.#onChange = onChange;
    onChange();
  }

  /** Requests the session's commands and modes from the plugin. Without the tap, the session has none. */
  async refresh(): Promise<void> {
    const { tap, id } = this.context;
    const { controls, booted = true } = (await tap.request('describe', id).catch(() => undefined)) ?? {};
    // A plugin that is still loading may add commands. If the tap ends first, they could not run anyway.
    if (!booted)
      tap.request('booted').then(
        () => this.refresh(),
        () => {},
      );
    if (controls) this.config.setControls(controls);
    this.scheduleSkillsRefresh();
    this.#onChange?.();
  }

  scheduleSkillsRefresh(): void {
    this.#skillsTimer ??= setTimeout(() => this.refreshSkills(), SKILLS_REFRESH_DELAY_MS).unref();
  }

  /** Keeps the previous skills if the request fails. */
  async refreshSkills(): Promise<void> {
    const { tap, id } = this.context;
    clearTimeout(this.#skillsTimer);
    this.#skillsTimer = undefined;
    const skills = await tap.request('skills', id).catch(() => undefined);
    if (!skills) return;
    this.config.setSkills(skills);
    this.#onChange?.();
  }

  async applyMode({ preset, plan }: Mode): Promise<void> {
    const { config } = this;
    if (!config.hasModes) {
      if (plan) throw new Error('plan mode cannot be kept read-only without the tap');
      throw createMethodNotFoundError('session/set_mode');
    }
    // dsh may have a pending change of plan mode that is not logged yet, so `plan` is sent even if it seems unchanged.
    const change = {
      ...(preset !== undefined && preset !== config.settings.mode?.preset && { preset }),
      ...(plan !== undefined && (plan || config.hasPlanMode) && { plan }),
    };
    await this.context.tap.request('setMode', this.context.id, change);
    // During a turn, dsh logs a change of plan mode only at the next step.
    if (this.#onChange) this.handleModeChange(change);
    else config.setMode(change);
  }

  /** Sets one of the config options of dsh's ACP server. */
  async setOption(configId: string, value: unknown, extra?: JsonObject): Promise<void> {
    const { dsh, id: sessionId } = this.context;
    const params = { ...extra, sessionId, configId, value };
    this.handleAcpOptions((await dsh.request<JsonObject>('session/set_config_option', params)).configOptions);
  }

  /** Sets each of `options` that differs. If dsh no longer offers a value, the option keeps its current value. */
  async restoreOptions(options: ConfigValues['options']): Promise<void> {
    for (const [configId, value] of Object.entries(options)) {
      const currentValue = this.config.settings.options[configId];
      if (currentValue === undefined || currentValue === value) continue;
      await this.setOption(configId, value)
        .catch(() => (configId === 'model' ? this.#selectUnlistedModel(value) : undefined))
        .catch(() => {});
    }
  }

  /** `value` is the JSON array of a provider and a model id. */
  async #selectUnlistedModel(value: string): Promise<void> {
    const { tap, id } = this.context;
    await tap.request('setCatalogEntry', id, JSON.parse(value));
    await this.setOption('model', value).finally(() => tap.request('setCatalogEntry', id, null));
  }

  /** Applies the stored settings of a session that has just been resumed. */
  async restoreStoredSettings(): Promise<void> {
    const storedSettings = readSettings(this.context.id, this.context.dsh.launchConfig.env);
    if (!storedSettings) return;
    const { options, mode, isModeLogged } = storedSettings;
    await this.restoreOptions(options);
    // `SettingsRecord` detects a failure, and rejects prompts until the mode is safe.
    if (mode && !isModeLogged) await this.applyMode(mode).catch(() => {});
  }

  /** Publishes the values with which the session will resume, after its dsh has exited. */
  publishValues({ mode = {}, options }: ConfigValues): void {
    this.config.setOptionValues(options);
    this.handleModeChange(mode);
    this.#onChange?.();
  }

  handleModeChange(mode: Mode): void {
    if (!this.#onChange || !this.config.setMode(mode)) return;
    this.context.emit({ ...mode, type: 'mode' });
    this.#onChange();
  }

  /** Records the `configOptions` field of a response or an update from dsh's ACP server. */
  handleAcpOptions(configOptions: unknown): void {
    if (!Array.isArray(configOptions)) return;
    this.config.setAcpOptions(configOptions);
    this.#onChange?.();
  }
}
