import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { SessionControls, SkillSummary } from '../../transport/records.js';
import type { Command, ConfigOption, Modes, SessionConfig } from '../types.js';

const PLAN_MODE_ID = 'plan';
const PRESET_OPTION_ID = 'permission_preset';
const PLAN_OPTION_ID = 'plan_mode';
const PLAN_OPTION_VALUES = ['off', 'on'];

const MODE_DESCRIPTIONS: Record<string, string> = {
  'read-only': 'Asks before anything is written',
  'workspace-write': 'Writes in the project, and asks for anything more',
  'danger-full-access': 'No sandbox, and never asks',
  [PLAN_MODE_ID]: 'Read-only until you approve a plan. The permission preset then applies again',
};

export interface Mode {
  preset?: string;
  plan?: boolean;
}

export interface ConfigValues {
  mode?: Mode;
  /** The values of the config options of dsh's ACP server, by option id. */
  options: Record<string, string>;
}

function assertKnownValue(label: string, value: unknown, validValues: string[]): asserts value is string {
  if (!validValues.includes(value as string))
    throw createInvalidParamsError(
      `unknown ${label} ${JSON.stringify(value)}. This session has: ${validValues.join(', ')}.`,
    );
}

function createSelectOption(id: string, name: string, currentValue: string, values: string[]): ConfigOption {
  // dsh reports settings that match no preset as "custom", which is listed but cannot be selected.
  const options = [...new Set([...values, currentValue])].map((value) => ({
    value,
    name: value,
    description: MODE_DESCRIPTIONS[value],
  }));
  return { id, name, type: 'select', currentValue, options };
}

/**
 * A session's modes, config options and commands in ACP's format. The plugin reports the modes and commands, and dsh's
 * ACP server the other config options. Only `SessionConfigClient` changes this state.
 */
export class SessionConfigState {
  #controls: SessionControls = {};
  #acpOptions: ConfigOption[] = [];
  #skills: SkillSummary[] = [];

  get current(): SessionConfig {
    const configOptions = [...this.#acpOptions, ...this.#modeOptions];
    return {
      modes: this.hasModes ? this.#modes : undefined,
      configOptions: configOptions.length > 0 ? configOptions : undefined,
      commands: this.#controls.commands?.map(
        ({ hint, ...command }): Command => (hint ? { ...command, input: { hint } } : command),
      ),
    };
  }

  get settings(): ConfigValues {
    const { presets, plan } = this.#controls;
    const preset = this.hasModes ? presets?.current : undefined;
    return {
      mode: preset === undefined ? undefined : { preset, plan: plan === true },
      options: Object.fromEntries(this.#acpOptions.map(({ id, currentValue }) => [id, currentValue])),
    };
  }

  get skills(): readonly SkillSummary[] {
    return this.#skills;
  }

  get hasModes(): boolean {
    return this.#modeIds.length > 0;
  }

  get hasPlanMode(): boolean {
    return this.#controls.plan !== undefined;
  }

  get hasJobs(): boolean {
    return this.#controls.jobs === true;
  }

  get #modeIds(): string[] {
    const { presets } = this.#controls;
    return presets ? [...presets.names, ...(this.hasPlanMode ? [PLAN_MODE_ID] : [])] : [];
  }

  get #modes(): Modes {
    const currentModeId = this.#controls.plan ? PLAN_MODE_ID : String(this.#controls.presets?.current);
    const ids = new Set([...this.#modeIds, currentModeId]);
    return {
      currentModeId,
      availableModes: [...ids].map((id) => ({ id, name: id, description: MODE_DESCRIPTIONS[id] })),
    };
  }

  get #modeOptions(): ConfigOption[] {
    const { presets, plan } = this.#controls;
    if (!presets || !this.hasModes) return [];
    const presetOption = createSelectOption(PRESET_OPTION_ID, 'Permissions', presets.current, presets.names);
    const planOption = createSelectOption(
      PLAN_OPTION_ID,
      'Plan mode',
      plan ? 'on' : 'off',
      PLAN_OPTION_VALUES,
    );
    return [{ ...presetOption, category: 'mode' }, ...(this.hasPlanMode ? [planOption] : [])];
  }

  hasCommand(name: string): boolean {
    return (this.#controls.commands ?? []).some((command) => command.name === name);
  }

  parseModeId(modeId: unknown): Mode {
    // `SessionConfigClient.applyMode` rejects this mode.
    if (!this.hasModes) return { preset: modeId as string, plan: false };
    assertKnownValue('mode', modeId, this.#modeIds);
    return modeId === PLAN_MODE_ID ? { plan: true } : { preset: modeId, plan: false };
  }

  /** Returns undefined if `configId` is not one of the two mode options that hnx-tap adds. */
  parseModeOption(configId: unknown, value: unknown): Mode | undefined {
    if (!this.hasModes || (configId !== PRESET_OPTION_ID && configId !== PLAN_OPTION_ID)) return undefined;
    const validValues =
      configId === PLAN_OPTION_ID ? PLAN_OPTION_VALUES : (this.#controls.presets?.names ?? []);
    assertKnownValue(`${configId} value`, value, validValues);
    return configId === PLAN_OPTION_ID ? { plan: value === 'on' } : { preset: value };
  }

  setControls(controls: SessionControls): void {
    this.#controls = controls;
  }

  setSkills(skills: SkillSummary[]): void {
    this.#skills = skills;
  }

  setAcpOptions(options: ConfigOption[]): void {
    this.#acpOptions = options;
  }

  /** Returns true if the mode has changed. */
  setMode(mode: Mode): boolean {
    const { presets, plan: currentPlan } = this.#controls;
    if (!presets) return false;
    const preset = mode.preset ?? presets.current;
    const plan = mode.plan ?? currentPlan;
    if (preset === presets.current && plan === currentPlan) return false;
    this.#controls = { ...this.#controls, presets: { ...presets, current: preset }, plan };
    return true;
  }

  setOptionValues(values: ConfigValues['options']): void {
    this.#acpOptions = this.#acpOptions.map((option) => ({
      ...option,
      currentValue: values[option.id] ?? option.currentValue,
    }));
  }
}
