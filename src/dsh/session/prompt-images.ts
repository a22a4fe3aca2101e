import { createInvalidParamsError, getErrorMessage } from '../../transport/json-rpc.js';
import type { Prompt } from '../types.js';
import type { DshSession } from './dsh-session.js';
import { parseSlashCommand } from './prompt.js';

/**
 * If dsh's ACP server rejects all images but the session's model accepts them, sends the images to the plugin, and
 * replaces each with a text placeholder that the plugin expands.
 */
export async function replaceImagesWithPlaceholders(
  { dsh, tap, id, config }: DshSession,
  prompt: Prompt,
): Promise<Prompt> {
  const images = prompt.content.filter((block) => block?.type === 'image');
  // The value is the JSON array of a provider and a model id.
  const model = config.current.configOptions?.find((option) => option.id === 'model')?.currentValue;
  const isCommand = config.hasCommand(parseSlashCommand(prompt)?.name ?? '');
  const acceptsImages = dsh.info.agentCapabilities?.promptCapabilities?.image;
  if (acceptsImages || isCommand || !tap.isConnected || !model?.startsWith('["')) return prompt;
  const imagePayloads = images.map(({ data, mimeType }) => ({
    data: String(data),
    mimeType: String(mimeType),
  }));
  const placeholders = await tap
    .request('holdImages', id, JSON.parse(model), imagePayloads)
    .catch((error) => {
      throw createInvalidParamsError(getErrorMessage(error));
    });
  if (!placeholders) return prompt;
  const content = prompt.content.map((block) =>
    block?.type === 'image' ? { type: 'text', text: placeholders.shift() } : block,
  );
  return { ...prompt, content };
}
