/** ACP authentication. The editor runs `hnx-tap acp --login` in a terminal, so the API key is never sent over ACP. */

import type { AuthStatusResponse, ClientCapabilities } from '@agentclientprotocol/sdk';
import {
  type AuthStatus,
  type Host,
  NO_API_KEY_ERROR,
  type OpenRequest,
  type Session,
} from '../session/api.js';
import { RpcError } from '../transport/json-rpc.js';

export const LOGIN_METHOD_ID = 'hnx-tap-login';

/** These variables select the dsh that stores the key. Older Zed versions omit their configured `env` at login. */
const DSH_VARIABLES = ['DSH_HOME', 'HNX_HOME', 'HN_ACP_COMMAND_DEEPSEEK', 'PATH'];

/** For a client that cannot run a terminal. `authenticate` with this method only checks that a key exists. */
export const MANUAL_LOGIN_METHOD: object = {
  id: LOGIN_METHOD_ID,
  name: 'Use the API key in dsh',
  description: 'Install dsh, and run `hnx-tap login` in a terminal',
};

/** Returns undefined unless the client supports terminal authentication. */
export function createLoginMethod({ auth, _meta }: ClientCapabilities): object | undefined {
  const name = 'Enter an API key';
  const method = {
    id: LOGIN_METHOD_ID,
    name,
    description: 'Stores your API key in dsh, as `hnx-tap login` does',
    type: 'terminal',
    args: ['--login'],
  };
  if (auth?.terminal) return method;
  if (!_meta?.['terminal-auth']) return undefined;
  const env = Object.fromEntries(DSH_VARIABLES.map((variable) => [variable, process.env[variable]]));
  const command = {
    command: process.execPath,
    args: [...process.argv.slice(1), '--login'],
    env,
    label: name,
  };
  return { ...method, _meta: { 'terminal-auth': command } };
}

export const toAuthStatusResponse = ({ state, keys }: AuthStatus): AuthStatusResponse => ({
  state,
  accounts: keys.flatMap(({ provider, name, place, isDefault }) =>
    place ? { label: `${provider} API key`, description: `${name}, from ${place}`, active: isDefault } : [],
  ),
});

export async function assertAuthenticated(host: Host): Promise<void> {
  if ((await host.authStatus()).state === 'unauthenticated') throw RpcError.from(NO_API_KEY_ERROR);
}

/** Opens a session. If no provider is usable, closes it and throws, so that the editor offers the login method. */
export async function openAuthenticatedSession(host: Host, request: OpenRequest): Promise<Session> {
  const [session, { state, keys }] = await Promise.all([host.open(request), host.authStatus()]);
  const models = session.state.configOptions?.find(({ id }) => id === 'model')?.options ?? [];
  const providers = models.flatMap((choice) => ('group' in choice ? choice.group : []));
  const isProviderUsable = (provider: string): boolean =>
    keys.every((key) => key.provider !== provider || key.place);
  if (state !== 'unauthenticated' || providers.some(isProviderUsable)) return session;
  await session.close();
  throw RpcError.from(NO_API_KEY_ERROR);
}
