/** Manages API keys through dsh's credentials service. This module never reads the value of a key. */

import { tryOrUndefined } from '../../os/try.js';
import type { ProviderKey, TapHandlers } from '../../transport/records.js';
import type { Context } from '../dsh.js';
import type { Boot } from '../lifecycle/boot.js';
import { requireService } from '../lookup.js';
import { refreshCredentials } from '../versions.js';
import { getDefaultModel } from './model-catalog.js';

export function createKeyHandlers(ctx: Context, boot: Boot): Pick<TapHandlers, 'keys' | 'setKey'> {
  async function describeKeys(): Promise<ProviderKey[]> {
    const sections = requireService(ctx, 'settings').describe({ redactSecrets: true });
    const defaultProvider = tryOrUndefined(() => getDefaultModel(ctx).provider);
    const keys: ProviderKey[] = [];
    const providers = requireService(ctx, 'llm').listConfigurableProviders();
    for (const { provider, settingsNs, settingsPath } of providers) {
      let profile = sections.find(({ ns }) => ns === settingsNs)?.value;
      for (const segment of settingsPath)
        profile = (profile as Record<string, unknown> | undefined)?.[segment];
      // dsh also lists providers that the user has not configured.
      if (!profile) continue;
      const { apiKeyEnv: name } = profile as { apiKeyEnv?: string };
      const { source } = name ? await requireService(ctx, 'credentials').describe(name) : {};
      keys.push({ provider, isDefault: provider === defaultProvider, name, source });
    }
    return keys;
  }

  return {
    async keys() {
      if (!(await boot.waitUnlessStalled())) throw new Error('dsh has not finished booting');
      const keys = await describeKeys();
      if (keys.every(({ name, source }) => source || !name)) return keys;
      // dsh's file watcher takes 100 ms to detect a key that another process has stored.
      await refreshCredentials(ctx);
      return describeKeys();
    },

    async setKey(name, key) {
      const credentials = requireService(ctx, 'credentials');
      await (key === null ? credentials.unset(name) : credentials.set(name, key));
    },
  };
}
