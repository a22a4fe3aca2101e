/**
 * dsh's ACP server accepts images only if the default model does. For a session whose own model accepts them, the
 * prompt carries text placeholders, which this module replaces with the images.
 */

import { randomUUID } from 'node:crypto';
import { tryOrUndefined } from '../../os/try.js';
import { MAX_FRAME_BYTES } from '../../transport/codec.js';
import type { TapHandlers } from '../../transport/records.js';
import type { Context, Session, StepMessage } from '../dsh.js';
import { requireAgent } from '../lookup.js';

const IMAGE_PLACEHOLDER = /(\[image [\da-f-]{36}\])/;

function replacePlaceholders(message: StepMessage, attachments: Map<string, object>): StepMessage {
  const content = message.content.flatMap((block) => {
    const parts = block.text?.split(IMAGE_PLACEHOLDER) ?? [];
    if (!parts.some((part) => attachments.has(part))) return block;
    return parts
      .filter(Boolean)
      .map((text) =>
        attachments.has(text) ? { type: 'image', attachment: attachments.get(text) } : { type: 'text', text },
      );
  });
  return { ...message, content };
}

export function createImageHandlers(ctx: Context): Pick<TapHandlers, 'holdImages' | 'readImage'> {
  const attachmentsBySession = new WeakMap<Session, Map<string, object>>();

  ctx.on('agent/pre-step', async (step, next) => {
    const decision = await next();
    const attachments = tryOrUndefined(() => attachmentsBySession.get(step.agent.session));
    const messages =
      attachments &&
      tryOrUndefined(() => decision.messages?.map((message) => replacePlaceholders(message, attachments)));
    return messages ? { ...decision, messages } : decision;
  });

  return {
    async readImage(attachment) {
      const data = (await ctx.get('attachments')?.readImage(attachment))?.data;
      // A record over the frame limit would close the tap.
      return data && data.length < MAX_FRAME_BYTES / 2 ? Buffer.from(data).toString('base64') : '';
    },

    async holdImages(sessionId, [provider, model], images) {
      const info = await ctx.get('llm')?.resolveModelInfo(provider, model);
      const store = ctx.get('attachments');
      if (!store || !info?.inputModalities?.includes('image')) return null;
      const savedImages = await store.saveImages(
        images.map(({ data, mimeType }) => ({ data: Buffer.from(data, 'base64'), mediaType: mimeType })),
      );
      const attachments = new Map(savedImages.map((attachment) => [`[image ${randomUUID()}]`, attachment]));
      attachmentsBySession.set(requireAgent(ctx, sessionId).session, attachments);
      return [...attachments.keys()];
    },
  };
}
