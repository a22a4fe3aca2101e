/**
 * dsh's ACP server selects only models in the provider's catalog, which may omit dsh's default model. This module adds
 * the default model to the catalog, and any other unlisted model while hnx-tap switches a session back to it.
 */
import { tryOrUndefined } from '../../os/try.js';
import type { TapHandlers } from '../../transport/records.js';
import type { Context } from '../dsh.js';
import { requireService } from '../lookup.js';
import { overrideMethod } from '../override.js';

/** The model that dsh's ACP server selects for a new session. */
export function getDefaultModel(ctx: Context): { provider: string; model?: string } {
  const acpEntry = [...requireService(ctx, 'loader').entries()].find(({ options }) =>
    options.name.endsWith('/dsh-acp'),
  );
  const { provider, model } = acpEntry?.fiber?.config ?? {};
  return provider === undefined
    ? requireService(ctx, 'agentDefaultModel').currentSelection()
    : { provider, model };
}

export function createModelCatalogHandlers(ctx: Context): Pick<TapHandlers, 'setCatalogEntry'> {
  const entriesBySession = new Map<string, [provider: string, id: string]>();

  overrideMethod(ctx, 'llm', 'listModels', async (llm, listModels, provider, ...rest) => {
    const models = await listModels.call(llm, provider, ...rest);
    const entries = [...entriesBySession.values()].filter(([entryProvider]) => entryProvider === provider);
    const defaultModel = tryOrUndefined(() => getDefaultModel(ctx));
    if (defaultModel?.model && defaultModel.provider === provider)
      entries.push([provider, defaultModel.model]);
    const missingIds = new Set(
      entries.map(([, id]) => id).filter((id) => !models.some((model) => model.id === id)),
    );
    return missingIds.size === 0
      ? models
      : [...[...missingIds].map((id) => ({ provider, id, name: id })), ...models];
  });

  return {
    setCatalogEntry(sessionId, model) {
      if (model) entriesBySession.set(sessionId, model);
      else entriesBySession.delete(sessionId);
    },
  };
}
