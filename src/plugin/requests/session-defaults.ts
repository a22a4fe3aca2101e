/** dsh's ACP server reports config options only for an open session. This module reads their sources without one. */
import { tryOrUndefined } from '../../os/try.js';
import type { TapHandlers } from '../../transport/records.js';
import type { Context } from '../dsh.js';
import type { ModeGuard } from '../guards/mode-guard.js';
import type { Boot } from '../lifecycle/boot.js';
import { requireService } from '../lookup.js';
import { getDefaultModel } from './model-catalog.js';

export function createSessionDefaultsHandlers(
  ctx: Context,
  modeGuard: ModeGuard,
  boot: Boot,
): Pick<TapHandlers, 'sessionDefaults'> {
  return {
    async sessionDefaults(cwd, model) {
      await boot.waitUnlessStalled();
      const llm = requireService(ctx, 'llm');
      const selection = await llm.resolveCallConfig(model ?? getDefaultModel(ctx));
      const { reasoning } = await llm.resolveModelInfo(selection.provider, selection.model);
      const providers = await Promise.all(
        llm.listProviders().map(async ({ id, name }) => ({
          id,
          name,
          // dsh also omits a provider whose catalog is unavailable.
          models: await llm.listModels(id).catch(() => []),
        })),
      );
      const presets = tryOrUndefined(() => {
        const { names, defaultPreset } = requireService(ctx, 'permissionPresets');
        return { names: [...names], current: modeGuard.getRequiredPreset(cwd) ?? defaultPreset };
      });
      const plan = ctx.get('planMode') && modeGuard.isEnforced ? false : undefined;
      // The round trip removes undefined fields, which msgpack would encode as null.
      return JSON.parse(JSON.stringify({ selection, reasoning, providers, controls: { presets, plan } }));
    },
  };
}
