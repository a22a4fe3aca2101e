import { runHostCommand } from '../conversation/host-command.js';
import { findProviderKey, type KeyCommandOptions } from './login.js';

/** `hnx-tap logout`. */
export function runLogoutCommand({ provider, ...options }: KeyCommandOptions): Promise<number> {
  return runHostCommand(options, 'never', async (host) => {
    const keyBefore = findProviderKey(await host.authStatus(), provider);
    const keyAfter = findProviderKey(await host.setKey(undefined, provider), provider);
    const summary = keyBefore?.isStored === false ? 'dsh has no stored key' : 'Removed the stored key';
    const remainingKeyNote = keyAfter?.place ? ` It still finds ${keyAfter.name} in ${keyAfter.place}.` : '';
    return `${summary} for ${keyAfter?.provider}.${remainingKeyNote}`;
  });
}
