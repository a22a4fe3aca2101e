/** Resolves the name of a mode, a model or an effort to the value that dsh takes. */
import { FULL_ACP_DSH_VERSION } from '../../dsh/versions.js';
import { createInvalidParamsError } from '../../transport/json-rpc.js';
import type { SessionConfig } from '../api.js';

/** In the order of application: the available efforts depend on the model. */
export const SETTINGS = ['mode', 'model', 'effort'] as const;
export type Setting = (typeof SETTINGS)[number];

export const OPTION_IDS = { model: 'model', effort: 'reasoning_effort' };

interface Choice {
  value: string;
  /** The accepted names. Index 0 is the shortest, and index 1 is unique among the choices. */
  names: string[];
}

const UNAVAILABLE_MESSAGES: Record<Setting, string> = {
  mode: 'this session has no modes: they need the tap. Run `hnx-tap doctor`.',
  model: `this dsh offers no choice of model over ACP. dsh ${FULL_ACP_DSH_VERSION} and later do: upgrade it.`,
  effort: `this session offers no choice of effort. That requires dsh ${FULL_ACP_DSH_VERSION} or later, and a reasoning model.`,
};

/** A model's value is the JSON of its provider and its id. */
function getNames(value: string, label: string): string[] {
  if (!value.startsWith('["')) return [value || label, value || label, label, value];
  const parts: string[] = JSON.parse(value);
  return [parts.at(-1) as string, parts.join('/'), label, value];
}

export function listOptionChoices({ configOptions }: SessionConfig, configId: string): Choice[] {
  return (configOptions?.find(({ id }) => id === configId)?.options ?? [])
    .flatMap((entry) => ('group' in entry ? entry.options : [entry]))
    .map(({ value, name }) => ({ value, names: getNames(value, name) }));
}

function listChoices(config: SessionConfig, setting: Setting): Choice[] {
  const choices =
    setting === 'mode'
      ? config.modes?.availableModes.map(({ id }) => ({ value: id, names: [id] }))
      : listOptionChoices(config, OPTION_IDS[setting]);
  if (!choices?.length) throw createInvalidParamsError(UNAVAILABLE_MESSAGES[setting]);
  return choices;
}

const hasName = ({ names }: Choice, name: string | undefined): boolean =>
  names.some((candidate) => candidate.toLowerCase() === name?.toLowerCase());

function getCurrentValue({ modes, configOptions }: SessionConfig, setting: Setting): string | undefined {
  if (setting === 'mode') return modes?.currentModeId;
  return configOptions?.find(({ id }) => id === OPTION_IDS[setting])?.currentValue;
}

/** Returns the shortest name that identifies the current model or effort, or undefined if the session has none. */
export function getChoiceName(config: SessionConfig, setting: 'model' | 'effort'): string | undefined {
  const choices = listOptionChoices(config, OPTION_IDS[setting]);
  const currentValue = getCurrentValue(config, setting);
  return choices
    .find(({ value }) => value === currentValue)
    ?.names.find((name) => choices.filter((choice) => hasName(choice, name)).length === 1);
}

/** Formats the choices as one line, and marks the one that `current` names. */
export function formatChoices(
  config: SessionConfig,
  setting: Setting,
  current = getCurrentValue(config, setting),
): string {
  return listChoices(config, setting)
    .map((choice) => choice.names[0] + (hasName(choice, current) ? ' (current)' : ''))
    .join(', ');
}

/** Throws unless exactly one choice has this `name`. */
export function resolveChoice(config: SessionConfig, setting: Setting, name: string): string {
  const matches = listChoices(config, setting).filter((choice) => hasName(choice, String(name)));
  if (!matches[0])
    throw createInvalidParamsError(
      `unknown ${setting} "${name}". Choose from: ${formatChoices(config, setting)}.`,
    );
  if (matches.length === 1) return matches[0].value;
  const uniqueNames = matches.map(({ names }) => names[1]).join(', ');
  throw createInvalidParamsError(`more than one ${setting} is named "${name}". Choose from: ${uniqueNames}.`);
}
