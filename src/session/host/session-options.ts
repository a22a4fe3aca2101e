/** Computes the modes and config options with which a session would open, without opening it. */
import { createSessionNotFoundError } from '../../dsh/failures.js';
import type { DshProcess } from '../../dsh/process/dsh-process.js';
import { type ConfigValues, SessionConfigState } from '../../dsh/session/config-state.js';
import { getDshHomeEnv } from '../../dsh/session/history.js';
import { readSettings } from '../../dsh/session/settings-store.js';
import { tryOrUndefined } from '../../os/try.js';
import { getDshHome, readSessionLog } from '../../session-log/index.js';
import { createMethodNotFoundError } from '../../transport/json-rpc.js';
import type { CatalogEntry, ModelSelection, SessionDefaults } from '../../transport/records.js';
import type { ConfigChoice, ConfigOption, OptionsRequest, PromptSettings, SessionConfig } from '../api.js';
import type { Client } from '../client/client.js';
import { OPTION_IDS, resolveChoice } from '../settings/choices.js';
import type { SessionRegistry } from './session-registry.js';
import { readStoredCwd } from './stored-sessions.js';
import { validateSessionCwd, validateWorkingDirectory } from './working-directory.js';

const toChoice = ({ id, name, description }: CatalogEntry): ConfigChoice => ({
  value: id,
  name,
  description,
});

/** Returns the options in the format of dsh's ACP server. */
function toConfigOptions({ selection, providers, reasoning }: SessionDefaults): ConfigOption[] {
  const groups = providers.flatMap(({ id: group, name, models }) => {
    const isUnlisted = group === selection.provider && !models.some(({ id }) => id === selection.model);
    const options = [...(isUnlisted ? [{ id: selection.model, name: selection.model }] : []), ...models].map(
      (model) => toChoice({ ...model, id: JSON.stringify([group, model.id]) }),
    );
    return options.length > 0 ? [{ group, name, options }] : [];
  });
  const modelOption = {
    id: OPTION_IDS.model,
    name: 'Model',
    category: 'model',
    type: 'select',
    currentValue: JSON.stringify([selection.provider, selection.model]),
    options: groups,
  };
  if (!reasoning) return [modelOption];
  const defaultChoices = reasoning.defaultEffort ? [] : [{ value: '', name: 'Provider default' }];
  const effortOption = {
    id: OPTION_IDS.effort,
    name: 'Reasoning effort',
    category: 'thought_level',
    type: 'select',
    currentValue: selection.reasoningEffort ?? '',
    options: [...defaultChoices, ...reasoning.efforts.map(toChoice)],
  };
  return [modelOption, effortOption];
}

/** The values in dsh's log, overridden by those that hnx-tap has stored, as in `reopenSession`. */
async function readStoredValues(dsh: DshProcess, sessionId: string, cwd: string): Promise<ConfigValues> {
  const sessionCwd = await readStoredCwd(dsh, sessionId);
  if (sessionCwd === undefined) throw createSessionNotFoundError(sessionId);
  validateSessionCwd(sessionId, sessionCwd, cwd);
  const address = { dshHome: getDshHome(await getDshHomeEnv(dsh)), sessionId };
  const events = (await readSessionLog(address, { chunks: false }))?.events ?? [];
  const findLastData = <Data>(type: string): Data | undefined =>
    events.findLast((event) => event.type === type)?.data as Data | undefined;
  const selection = findLastData<{ header?: { config?: ModelSelection } }>('request/header')?.header?.config;
  const loggedOptions = selection && {
    [OPTION_IDS.model]: JSON.stringify([selection.provider, selection.model]),
    ...(selection.reasoningEffort && { [OPTION_IDS.effort]: selection.reasoningEffort }),
  };
  const loggedMode = {
    preset: findLastData<{ preset?: string }>('permission/preset')?.preset,
    plan: findLastData<{ active?: boolean }>('plan/mode')?.active,
  };
  const stored = readSettings(sessionId, dsh.launchConfig.env);
  return {
    mode: stored?.mode && !stored.isModeLogged ? stored.mode : loggedMode,
    options: stored?.options ?? loggedOptions ?? {},
  };
}

/** A setting that dsh does not offer is ignored. */
async function buildConfigState(
  dsh: DshProcess,
  cwd: string,
  settings: PromptSettings,
): Promise<SessionConfigState> {
  const config = new SessionConfigState();
  const loadDefaults = async (model: ModelSelection | null): Promise<void> => {
    const defaults = await dsh.controlSocket.request('sessionDefaults', cwd, model);
    config.setAcpOptions(toConfigOptions(defaults));
    config.setControls(defaults.controls);
  };
  const resolveSetting = (name: 'mode' | 'model' | 'effort'): string | undefined => {
    const value = settings[name];
    return value === undefined ? value : tryOrUndefined(() => resolveChoice(config.current, name, value));
  };
  await loadDefaults(null);
  // A stored session's model may be missing from the catalog.
  const modelValue = settings.model?.startsWith('["') ? settings.model : resolveSetting('model');
  if (modelValue) {
    const [provider, model] = JSON.parse(modelValue);
    await loadDefaults({ provider, model });
  }
  const effort = resolveSetting('effort');
  if (effort !== undefined) config.setOptionValues({ [OPTION_IDS.effort]: effort });
  const modeId = resolveSetting('mode');
  if (modeId !== undefined) config.setMode(config.parseModeId(modeId));
  return config;
}

export async function getSessionOptions(
  registry: SessionRegistry,
  client: Client,
  { cwd, sessionId, settings = {} }: OptionsRequest,
): Promise<SessionConfig> {
  validateWorkingDirectory(cwd);
  const liveSession = sessionId === undefined ? undefined : registry.sessions.get(sessionId);
  if (liveSession) {
    validateSessionCwd(liveSession.id, liveSession.cwd, cwd);
    const { modes, configOptions } = liveSession.state;
    return { modes, configOptions };
  }
  using lease = await client.acquireLease();
  const { dsh } = lease;
  if (!dsh.controlSocket.isConnected || !dsh.features.resume)
    throw createMethodNotFoundError('session/options');
  if (sessionId === undefined) return (await buildConfigState(dsh, cwd, settings)).current;
  const { mode = {}, options } = await readStoredValues(dsh, sessionId, cwd);
  const storedSettings = { model: options[OPTION_IDS.model], effort: options[OPTION_IDS.effort] };
  const config = await buildConfigState(dsh, cwd, storedSettings);
  config.setMode(mode);
  return config.current;
}
