/** Queries, stores and removes dsh's API keys. Error messages in this file must never contain a key. */
import { createInternalError, createInvalidParamsError, getErrorMessage } from '../../transport/json-rpc.js';
import type { ProviderKey } from '../../transport/records.js';
import type { AuthStatus } from '../types.js';
import type { DshProcess } from './dsh-process.js';

const MAX_KEY_LENGTH = 8192;

const KEY_SOURCE_DESCRIPTIONS: Record<string, string> = {
  file: "dsh's credential store",
  env: 'the environment',
  'project-env': "the project's .env",
  'user-env': "the .env in dsh's home",
};

/**
 * Removes the surrounding whitespace and quotes that typing, pasting or `echo` can add. Throws if the rest is invalid.
 */
export function normalizeApiKey(text: string): string {
  const key = typeof text === 'string' ? text.trim().replace(/^(["'])(.*)\1$/s, '$2') : '';
  const violation = (
    [
      [!key, 'it is empty'],
      [key.length > MAX_KEY_LENGTH, `it exceeds ${MAX_KEY_LENGTH} characters`],
      [/[\r\n]/.test(key), 'it has more than one line'],
      [/^(export |set )?[A-Z][A-Z\d]*_[A-Z\d_]*\s*[=:]\s*[^=]/.test(key), "it starts with a variable's name"],
      [/[^!-~]|["']/.test(key), 'it contains a space, a quote or a character that is not printable ASCII'],
    ] as const
  ).find(([isViolated]) => isViolated);
  if (violation) throw createInvalidParamsError(`invalid API key: ${violation[1]}. Enter only the key.`);
  return key;
}

function toAuthStatus(keys: ProviderKey[]): AuthStatus {
  const defaultKey = keys.find(({ isDefault }) => isDefault);
  let state: AuthStatus['state'] = defaultKey ? 'not_required' : 'unknown';
  if (defaultKey?.name) state = defaultKey.source ? 'authenticated' : 'unauthenticated';
  return {
    state,
    keys: keys.flatMap(({ provider, isDefault, name, source }) =>
      name
        ? {
            provider,
            isDefault,
            name,
            isStored: source === 'file',
            place: source ? (KEY_SOURCE_DESCRIPTIONS[source] ?? source) : undefined,
          }
        : [],
    ),
  };
}

/** `state` is `unknown` if the plugin cannot be queried, for example without the tap. */
export async function getAuthStatus({ controlSocket }: DshProcess): Promise<AuthStatus> {
  return toAuthStatus(
    controlSocket.state.kind === 'up' ? await controlSocket.request('keys').catch(() => []) : [],
  );
}

/** Stores a provider's key, or removes it if `key` is `undefined`. */
export async function setApiKey(
  { controlSocket }: DshProcess,
  key: string | undefined,
  provider?: string,
): Promise<AuthStatus> {
  const value = key === undefined ? null : normalizeApiKey(key);
  const throwKeyError = (error: unknown): never => {
    const cause = value ? getErrorMessage(error).replaceAll(value, '…') : getErrorMessage(error);
    const remedy = controlSocket.isConnected ? '' : '\nRun `hnx-tap doctor`.';
    throw createInternalError(`cannot ${value ? 'store' : 'remove'} the key: ${cause}.${remedy}`);
  };
  await controlSocket.request('booted').catch(throwKeyError);
  const { keys } = toAuthStatus(await controlSocket.request('keys').catch(throwKeyError));
  const providerKey = keys.find((entry) =>
    provider === undefined ? entry.isDefault : entry.provider === provider,
  );
  if (!providerKey) {
    const subject = provider === undefined ? "dsh's default provider" : 'that provider';
    const providerNames = keys.map((entry) => entry.provider).join(', ') || 'none';
    throw createInvalidParamsError(
      `${subject} does not use an API key. Providers that do: ${providerNames}.`,
    );
  }
  await controlSocket.request('setKey', providerKey.name, value).catch(throwKeyError);
  return toAuthStatus(await controlSocket.request('keys').catch(throwKeyError));
}
