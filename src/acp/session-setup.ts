/** The `systemPrompt` and `configOptions` parameters of the requests that open a session. */
import type { SystemPrompt } from '@agentclientprotocol/sdk';
import { getTextContent } from '../mapper/tool-presentation.js';
import type { Session } from '../session/api.js';
import { listOptionChoices } from '../session/settings/choices.js';
import { createInvalidParamsError, type JsonObject } from '../transport/json-rpc.js';

interface InitialOption {
  configId: string;
  value: string | boolean;
}

export interface SessionSetup {
  systemPrompt?: string;
  initialOptions: InitialOption[];
}

function parseSystemPrompt(input: unknown): string | undefined {
  if (input == null) return undefined;
  const { mode, content } = input as Partial<SystemPrompt>;
  if (mode !== 'append')
    throw createInvalidParamsError(`systemPrompt.mode must be "append", not ${JSON.stringify(mode)}.`);
  if (!Array.isArray(content) || content.length === 0 || content.some((block) => !getTextContent([block])))
    throw createInvalidParamsError('systemPrompt.content must be a non-empty array of text blocks.');
  return getTextContent(content);
}

function parseInitialOptions(input: unknown): InitialOption[] {
  if (input == null) return [];
  if (!Array.isArray(input))
    throw createInvalidParamsError(`configOptions must be an array, not ${JSON.stringify(input)}.`);
  const configIds = new Set<string>();
  return input.map((entry, index) => {
    const { configId, type, value } = entry ?? {};
    const valueType = type === 'boolean' ? 'boolean' : 'string';
    if (typeof configId !== 'string' || typeof value !== valueType)
      throw createInvalidParamsError(
        `configOptions[${index}] must have a string configId and a ${valueType} value, not ${JSON.stringify(entry)}.`,
      );
    if (configIds.has(configId))
      throw createInvalidParamsError(
        `configOptions has more than one entry for ${JSON.stringify(configId)}.`,
      );
    configIds.add(configId);
    return { configId, value };
  });
}

/** Call this before the session is opened: an invalid parameter must not create one. */
export const parseSessionSetup = ({ systemPrompt, configOptions }: JsonObject): SessionSetup => ({
  systemPrompt: parseSystemPrompt(systemPrompt),
  initialOptions: parseInitialOptions(configOptions),
});

/** Closes `session` on failure, so that it cannot run without the requested mode or system prompt. */
export async function applySessionSetup(
  session: Session,
  { systemPrompt, initialOptions }: SessionSetup,
): Promise<void> {
  try {
    if (systemPrompt !== undefined) {
      if (session.state.source !== 'tap')
        throw createInvalidParamsError('systemPrompt needs the tap. Run `hnx-tap doctor`.');
      await session.configure({ systemPrompt });
    }
    // ACP requires that an entry with an unknown `configId` or `value` is ignored.
    for (const { configId, value } of initialOptions)
      if (listOptionChoices(session.state, configId).some((choice) => choice.value === value))
        await session.setOption(configId, value);
  } catch (error) {
    await session.close();
    throw error;
  }
}
