import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { Mode } from '../../dsh/session/config-state.js';
import type { DshSession } from '../../dsh/session/dsh-session.js';
import { parseSlashCommand } from '../../dsh/session/prompt.js';
import type { SessionEvent } from '../../mapper/events.js';
import { tryOrUndefined } from '../../os/try.js';
import { createInvalidParamsError, type JsonObject } from '../../transport/json-rpc.js';
import type { Prompt, PromptResult, PromptSettings, SettingsScope } from '../api.js';
import type { Client } from '../client/client.js';
import { applyModelAndEffort, resolveMode, waitUntilIdle } from './apply.js';
import { listOptionChoices, OPTION_IDS, resolveChoice, SETTINGS } from './choices.js';
import { SETTINGS_GROUPS, type SettingsGroup, SettingsRecord } from './settings-record.js';

const MODE_COMMANDS = ['plan', 'permission'];

interface SettingsDependencies {
  ensureDshSession(): Promise<DshSession>;
  /** True if `client` is the only subscriber, and nothing runs or is queued. */
  isExclusive(client: Client): boolean;
}

export interface PromptRequest {
  prompt: Prompt;
  sender: Client;
  signal: AbortSignal;
}

/** The additions to dsh's system prompt during a prompt, and after it. */
export interface SystemPrompts {
  prompt?: string;
  session?: string;
}

interface RunningPrompt {
  sender: Client;
  settings: PromptSettings;
  /** The groups that `settings` names. Another client's change to one of them is deferred. */
  pinnedGroups: Set<SettingsGroup>;
}

const omitNullish = (settings: PromptSettings = {}): PromptSettings =>
  Object.fromEntries(Object.entries(settings ?? {}).filter(([, value]) => value != null));

/**
 * Decides which mode, model, effort and system prompt each prompt of a session runs with. In order of precedence: the
 * prompt's own, those of the client that sent it, and the session's.
 */
export class SessionSettings {
  /** The session's addition to dsh's system prompt. */
  #systemPrompt: string | undefined;
  readonly #clientSettings = new WeakMap<Client, PromptSettings>();
  readonly #mutex = pLimit(1);
  #record: SettingsRecord | undefined;
  #running: RunningPrompt | undefined;

  constructor(private readonly dependencies: SettingsDependencies) {}

  /** Call this when a dsh has opened the session. */
  attach(dshSession: DshSession): void {
    this.#record = new SettingsRecord(dshSession);
    this.#running = undefined;
  }

  handleConfigChange(): void {
    this.#record?.handleConfigChange();
  }

  handleEvent(event: SessionEvent): void {
    if (event.type === 'turn_start') this.#record?.handleTurnBoundary('start');
    if (event.type === 'turn_end' && event.reason === 'end_turn') this.#record?.handleTurnBoundary('end');
  }

  /** The settings with which the next prompt of `client` runs, unless it has its own. */
  getSettings(client: Client): PromptSettings {
    const { mode, options = {} } = this.#record?.values ?? {};
    return omitNullish({
      mode: mode?.plan ? 'plan' : mode?.preset,
      model: options[OPTION_IDS.model],
      effort: options[OPTION_IDS.effort],
      systemPrompt: this.#systemPrompt,
      ...this.#clientSettings.get(client),
    });
  }

  configure(client: Client, requested: PromptSettings): Promise<SettingsScope> {
    const settings = omitNullish(requested);
    return this.#withRecord(async (record) => {
      const { config } = record.dshSession;
      const { mode, model, effort, systemPrompt } = settings;
      // A model's efforts are known only while it is selected.
      for (const name of model === undefined ? SETTINGS : (['mode', 'model'] as const))
        if (settings[name] !== undefined) resolveChoice(config.current, name, settings[name]);
      // The daemon's clients remain subscribed to an idle session that it has unloaded from dsh.
      const { id, isResumed } = record.dshSession;
      const isInDaemon = isResumed && (await client.isInDaemon?.(id).catch(() => true));
      if (isInDaemon || !this.dependencies.isExclusive(client)) {
        this.#clientSettings.set(client, { ...this.#clientSettings.get(client), ...settings });
        return 'client';
      }
      this.#clearClientSettings(client, ...(Object.keys(settings) as (keyof PromptSettings)[]));
      await applyModelAndEffort(record.dshSession, { model, effort });
      if (mode !== undefined) await this.#changeMode(record, client, resolveMode(record.dshSession, mode));
      if (systemPrompt !== undefined) this.#systemPrompt = String(systemPrompt);
      return 'session';
    });
  }

  setMode(client: Client, modeId: string): Promise<void> {
    return this.#withRecord((record) =>
      this.#changeMode(record, client, record.dshSession.config.parseModeId(modeId)),
    );
  }

  setOption(client: Client, configId: string, value: unknown, extra?: JsonObject): Promise<void> {
    return this.#withRecord(async (record) => {
      const { config, configClient } = record.dshSession;
      const mode = config.parseModeOption(configId, value);
      if (mode) return this.#changeMode(record, client, mode);
      const isModel = configId === OPTION_IDS.model;
      const clientSettings = this.#clientSettings.get(client);
      if (configId === OPTION_IDS.effort && clientSettings?.model !== undefined) {
        // The effort depends on the model, which is a setting of this client only.
        clientSettings.effort = resolveChoice(config.current, 'effort', String(value));
        return;
      }
      if (this.#isPinnedByOther('options', client)) {
        if (!listOptionChoices(config.current, configId).some((choice) => choice.value === value))
          throw createInvalidParamsError(
            `unknown value ${JSON.stringify(value)} for the option ${configId}.`,
          );
        const options = { ...record.values.options, [configId]: value as string };
        // As in dsh, another model starts with its default effort.
        if (isModel && value !== record.values.options[configId]) delete options[OPTION_IDS.effort];
        this.#deferChange(record, 'options', { options });
      } else {
        await record.restore('options');
        await configClient.setOption(configId, value, extra);
        this.#unpinGroup('options');
      }
      if (isModel) this.#clearClientSettings(client, 'model');
      if (isModel || configId === OPTION_IDS.effort) this.#clearClientSettings(client, 'effort');
    });
  }

  /** A steering message inherits the settings of its sender's running prompt, even if it is queued instead. */
  inheritSettings(prompt: Prompt, sender: Client): Prompt {
    const inherited = this.#running?.sender === sender ? this.#running.settings : undefined;
    return inherited ? { ...prompt, settings: { ...inherited, ...omitNullish(prompt.settings) } } : prompt;
  }

  /** True if the running turn has the settings with which `prompt` would run as a separate turn. */
  canSteer(prompt: Prompt, sender: Client): boolean {
    const record = this.#record;
    if (!record) return false;
    const { current, settings: active } = record.dshSession.config;
    const settings = this.#mergeSettings(prompt, sender);
    const running = this.#running;
    if (running?.sender === sender && isDeepStrictEqual(settings, running.settings)) return true;
    const { mode, systemPrompt = this.#systemPrompt } = settings;
    const hasOption = (name: 'model' | 'effort'): boolean =>
      active.options[OPTION_IDS[name]] ===
      (settings[name] === undefined
        ? record.values.options[OPTION_IDS[name]]
        : resolveChoice(current, name, settings[name]));
    // A name that does not resolve is reported when the prompt runs from the queue.
    const isEquivalent = tryOrUndefined(
      () =>
        isDeepStrictEqual(
          active.mode,
          mode === undefined
            ? record.values.mode
            : { ...record.values.mode, ...resolveMode(record.dshSession, mode) },
        ) &&
        hasOption('model') &&
        hasOption('effort'),
    );
    return isEquivalent === true && systemPrompt === (running?.settings.systemPrompt ?? this.#systemPrompt);
  }

  /** Calls `run` with the settings of `prompt` in effect, and then restores the session's. */
  async runWithSettings(
    { prompt, sender, signal }: PromptRequest,
    run: (systemPrompts: SystemPrompts) => Promise<PromptResult>,
  ): Promise<PromptResult> {
    const record = this.#record as SettingsRecord;
    const { dshSession } = record;
    const isModeCommand = MODE_COMMANDS.includes(parseSlashCommand(prompt)?.name ?? '');
    if (isModeCommand) this.#clearClientSettings(sender, 'mode');
    const settings = this.#mergeSettings(prompt, sender);
    const running: RunningPrompt = { sender, settings, pinnedGroups: new Set() };
    if (Object.keys(settings).length > 0 && !this.canSteer(prompt, sender)) {
      await waitUntilIdle(dshSession, signal);
      if (signal.aborted) return { stopReason: 'cancelled' };
    }
    try {
      await this.#mutex(() => this.#beginPrompt(record, running, isModeCommand));
      const result = await run({
        prompt: settings.systemPrompt === undefined ? this.#systemPrompt : String(settings.systemPrompt),
        session: this.#systemPrompt,
      });
      if (SETTINGS_GROUPS.some((group) => record.isSuspended(group))) await waitUntilIdle(dshSession, signal);
      return result;
    } finally {
      await this.#mutex(() => this.#endPrompt(record));
    }
  }

  async #beginPrompt(record: SettingsRecord, running: RunningPrompt, isModeCommand: boolean): Promise<void> {
    const { dshSession } = record;
    const { mode: modeName, model, effort } = running.settings;
    this.#running = running;
    for (const group of SETTINGS_GROUPS) await record.restore(group);
    if (model !== undefined || effort !== undefined) {
      running.pinnedGroups.add('options');
      await applyModelAndEffort(dshSession, { model, effort }, (name) => {
        if (name === 'model' && !dshSession.tap.isConnected)
          throw createInvalidParamsError('a model for a single prompt needs the tap. Run `hnx-tap doctor`.');
        record.suspend('options');
      });
    }
    if (modeName === undefined) return;
    const mode = { ...record.values.mode, ...resolveMode(dshSession, modeName) };
    running.pinnedGroups.add('mode');
    // The record still tracks dsh's mode in this case, so an approved plan ends plan mode for the session.
    if (isDeepStrictEqual(mode, record.values.mode)) return;
    if (isModeCommand)
      throw createInvalidParamsError(
        `this command changes the session's mode, so it cannot run in the mode ${modeName}. Send it without a mode.`,
      );
    // dsh's preset "custom" cannot be selected, so it could not be restored.
    dshSession.config.parseModeId(record.values.mode?.preset);
    record.suspend('mode');
    await dshSession.configClient.applyMode(mode);
  }

  async #endPrompt(record: SettingsRecord): Promise<void> {
    if (record !== this.#record) return;
    this.#running = undefined;
    // After a failure the group stays suspended, and the next prompt retries the restore or is rejected.
    for (const group of SETTINGS_GROUPS) await record.restore(group).catch(() => {});
    const { dsh, configClient } = record.dshSession;
    if (dsh.acpConnection.failure) configClient.publishValues(record.values);
  }

  async #changeMode(record: SettingsRecord, client: Client, change: Mode): Promise<void> {
    const mode = { ...record.values.mode, ...change };
    if (this.#isPinnedByOther('mode', client)) this.#deferChange(record, 'mode', { mode });
    else {
      await record.dshSession.configClient.applyMode(record.isSuspended('mode') ? mode : change);
      this.#unpinGroup('mode');
      if (record.isSuspended('mode')) record.update({ mode });
      await record.restore('mode');
    }
    this.#clearClientSettings(client, 'mode');
  }

  #deferChange(
    record: SettingsRecord,
    group: SettingsGroup,
    changes: Partial<SettingsRecord['values']>,
  ): void {
    record.suspend(group);
    record.update(changes);
    const { config, emit } = record.dshSession;
    if (isDeepStrictEqual(config.settings[group], record.values[group])) return;
    const subject = group === 'mode' ? 'mode' : 'model and effort';
    const text = `The running prompt has its own ${subject}. The change applies when that prompt ends or is cancelled.`;
    emit({ type: 'notice', text });
  }

  /** The sender of the running prompt has changed `group`, which replaces the prompt's setting. */
  #unpinGroup(group: SettingsGroup): void {
    this.#running?.pinnedGroups.delete(group);
    for (const name of group === 'mode' ? (['mode'] as const) : (['model', 'effort'] as const))
      delete this.#running?.settings[name];
  }

  #isPinnedByOther(group: SettingsGroup, client: Client): boolean {
    return (
      this.#running !== undefined && this.#running.sender !== client && this.#running.pinnedGroups.has(group)
    );
  }

  #mergeSettings(prompt: Prompt, sender: Client): PromptSettings {
    return { ...this.#clientSettings.get(sender), ...omitNullish(prompt.settings) };
  }

  #clearClientSettings(client: Client, ...names: (keyof PromptSettings)[]): void {
    for (const name of names) delete this.#clientSettings.get(client)?.[name];
  }

  #withRecord<T>(action: (record: SettingsRecord) => Promise<T>): Promise<T> {
    return this.#mutex(async () => {
      await this.dependencies.ensureDshSession();
      return action(this.#record as SettingsRecord);
    });
  }
}
